"""Target lists: CSV as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from .arrays import Floats
from .errors import InputError
from .files import read_text
from .spec import ArmSpec
from .workspace import check_targets

MAX_BYTES = 20_000_000
MAX_TARGETS = 100_000
MAX_TITLE_LINES = 50
MAX_TITLE_WIDTH = 2000
DELIMITERS = ";\t,| "  # The comma comes after those beside which it is a decimal mark.
AXES = ("x", "y", "z")
UNITS_PER_METRE = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1),
    **dict.fromkeys(("cm", "centimetres", "centimeters"), 100),
    **dict.fromkeys(("mm", "millimetres", "millimeters"), 1000),
}
EMPTY = "it holds no targets. Write one x,y,z a line, in metres."
SUMMARIES = {"total", "sum", "average", "mean"}  # Such a row could pass for a target.
FILLER_WORDS = {"target", "tip", "goal", "pos", "position", "coord", "coordinate"}


@dataclass(frozen=True)
class Layout:
    """How a list's rows are written."""

    delimiter: str
    start: int  # Index of the header's line, or of the first target's.
    header: list[str] | None = None
    columns: tuple[int, ...] = (0, 1, 2)
    units_per_metre: tuple[int, ...] = (1, 1, 1)


def load_targets(path: str | Path, spec: ArmSpec) -> Floats:
    """Read a target list and check all of it against the arm; metres, shape (K, 3).

    Raises InputError naming the first line that is wrong.
    """
    text = read_text(Path(path), "target list", MAX_BYTES)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    try:
        numbers, points = _parse(lines)
    except ValueError as error:
        raise InputError(f"Target list {path}: {error}") from error
    check_targets(spec, points, lambda index: f"{path}, line {numbers[index]}")
    return points


def _parse(lines: list[str]) -> tuple[list[int], Floats]:
    """Each target's line number, and the targets [m]."""
    layout = _find_layout(lines)
    width = len(layout.header or AXES)
    numbers: list[int] = []
    values: list[float] = []
    for number, cells in _rows(lines, layout.start, layout.delimiter):
        if cells == layout.header:
            continue
        if len(cells) > width:
            raise ValueError(
                f"line {number} has {len(cells)} values where {width} are expected. Name further "
                "columns in a header; with decimal commas, separate values by semicolons."
            )
        if cells[0].lower().rstrip(":") in SUMMARIES:
            raise ValueError(f"line {number} ({cells[0]}) sums up the others; remove it.")
        if len(numbers) == MAX_TARGETS:
            raise ValueError(f"it is over the limit of {MAX_TARGETS:,} targets; split it.")
        for axis, column in zip(AXES, layout.columns, strict=True):
            cell = cells[column] if column < len(cells) else ""
            if (value := _number(cell)) is None:
                problem = f"{axis} = {cell[:40]!r}, which is not a number" if cell else f"no {axis}"
                raise ValueError(f"line {number} has {problem}.")
            values.append(value)
        numbers.append(number)
    if not numbers:
        raise ValueError(EMPTY)
    return numbers, np.reshape(values, (-1, 3)) / layout.units_per_metre


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Line number and cells of each row from `start` on, less comments and empty rows."""
    # Comments go first: a quote inside one would swallow the lines after it.
    kept = ("" if _is_comment(line) else line.strip(" ") for line in lines[start:])
    reader = csv.reader(kept, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for row in reader:
            end = start + reader.line_num
            if end > number and _holds_target(lines[number : end - 1], delimiter):
                raise csv.Error("targets lie inside quotes")
            if cells := _trimmed(row):
                yield number, cells
            number = end + 1
    except csv.Error as error:
        raise ValueError(f"line {number} is not CSV; a quote is not closed, or stray.") from error


def _is_comment(line: str) -> bool:
    """Whether a line starts with #, and is no row that is numbered #1 or holds a failed #REF!."""
    return "#" in line and re.match(r"\s*#(?!\d|[A-Z/0]+[!?]|N/A)", line) is not None


def _holds_target(lines: list[str], delimiter: str) -> bool:
    return any(sum(map(_is_number, line.split(delimiter))) >= len(AXES) for line in lines)


