"""Taking over the calibration that `lerobot-calibrate` made. No servo is written to."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ...controller.drivers.bus_dialect import COUNT, TURN
from ...controller.drivers.bus_servos import ServoBus
from ...controller.errors import InputError
from ...controller.files import read_text
from ...controller.spec import ArmSpec, Joint
from .bus_calibration import open_servos
from .by_hand import require_yes
from .calibration import JointFit, save_calibration

MAX_BYTES = 1_000_000
LEAST_TRAVEL = 0.75  # Of the joint's range. The zero is mid-travel, so a short sweep moves it.
MOST_EXCESS = math.radians(60)  # Real arms pass the published range by up to 40°.
CENTRED = 0.1  # How near zero the middle of a joint's range must be [rad].
BEYOND_ENDS = 150  # How far outside its swept range a joint may be found [counts].
AGAIN = "Run lerobot-calibrate again, or `armlet calibrate` without --from-lerobot."

Counts = Annotated[int, msgspec.Meta(ge=0, lt=TURN)]


class Motor(msgspec.Struct, frozen=True):
    """One entry of the file. The range already includes the homing offset."""

    id: int
    drive_mode: int
    homing_offset: int
    range_min: Counts
    range_max: Counts


def load_lerobot(path: Path, spec: ArmSpec) -> list[Motor]:
    """The file's entry for each of `spec`'s joints. Raises InputError if it is not believable."""
    text = read_text(path, "LeRobot calibration", MAX_BYTES)
    try:
        entries = json.loads(text, object_pairs_hook=_without_repeats)
        if not isinstance(entries, dict):
            raise ValueError("it is not a JSON object with an entry for each joint.")
        if isinstance(entries.get("homing_offset"), list):
            raise ValueError(f"it has the old format, whose zeros do not carry over. {AGAIN}")
        joints = zip(spec.joints, spec.ids, strict=True)
        return [_motor(entries, joint, servo) for joint, servo in joints]
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"LeRobot calibration {path}: it is not JSON ({error}).") from error
    except ValueError as error:
        raise InputError(f"LeRobot calibration {path}: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise ValueError(f"it gives {key!r} twice, with different values.")
        table[key] = value
    return table


def _motor(entries: dict[str, Any], joint: Joint, servo: int) -> Motor:
    name = joint.name
    if name not in entries:
        raise ValueError(f"it has no joint {name}; it has {', '.join(entries)[:200] or 'none'}.")
    try:
        motor = msgspec.convert(entries[name], Motor, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"joint {name}: {str(error).replace('`$.', '`')}.") from error
    if motor.id != servo:
        raise ValueError(f"joint {name} has id {motor.id} there, and id {servo} in the arm file.")
    if motor.drive_mode or abs(joint.lower + joint.upper) / 2 > CENTRED:
        odd = "is inverted" if motor.drive_mode else "has its zero off mid-range in the arm file"
        raise ValueError(
            f"joint {name} {odd}, so LeRobot's angles do not apply to it. "
            "Use `armlet calibrate` without --from-lerobot."
        )
    travel, expected = (motor.range_max - motor.range_min) * COUNT, joint.upper - joint.lower
    spans = f"joint {name} spans {math.degrees(travel):.0f}° of {math.degrees(expected):.0f}°"
    if travel < LEAST_TRAVEL * expected:
        raise ValueError(f"{spans}, so it was not swept from stop to stop. {AGAIN}")
    if travel > expected + MOST_EXCESS:
        raise ValueError(f"{spans}, so its travel crossed the encoder's 0/4095 seam. {AGAIN}")
    return motor


def fits_from_lerobot(motors: list[Motor], bus: ServoBus) -> list[JointFit]:
    """Each joint's calibration, or InputError if the servos are not those that the file is of."""
    fits = []
    rows = zip(bus.names.values(), motors, bus.settings, bus.sample().position, strict=True)
    for name, motor, settings, position in rows:
        ends = (motor.range_min, motor.range_max)
        for key, value, stored in (
            ("homing_offset", motor.homing_offset, settings.offset),
            ("range_min", motor.range_min, settings.lowest),
            ("range_max", motor.range_max, settings.highest),
        ):
            if value != stored:
                raise InputError(
                    f"Joint {name} has {key} {value} in the LeRobot calibration and {stored} in "
                    "its servo. The file is another arm's (the leader's?), or is out of date."
                )
        if (position - ends[0] + BEYOND_ENDS) % TURN > ends[1] - ends[0] + 2 * BEYOND_ENDS:
            raise InputError(
                f"Joint {name} is at {position} counts, outside the {ends[0]} to {ends[1]} that "
                f"LeRobot swept; its horn may have been refitted. {AGAIN}"
            )
        fits.append(JointFit(sum(ends) / 2, 1, ends, settings.offset))
    return fits


def calibrate_from_lerobot(
    path: Path, spec: ArmSpec, port: str, source: Path, *, yes: bool
) -> list[str]:
    """Calibrate the arm file at `path` from `source`, and return a line about each joint."""
    motors = load_lerobot(source, spec)
    with open_servos(port, spec) as bus:
        fits = fits_from_lerobot(motors, bus)
    if spec.calibrated and not yes:
        require_yes(f"Replace the calibration in {path}?")
    return save_calibration(path, spec, fits)
