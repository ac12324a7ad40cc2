"""Parsing the TOML that users write, with advice on their mistakes."""

import re
import tomllib
from typing import Any

from ..errors import InputError

MAX_KEY_PARTS = 16
MAX_DEPTH = 32
KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{KEY_PART})[ \t]*+){{{MAX_KEY_PARTS}}}")
TOO_DEEP = "its brackets nest too deeply."


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """The table in `text`. Raises InputError, which opens with `source` and names the line."""
    # The memory that tomllib takes grows with the square of a dotted key's length.
    if long_key := LONG_KEY.search(text):
        line = _quote_line(text, text.count("\n", 0, long_key.start()) + 1)
        raise InputError(f"{source}: {line} has a key of over {MAX_KEY_PARTS} dotted parts.")
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{source}: {_explain(error, text)}") from error
    except RecursionError as error:
        raise InputError(f"{source}: {TOO_DEEP}") from error
    if _too_deep(table):
        raise InputError(f"{source}: {TOO_DEEP}")
    return table


def _too_deep(table: dict[str, Any]) -> bool:
    """Whether code that walks `table` by recursion might run out of stack."""
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        groups = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    return bool(level)


def _line(text: str, number: int) -> str:
    return text.split("\n")[number - 1].strip()


def _quote_line(text: str, number: int) -> str:
    return f"line {number} ({_line(text, number)[:80]!r})"


def _explain(error: ValueError, text: str) -> str:
    found = re.search(r"\(at line (\d+), column \d+\)", str(error))
    if found is None:
        return f"{error}."
    number = int(found[1])
    line = _line(text, number)
    problem = str(error)[: found.start()].strip()
    advice = ""
    if re.search(r"=\s*-?\d+,\d", line):
        advice = " Write decimals with a point."
    elif re.search(r"[=\[,]\s*-?\.\d", line):
        advice = " Write 0.5, not .5."
    elif re.search("[“”‘’]", line):
        advice = " Use straight quotes."
    elif "overwrite" in problem or "twice" in problem:
        advice = " It is given twice."
    return f"{_quote_line(text, number)}: {problem}.{advice}"
