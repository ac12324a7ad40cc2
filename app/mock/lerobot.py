"""Giving a mock the calibration of a real arm, from LeRobot's file."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ...controller.description.spec import ArmSpec, Calibration, Joint, Servo
from ...controller.errors import InputError
from ...sim.mock.kit import GRIPPER_ID, Stored, has_gripper
from ..bringup.calibration.lerobot import load_lerobot

# The loader checks an entry against a joint's range, which it wants centred on zero.
GRIPPER = Joint(name="gripper", id=GRIPPER_ID, lower=-0.96, upper=0.96)


def lerobot_calibrated(spec: ArmSpec, path: Path) -> tuple[ArmSpec, dict[int, Stored]]:
    """`spec` with each true zero mid-way along the file's range, and what each servo id stores.

    Raises InputError for a file that `armlet calibrate` would refuse.
    """
    motors = load_lerobot(path, spec)
    joints = []
    for joint, motor in zip(spec.joints, motors, strict=True):
        zero = (motor.range_min + motor.range_max) / 2
        joints.append(replace(joint, calibration=Calibration(zero, 1, motor.homing_offset)))
    if has_gripper(spec):
        with suppress(InputError):  # `armlet calibrate` needs no entry for the gripper either.
            motors += load_lerobot(path, replace(spec, joints=(GRIPPER,), servo=Servo()))
    stored = {
        each.id: Stored(each.homing_offset, each.range_min, each.range_max) for each in motors
    }
    return replace(spec, joints=tuple(joints)), stored
