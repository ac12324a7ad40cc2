"""Mistakes in an arm file, each put in the file's own terms: the place, the value, the fix."""

import difflib
import math
import re
from typing import Any

import msgspec
from msgspec import inspect

from .spec import ArmSpec

LENGTH_KEYS = {"xyz", "centre_of_mass", "start", "end", "radius", "height", "centre"}
LENGTH_KEYS |= {"axis_distance", "ball_radius", "clearance", "tolerance", "lower", "upper"}
ANGLE_KEYS = {"max_step", "min_step", "max_lead", "limit_margin", "backlash", "dead_band"}
ANGLE_KEYS |= {"resolution", "noise"}
KINDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list in [ ]",
    "object": "a table",
}

Route = list[str | int]


def explain_value(error: msgspec.ValidationError, table: dict[str, Any]) -> str:
    """Why `table` is not an ArmSpec."""
    problem, _, path = str(error).partition(" - at `$")
    route: Route = [key or int(index) for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path)]
    value, place = _follow(table, route)
    within = f"in {place}" if place else "at the top"
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"unknown key {found[1][:80]!r} {within}. {_suggest(found[1], route)}"
    if found := re.fullmatch(r"Object missing required field `(\w+)`", problem):
        return f"the key {found[1]} is missing {within}."
    if not problem.startswith(("Expected", "Invalid enum", "Number out", "Integer")):
        return f"{place}: {problem}." if isinstance(value, dict) and place else f"{problem}."
    if isinstance(value, dict) and problem.startswith("Expected `array`"):
        return f"{place} must be a list of tables: write [[{route[-1]}]], with double brackets."
    shown = "" if isinstance(value, dict) else f" = {repr(value)[:60]}"
    return f"{place}{shown}: {_expectation(problem, value, route)}."


def _follow(table: dict[str, Any], route: Route) -> tuple[Any, str]:
    """The value at the end of `route`, and its place in words."""
    value: Any = table
    place = ""
    for step in route:
        value = value[step]
        if isinstance(step, str):
            place += f", {step}" if " " in place else f".{step}" if place else step
        elif isinstance(value, dict):
            name = value.get("name")
            place = f"{place.removesuffix('s')} {name if isinstance(name, str) else step + 1}"
        else:
            place += f", value {step + 1}"
    return value, place


def _expectation(problem: str, value: Any, route: Route) -> str:
    if problem.startswith("Invalid enum"):
        choices = re.findall(r"values=\((.*?)\)", repr(_type_at(route)))
        return f"expected one of {choices[0]}"
    if isinstance(value, float) and not math.isfinite(value):
        return "expected a finite number"
    wanted = re.sub(r", got .*", "", problem)
    wanted = re.sub(
        r"`([\w |]+)`",
        lambda kinds: " or ".join(KINDS[kind] for kind in kinds[1].split(" | ") if kind in KINDS),
        wanted[0].lower() + wanted[1:],
    )
    if not isinstance(value, int | float) or not re.search("[<>]=", problem) or abs(value) < 0.1:
        return wanted
    key = [step for step in route if isinstance(step, str)][-1]
    if key in ANGLE_KEYS or (route[0] == "joints" and key in ("lower", "upper")):
        return f"{wanted}; angles are in radians, not degrees"
    if key in LENGTH_KEYS:
        return f"{wanted}; lengths are in metres, not millimetres"
    return f"{wanted}; times are in seconds" if key in ("delay", "lag") else wanted


def _fields(kind: inspect.Type) -> dict[str, inspect.Type]:
    """The keys of a table, of an optional table or of a list of tables."""
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    if isinstance(kind, inspect.VarTupleType):
        kind = kind.item_type
    if not isinstance(kind, inspect.StructType):
        return {}
    return {field.name: field.type for field in kind.fields}


def _type_at(route: Route) -> inspect.Type:
    kind = inspect.type_info(ArmSpec)
    for step in route:
        if isinstance(step, str):
            kind = _fields(kind)[step]
    return kind


def _suggest(key: str, route: Route) -> str:
    keys, sections = _fields(_type_at(route)), _fields(_type_at([]))
    if homes := [name for name, kind in sections.items() if key in _fields(kind)]:
        headers = (f"[[{h}]]" if h in ("joints", "keep_out") else f"[{h}]" for h in homes)
        return f"It belongs under {' or '.join(headers)}."
    if near := difflib.get_close_matches(key[:80].lower(), keys, n=1):
        return f"Did you mean {near[0]}?"
    return f"The keys there are {', '.join(keys)}."
