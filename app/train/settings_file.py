"""Settings from a TOML file, flags and KEY=VALUE pairs, checked in one place."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
import tomlkit

from ...controller.description.arm_file import built_in_arms
from ...controller.description.toml_text import parse_toml
from ...controller.errors import InputError
from ...controller.files import read_text

MAX_BYTES = 1_000_000

Table = dict[str, Any]
Settings = TypeVar("Settings", bound=msgspec.Struct)


def read_table(path: Path, what: str, version: int) -> Table:
    """A TOML file's content, less its `format`, which must be `version` or absent."""
    table = parse_toml(read_text(path, what, MAX_BYTES), f"The {what} {path} is not TOML")
    if not table:
        raise InputError(f"The {what} {path} is empty.")
    if (found := table.pop("format", version)) not in (version, str(version)):
        raise InputError(f"The {what} {path} has format {found!r}; this armlet reads {version}.")
    return table


def anchor(table: Mapping[str, Any], folder: Path) -> Table:
    """`table` with the files that it names in `folder` made absolute, so a run resumes anywhere."""
    found = dict(table)
    if isinstance(arm := table.get("arm"), str) and arm not in built_in_arms():
        found["arm"] = str((folder / arm).absolute()) if os.path.lexists(folder / arm) else arm
    if isinstance(function := table.get("reward_function"), str):
        found["reward_function"] = str((folder / function).absolute())
    return found


def flatten(table: Mapping[str, Any], prefix: str = "") -> Table:
    """{"sac": {"rate": 1}} → {"sac.rate": 1}, without the keys that are None."""
    flat: Table = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat


def merge(*layers: Mapping[str, Any]) -> Table:
    """One nested table, in which later layers win. Keys may be dotted."""
    merged: Table = {}
    for layer in map(flatten, layers):
        if layer.keys() & {"steps", "seconds"}:  # A budget replaces one of the other kind too.
            merged = {key: merged[key] for key in merged if key not in ("steps", "seconds")}
        for dotted, value in layer.items():
            *route, key = dotted.split(".")
            table = merged
            for step in route:
                if not isinstance(table := table.setdefault(step, {}), dict):
                    raise InputError(f"{dotted} cannot be set, since {step} is not a table.")
            table[key] = value
    return merged


def parse_pairs(pairs: Iterable[str]) -> Table:
    """["sac.rate=1e-3"] → {"sac.rate": 0.001}. A value that is not TOML is text."""
    table: Table = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, such as sac.rate=0.001, not {pair!r}.")
        try:
            table[key] = parse_toml(f"value = {text}", "--set")["value"]
        except InputError:
            table[key] = text
    return table


def check(table: Mapping[str, Any], kind: type[Settings], source: str) -> Settings:
    """Build `kind`, or raise InputError naming `source`, the key and what is wrong with it."""
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        key = path.rstrip("`")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            problem = _unknown(f"{key}.{unknown[1]}".lstrip("."), kind)
        elif missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
            problem = f"{missing[1]} is missing."
        elif key:
            value = flatten(table).get(key.partition("[")[0])
            shown = "" if value is None else f" = {repr(value)[:60]}"
            problem = f"{key.partition('[')[0]}{shown}: {problem}{_choices(kind, key)}."
        raise InputError(f"{source}: {problem}") from error


def _types(kind: Any, prefix: str = "") -> dict[str, Any]:
    """The type of each dotted key."""
    found = {}
    for field in kind.fields:
        found[prefix + field.name] = field.type
        if isinstance(field.type, msgspec.inspect.StructType):
            found |= _types(field.type, f"{prefix}{field.name}.")
    return found


def _unknown(key: str, kind: type) -> str:
    keys = list(_types(msgspec.inspect.type_info(kind)))
    near = [each for each in keys if each.rpartition(".")[2] == key.rpartition(".")[2].lower()]
    near = near or difflib.get_close_matches(key[:80].lower(), keys, n=1)
    advice = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(keys)}."
    return f"unknown key {key[:80]!r}. {advice}"


def _choices(kind: type, key: str) -> str:
    found = _types(msgspec.inspect.type_info(kind)).get(key)
    options = getattr(found, "types", [found])  # A key that may be left open is a union.
    values = [value for option in options for value in getattr(option, "values", ())]
    return f"; choose {' or '.join(values)}" if values else ""


def as_table(settings: msgspec.Struct) -> Table:
    return merge(msgspec.json.decode(msgspec.json.encode(settings)))


def as_toml(settings: msgspec.Struct, version: int) -> str:
    return tomlkit.dumps({"format": version, **as_table(settings)})
