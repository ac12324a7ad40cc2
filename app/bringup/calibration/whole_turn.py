"""Checking by hand the zero of a joint that LeRobot gives a whole turn, such as a wrist's roll.

LeRobot never sweeps such a joint, so its zero is wherever the person happened to hold it.
"""

import math
from dataclasses import replace

from ....controller.description.spec import Joint
from ....controller.drivers.bus.servos import ServoBus
from ....controller.drivers.encoders import COUNT
from ....controller.errors import InputError
from ..by_hand import choose, confirm_release
from ..keyboard import ENTER, Keyboard
from .joint_fit import JointFit

SKIP = "s"
AGREES = math.radians(6)  # A hand judges the pose little better than this.
MOST_SHIFT = math.radians(135)  # Any further, and the encoder's seam lies near mid-travel.
ROLL_POSE = (
    " On an SO-101, point the gripper forward, and roll it until the moving jaw is straight above "
    "the fixed one."
)


def unchecked(joint: Joint) -> str:
    """What to tell a person whose `joint` keeps LeRobot's zero on trust."""
    return (
        f"The zero of {joint.name} is unchecked: LeRobot does not measure it. To check it by hand, "
        "run this command beside the arm, in a terminal and without --yes."
    )


def check_zero(
    bus: ServoBus, index: int, joint: Joint, fit: JointFit, keyboard: Keyboard
) -> tuple[JointFit, str]:
    """`fit` as the person confirms, corrects or skips it, and a line that says which.

    Raises InputError if they give up, or if the servo could not be driven around the true zero.
    """
    keyboard.say(f"LeRobot does not measure the zero of {joint.name}, so check it. q quits.")
    if any(bus.sample().torque):
        question = "That needs a limp arm. Press Enter to go on, or s to skip the check."
        if choose(keyboard, question, [ENTER, SKIP]) == SKIP:
            return fit, unchecked(joint)
        confirm_release(keyboard)
        bus.write_all(bus.dialect.torque, 0)

    pose = ROLL_POSE if joint.name == "wrist_roll" else ""
    question = f"Turn {joint.name} to the middle of its travel.{pose} Press Enter, or s to skip."
    while choose(keyboard, question, [ENTER, SKIP]) == ENTER:
        reading = fit.angle(bus.sample().position[index])
        shift = math.remainder(reading - (joint.lower + joint.upper) / 2, math.tau)
        degrees = f"{abs(math.degrees(shift)):.0f}°"
        if abs(shift) <= AGREES:
            return fit, f"The zero of {joint.name} is checked: LeRobot's is within {degrees} of it."
        doubt = f"That is {degrees} from LeRobot's zero. y takes this pose as right, n tries again."
        if choose(keyboard, doubt, ["y", "n"]) == "y":
            return _shifted(joint, fit, shift)
    return fit, unchecked(joint)


def _shifted(joint: Joint, fit: JointFit, shift: float) -> tuple[JointFit, str]:
    """`fit` with its zero moved by `shift` [rad], and a line about that."""
    off = f"LeRobot's zero of {joint.name} is {abs(math.degrees(shift)):.0f}° off"
    cure = "run lerobot-calibrate with the joint in this pose, then this command."
    if abs(shift) > MOST_SHIFT:
        raise InputError(
            f"{off}, which puts the encoder's 0/4095 seam near the middle of its travel. "
            f"Nothing was saved: {cure}"
        )
    line = f"{off}, and is corrected in the arm file."
    past_seam = max(abs(joint.lower + shift), abs(joint.upper + shift)) - math.pi
    if past_seam > 0:
        line += (
            f" The last {math.degrees(past_seam):.0f}° of its range lie past the encoder's seam, "
            f"where the servo cannot be driven. To regain them, {cure}"
        )
    return replace(fit, zero=fit.zero + fit.sign * shift / COUNT), line