def _split(line: str, delimiter: str) -> list[str]:
    head = line.strip(" ")[:MAX_TITLE_WIDTH]
    return _trimmed(next(csv.reader([head], delimiter=delimiter, skipinitialspace=True)))


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        # Python would read 0_2 as 2.
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", " "))
    except ValueError:
        return None


def _is_number(cell: str) -> bool:
    return _number(cell) is not None


def _find_layout(lines: list[str]) -> Layout:
    """Find the header or the first target. Only what cannot be either is passed over as a title."""
    doubtful = hint = None
    filled = ((index, line) for index, line in enumerate(lines) if line.strip(DELIMITERS))
    for index, line in islice(filled, MAX_TITLE_LINES):
        comment = _is_comment(line)
        splits = {delimiter: _split(line, delimiter) for delimiter in DELIMITERS}
        for delimiter, cells in splits.items():
            if not comment and sum(map(_is_number, cells)) >= len(AXES):
                if doubtful:
                    raise ValueError(doubtful)
                return _below_title(Layout(delimiter, index), len(cells), hint)
        for delimiter, cells in splits.items():
            names = cells[1:] if delimiter == " " and cells[:1] == ["#"] else cells
            if layout := _from_header(names, delimiter, index):
                if not comment and delimiter != " ":
                    return layout
                hint = layout
                break
        else:
            doubtful = doubtful or (None if comment else _doubt(index + 1, line, splits))
    raise ValueError(doubtful or EMPTY)


def _below_title(layout: Layout, width: int, hint: Layout | None) -> Layout:
    """Heed a comment or a line of words that names the axes, if it can be the rows' header."""
    if hint and len(hint.header or ()) == width:
        return replace(hint, delimiter=layout.delimiter, start=layout.start)
    if hint and list(hint.columns) != sorted(hint.columns):
        raise ValueError(f"line {hint.start + 1} names the axes, but is no header like x,y,z.")
    return layout


def _doubt(number: int, line: str, splits: dict[str, list[str]]) -> str | None:
    """Why a line above a list without a header may be a broken target or header, not a title."""
    for delimiter, cells in splits.items():
        numeric = sum(
            re.fullmatch(r"\W*[\d.,]*\d\s*[a-z]{0,2}\W*", cell) is not None for cell in cells
        )
        if numeric and 2 * numeric >= len(cells) + (delimiter == " "):
            return f"line {number} ({line[:60]!r}) is not three numbers x, y, z."
    if any(len(cells) >= len(AXES) for delimiter, cells in splits.items() if delimiter != " "):
        return f"line {number} ({line[:60]!r}) is neither a header with x, y and z nor a target."
    return None


def _from_header(cells: list[str], delimiter: str, index: int) -> Layout | None:
    """The layout, if `cells` name the three axes, as in `x`, `Target X` or `x [mm]`."""
    found: dict[str, list[tuple[int, list[str]]]] = {axis: [] for axis in AXES}
    for column, cell in enumerate(cells):
        spaced = re.sub(r"(?<=[a-z])(?=[XYZ])", " ", cell).lower()
        words = [word for word in re.findall(r"[^\W_]+", spaced) if word not in FILLER_WORDS]
        if words and words[0] in found and len(words) <= 3:
            found[words[0]].append((column, words[1:]))
    if not all(found.values()):
        return None
    columns, units = [], []
    for axis, candidates in found.items():
        known = [
            (column, UNITS_PER_METRE[words[-1] if words else "m"])
            for column, words in candidates
            if not words or (words[-1] in UNITS_PER_METRE and words[:-1] in ([], ["in"]))
        ]
        if len(known) > 1:
            raise ValueError(f"line {index + 1} names more than one {axis} column.")
        if not known:
            raise ValueError(
                f"line {index + 1} has a column {cells[candidates[0][0]]!r}; "
                f"name it {axis}, or add its unit as in {axis} (mm). Units are m, cm and mm."
            )
        columns.append(known[0][0])
        units.append(known[0][1])
    return Layout(delimiter, index, cells, tuple(columns), tuple(units))
