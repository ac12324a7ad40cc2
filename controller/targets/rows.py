"""The rows of a target list or stream: CSV as people, spreadsheets and programs write it."""

import csv
import re
from typing import Any, NamedTuple

from ..errors import InputError
from .columns import Column, further_columns
from .target import Target, check_verb

DELIMITERS = ";\t,| "
AXES = ["x", "y", "z"]
PER_METRE = {"m": 1, "cm": 100, "mm": 1000, "centi": 100, "milli": 1000}
FILLER_WORDS = {"target", "tip", "goal", "pos", "position", "coord", "coordinate"}
COLUMN = re.compile(r"([xyz])(?: (?:in )?(?:([cm]?m)|(centi|milli)?met(?:re|er)s?))?")
AXIS_HINT = re.compile(r"(?:.?|pos)([xyz])(?:\d*|pos|[cm]?m)")  # As in px or y1.
# Neither a spreadsheet's #REF! nor a header whose first column is called # is a comment.
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|[,;|\t].*\b[xX]\b)")
SUMMARIES = {"total", "sum", "average", "mean"}  # Such a row could pass for a target.


class Header(NamedTuple):
    width: int
    columns: list[tuple[str, int, int]]  # For x, y and z: its name, place and units per metre.
    delimiters: str
    further: tuple[Column, ...] = ()


NO_HEADER = Header(3, [("x", 0, 1), ("y", 1, 1), ("z", 2, 1)], DELIMITERS)


class TargetParser:
    """Reads lines in order. Only with `titles` is text above the first row no error."""

    def __init__(self, *, titles: bool) -> None:
        self._titles = titles
        self._header = NO_HEADER
        self._started = False
        self.doubts: dict[str, str] = {}  # Why rows with this delimiter need a header.

    def parse(self, line: str, number: int) -> Target | None:
        """The target on line `number`, or None if it is no row. Raises InputError."""
        line = re.sub(r"^[\[(](.*)[\])],?$", r"\1", line.strip(" \r\n")).strip(" ")
        if not line.strip(DELIMITERS + '"'):
            return None
        splits = {each: _split(line, each) for each in self._header.delimiters if each in line}
        delimiter = max(splits, key=lambda each: _count_numbers(splits[each]), default=",")
        cells = splits.get(delimiter) or _split(line, delimiter)
        if COMMENT.match(line):
            self._take_comment(line, number, cells)
            return None
        if _count_numbers(cells) < len(AXES) and self._take_text(line, number):
            return None
        if self._header is NO_HEADER and delimiter in self.doubts:
            raise InputError(self.doubts[delimiter])
        target = _target(cells, self._header)
        self._started = True
        return target

    def _take_comment(self, line: str, number: int, cells: list[str]) -> None:
        named_rows = all(place > 0 for _, place, _ in self._header.columns)
        if named_rows and _count_numbers(cells) >= 2 and not line.startswith("# "):
            raise InputError(
                f"{cells[0][:40]!r} may be a name or start a comment. Put a name in quotes, or a "
                "space after the # of a comment."
            )
        if _axes_named(line) not in (None, AXES):  # NumPy writes its header as a comment.
            self._doubt(line, number)

    def _take_text(self, line: str, number: int) -> bool:
        """Note what a line that is no whole row says of later rows; True if it is no error."""
        try:
            header = _find_header(line, self._header.delimiters if self._started else DELIMITERS)
        except InputError:
            self._header = NO_HEADER
            self._doubt(line, number)
            raise
        if header:
            self._header = header
            return True
        if self._started or self._header is not NO_HEADER:
            if _axes_named(line):  # A stream's later rows may be in another order or unit.
                self._header = NO_HEADER
                self._doubt(line, number)
            return False
        words = re.findall(r"[^\s;,|]+", line)
        if 2 * sum(bool(re.match(r"\W*\d", word)) for word in words) > len(words):
            if self._titles:  # A broken first row must not pass for a title.
                self._doubt(line, number)
        elif _axes_named(line) not in (None, AXES) or len(re.findall(r"[^;\t,|]+", line)) > 2:
            self._doubt(line, number)
        elif len(_names(line, " ")) == len(AXES):
            self._doubt(line, number, " \t")
        return self._titles

    def _doubt(self, line: str, number: int, delimiters: str = DELIMITERS) -> None:
        for delimiter in delimiters:
            self.doubts[delimiter] = (
                f"line {number} ({line[:60]!r}) is not three numbers, a known header or a clear "
                "title. Add a header that names x, y and z once each. Units are m, cm and mm."
            )


def _target(cells: list[str], header: Header) -> Target:
    if not cells:
        raise InputError("a quote is not closed, or stray. Keep each row on one line.")
    if header is NO_HEADER and len(cells) < len(AXES):
        raise InputError(f"{' '.join(cells)[:60]!r} is not three numbers x, y, z.")
    if len(cells) < header.width or any(cells[header.width :]):
        raise InputError(
            f"it has {len(cells)} values where {header.width} are expected. Name each column in a "
            "header, and keep the separator of an empty cell. With decimal commas, use semicolons."
        )
    if cells[0].lower().rstrip(":") in SUMMARIES:
        raise InputError(f"{cells[0]} sums up the other rows; remove it.")
    further: dict[str, Any] = {}
    for field, place, worth in header.further:
        if cell := cells[place]:
            further[field] = cell.lower() if field == "do" else _value(field, cell, worth) * worth
    check_verb(further.get("do", "reach"))
    x, y, z = (_value(axis, cells[place], 1 / per) / per for axis, place, per in header.columns)
    return Target((x, y, z), **further)


def _value(name: str, cell: str, worth: float) -> float:
    """The number in a `cell`, whose unit has that `worth`."""
    if (value := _number(cell.removesuffix("°") if name.endswith("_deg") else cell)) is None:
        raise InputError(f"{name} = {cell[:40]!r} is not a number.")
    if worth == 0.001 and re.fullmatch(r"\W?[1-9],\d{3}", cell):
        raise InputError(f"{name} = {cell} may be thousands or decimals; drop the comma.")
    return value


def _split(line: str, delimiter: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def _number(cell: str) -> float | None:
    try:
        # Python would read 0_2 as 2.
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", " "))
    except ValueError:
        return None


def _count_numbers(cells: list[str]) -> int:
    return sum(_number(cell) is not None for cell in cells)


def _names(line: str, delimiter: str) -> list[str]:
    """The cells of a line as a header. A unit in brackets stays with its name."""
    return _split(re.sub(r" (?=[(\[])", "", line.rstrip(DELIMITERS)), delimiter)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[XYZ])", " ", text).lower())


def _axes_named(line: str) -> list[str] | None:
    """The three axes in the order that a line hints at them, or None."""
    axes = dict.fromkeys(hint[1] for hint in map(AXIS_HINT.fullmatch, _words(line)) if hint)
    return list(axes) if len(axes) == len(AXES) else None


def _find_header(line: str, delimiters: str) -> Header | None:
    """The header, if the line names each axis once, as in `x`, `Target X` or `x [mm]`."""
    for delimiter in delimiters:
        names = _names(line, delimiter)
        columns = []
        for place, name in enumerate(names):
            words = [word for word in _words(name) if word not in FILLER_WORDS]
            if column := COLUMN.fullmatch(" ".join(words)):
                columns.append((column[1], place, PER_METRE[column[2] or column[3] or "m"]))
        if sorted(axis for axis, _, _ in columns) == AXES:
            # Only a further column can hold text that another delimiter would split.
            allowed = delimiter if len(names) > 3 else DELIMITERS
            return Header(len(names), sorted(columns), allowed, tuple(further_columns(names)))
    return None
