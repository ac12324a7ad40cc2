"""Mistakes in an arm file, each put in the file's own terms: the place, the value, the fix."""

import difflib
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from .spec import ArmSpec, Capsule

MAX_LENGTH = 3.0  # [m] No single part of an arm is longer, so more means another unit.
MAX_ROOM = 10.0  # [m] Nor is a box around it.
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


def explain_syntax(error: ValueError, text: str) -> str:
    """A TOML syntax error, with the line that holds it."""
    found = re.search(r"\(at line (\d+), column \d+\)", str(error))
    if found is None:
        return f"{error}."
    line = text.split("\n")[int(found[1]) - 1].strip()
    advice = ""
    if re.search(r"=\s*-?\d+,\d", line):
        advice = " Write decimals with a point."
    elif re.search(r"[=\[,]\s*-?\.\d", line):
        advice = " Write 0.5, not .5."
    elif re.search("[“”‘’]", line):
        advice = " Use straight quotes."
    elif "overwrite" in str(error) or "twice" in str(error):
        advice = " It is given twice."
    return f"line {found[1]} ({line[:80]!r}): {str(error)[: found.start()].strip()}.{advice}"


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


def wrong_units(spec: ArmSpec) -> str | None:
    """The first length that is valid but makes no sense in metres, such as a 55 m tool."""
    for place, length in _lengths(spec):
        if abs(length) > MAX_LENGTH:
            return (
                f"{place} holds {length:g}, which is over {MAX_LENGTH:g} m; lengths are in metres "
                f"({length:g} mm is {length / 1000:g})."
            )
    shoulder = spec.joints[0].xyz
    offsets = [*(joint.xyz for joint in spec.joints[1:]), spec.tool.xyz]
    if spec.table.height > shoulder[2] + sum(math.hypot(*offset) for offset in offsets):
        return f"table.height = {spec.table.height:g} is above the whole arm; it is in metres."
    # In other units a keep-out box would lie far off and quietly protect nothing.
    boxes = [(f"keep_out {box.name}", box) for box in spec.keep_out]
    for place, box in [*boxes, ("workspace", spec.workspace)]:
        nearest = [
            min(max(at, low), high)
            for at, low, high in zip(shoulder, box.lower, box.upper, strict=True)
        ]
        away = math.dist(nearest, shoulder)
        engulfs = away == 0 and place != "workspace" and math.dist(box.lower, box.upper) > MAX_ROOM
        if away > MAX_LENGTH or engulfs:
            where = "holds the whole arm" if engulfs else f"lies {away:.3g} m from the arm"
            return f"{place} {where}; its corners are in metres, not millimetres."
    return None


def _lengths(spec: ArmSpec) -> Iterator[tuple[str, float]]:
    def of_shapes(owner: str, shapes: tuple[Capsule, ...]) -> Iterator[tuple[str, float]]:
        for number, shape in enumerate(shapes, 1):
            yield f"{owner}, shape {number}", max(*shape.start, *shape.end, shape.radius, key=abs)

    for joint in spec.joints:
        yield f"joint {joint.name}, xyz", max(joint.xyz, key=abs)
        yield f"joint {joint.name}, centre_of_mass", max(joint.centre_of_mass, key=abs)
        yield from of_shapes(f"joint {joint.name}", joint.shapes)
    yield from of_shapes("base", spec.base.shapes)
    yield "tool.xyz", max(spec.tool.xyz, key=abs)
    yield "table.height", spec.table.height
    yield "workspace.centre", max(spec.workspace.centre, key=abs)
    yield "workspace.radius", spec.workspace.radius[0]
    yield "workspace.axis_distance", spec.workspace.axis_distance
    yield "workspace.ball_radius", spec.workspace.ball_radius
