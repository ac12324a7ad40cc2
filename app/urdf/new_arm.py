"""Starting an arm file: as a copy of another arm, or from a URDF."""

import textwrap
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from ...controller.description.arm_file import arm_text, parse_arm
from ...controller.description.spec import ArmSpec, Driver, DriverKind
from ...controller.files import refuse_existing, write_new
from .arm import arm_from_urdf

SECTION_COMMENTS = {
    "control": "How the policy steps, and the margins that the guard keeps.",
    "table": "The plane that no link may touch.",
    "tool": "The tip and its axes, in the last joint's frame. The last `links` may touch a target.",
    "workspace": "Targets lie in the box, between the two radii about `centre`, and at least\n"
    "`axis_distance` from the vertical through it. Train again after widening it.",
    "servo": "How the servos respond. `armlet identify` measures these.",
    "driver": "pico, feetech or dynamixel. Set `voltage` to what your servos are rated for.",
    "base": "Everything that stands still. A capsule is a segment with a radius.",
    "joints": "From base to tip, placed as in URDF. Episodes start within home ± spread.\n"
    "Add `rest` to each joint: its angle where the arm lies with the torque off.",
}


def copy_arm(path: Path, like: str, driver: DriverKind | None = None) -> list[str]:
    """Write a copy of arm `like`, with its comments but uncalibrated. Returns remarks."""
    refuse_existing(path)
    text = arm_text(like)
    original = parse_arm(text, like)
    document: Any = tomlkit.parse(text)
    document["name"] = _arm_name(path)
    remarks = []
    for joint in document["joints"]:
        joint.pop("calibration", None)
    if any(joint.calibration for joint in original.joints):
        remarks.append(f"The calibration in {like} belongs to that arm, so it is left out.")
    if driver not in (None, original.driver.kind):
        document.setdefault("driver", tomlkit.table())["kind"] = driver
    _write(path, tomlkit.dumps(document))
    return remarks


def import_urdf(
    path: Path, urdf: Path, tip: str | None = None, driver: DriverKind | None = None
) -> list[str]:
    """Write the arm that ends at link `tip` of a URDF. Returns what was assumed."""
    refuse_existing(path)
    spec, assumed = arm_from_urdf(urdf, tip, _arm_name(path))
    kind = driver or "feetech"
    joints = spec.joints
    if kind != "pico":
        joints = tuple(msgspec.structs.replace(j, id=i) for i, j in enumerate(joints, 1))
        assumed.append(
            f"The servos are on a {kind} bus, with ids 1 to {len(joints)} from the base."
        )
    spec = msgspec.structs.replace(spec, joints=joints, driver=Driver(kind))
    _write(path, _commented(spec, urdf, assumed))
    return assumed


def _arm_name(path: Path) -> str:
    return _printable(path.stem)[:200]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _write(path: Path, text: str) -> None:
    parse_arm(text, path)
    write_new(path, text.encode())


def _commented(spec: ArmSpec, urdf: Path, assumed: list[str]) -> str:
    head = [f"Made from {urdf.name}. Radians, metres, seconds and kilograms.", "Assumed:"]
    head += [f"- {sentence}" for sentence in assumed]
    lines = [
        line
        for paragraph in head
        for line in textwrap.wrap(
            _printable(paragraph), 99, initial_indent="# ", subsequent_indent="#   "
        )
    ]
    content = msgspec.to_builtins(spec)
    lines += _keys({key: content[key] for key in ("format", "name")})
    for section, comment in SECTION_COMMENTS.items():
        lines += ["", *(f"# {line}" for line in comment.splitlines())]
        if section == "joints":
            lines.append(
                "\n\n".join("\n".join(["[[joints]]", *_keys(j)]) for j in content[section])
            )
        else:
            lines += [f"[{section}]", *_keys(content[section])]
    return "\n".join(lines) + "\n"


def _keys(table: dict[str, Any]) -> list[str]:
    return [f"{key} = {_value(value)}" for key, value in table.items() if value is not None]


def _value(value: Any) -> str:
    if isinstance(value, tuple) and value and isinstance(value[0], dict):
        rows = (f"    {{ {', '.join(_keys(row))} }},\n" for row in value)
        return f"[\n{''.join(rows)}]"
    return tomlkit.item(value).as_string()
