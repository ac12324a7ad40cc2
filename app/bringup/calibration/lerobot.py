"""Taking over the calibration that `lerobot-calibrate` made. No servo's EEPROM is written."""

import json
import math
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ....controller.description.spec import ArmSpec, Joint
from ....controller.drivers.bus.servos import ServoBus
from ....controller.drivers.encoders import COUNT, TURN
from ....controller.errors import InputError
from ....controller.files import read_text
from ...drive.consent import SIMULATED_PORTS
from ..by_hand import require_yes
from ..keyboard import open_keyboard
from .bus import open_servos
from .joint_fit import JointFit, save_calibration
from .whole_turn import check_zero, unchecked

MAX_BYTES = 1_000_000
LEAST_TRAVEL = 0.75  # Of the joint's range. The zero is mid-travel, so a short sweep moves it.
MOST_EXCESS = math.radians(60)  # Real arms pass the published range by up to 40°.
CENTRED = 0.1  # How near zero the middle of a joint's range must be [rad].
BEYOND_ENDS = 150  # How far outside its swept range a joint may be found [counts].
WHOLE_TURN = math.radians(355)  # No stops are this far apart, so the range says nothing of them.
AT_SEAM = 1  # A range that ends this near 0 or 4095 was cut short there [counts].
LEKIWI_PREFIX = "arm_"  # Its file also lists the wheels.
AGAIN = "Run lerobot-calibrate again, or `armlet calibrate` without --from-lerobot."
OFF_SEAM = (
    "Switch the servos off and on with every joint near the middle of its travel, and start "
    "lerobot-calibrate from there. Or use `armlet calibrate` without --from-lerobot."
)

Counts = Annotated[int, msgspec.Meta(ge=0, lt=TURN)]


class MotorEntry(msgspec.Struct, frozen=True):
    """One entry of the file. The range already includes the homing offset."""

    id: int
    drive_mode: int
    homing_offset: int
    range_min: Counts
    range_max: Counts

    @property
    def travel(self) -> float:
        """The width of its range [rad]."""
        return (self.range_max - self.range_min) * COUNT


def load_lerobot(path: Path, spec: ArmSpec) -> list[MotorEntry]:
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


def _motor(entries: dict[str, Any], joint: Joint, servo: int) -> MotorEntry:
    name = joint.name
    key = name if name in entries else LEKIWI_PREFIX + name
    if key not in entries:
        raise ValueError(f"it has no joint {name}; it has {', '.join(entries)[:200] or 'none'}.")
    try:
        motor = msgspec.convert(entries[key], MotorEntry, strict=False)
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
    _require_swept(motor, joint)
    return motor


def _require_swept(motor: MotorEntry, joint: Joint) -> None:
    """Raise ValueError unless the range runs from stop to stop, or is a deliberate whole turn."""
    expected = joint.upper - joint.lower
    spans = f"joint {joint.name} spans {math.degrees(motor.travel):.0f}° "
    spans += f"of {math.degrees(expected):.0f}°"
    if motor.travel > expected + MOST_EXCESS:
        raise ValueError(f"{spans}, so its travel crossed the encoder's 0/4095 seam. {OFF_SEAM}")
    at_seam = motor.range_min <= AT_SEAM or motor.range_max >= TURN - 1 - AT_SEAM
    if at_seam and motor.travel < WHOLE_TURN:
        raise ValueError(
            f"the range of joint {joint.name}, {motor.range_min} to {motor.range_max}, is clipped "
            f"at the encoder's 0/4095 seam, so its middle is not the joint's zero. {OFF_SEAM}"
        )
    if motor.travel < LEAST_TRAVEL * expected:
        raise ValueError(f"{spans}, so it was not swept from stop to stop. {AGAIN}")


def fits_from_lerobot(motors: list[MotorEntry], bus: ServoBus) -> list[JointFit]:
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
    """Calibrate the arm file at `path` from `source`, and return a line about each joint.

    Zeros that LeRobot did not measure are checked by hand, unless `yes` or there is no terminal.
    """
    motors = load_lerobot(source, spec)
    unmeasured = [index for index, motor in enumerate(motors) if motor.travel >= WHOLE_TURN]
    remarks = []
    with open_servos(port, spec) as bus, ExitStack() as stack:
        fits = fits_from_lerobot(motors, bus)
        if spec.calibrated and not yes:
            require_yes(f"Replace the calibration in {path}?")
        keyboard = None
        if unmeasured and not yes and port not in SIMULATED_PORTS:
            with suppress(InputError):  # There is no terminal.
                keyboard = stack.enter_context(open_keyboard("Checking a zero"))
        for index in unmeasured:
            joint = spec.joints[index]
            remark = unchecked(joint)
            if keyboard:
                fits[index], remark = check_zero(bus, index, joint, fits[index], keyboard)
            remarks.append(remark)
    return save_calibration(path, spec, fits) + remarks
