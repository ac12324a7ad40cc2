"""Calibrating bus servos by hand, and keeping their travel off the encoder's 0/4095 seam."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ....controller.description.spec import ArmSpec, Joint
from ....controller.drivers.bus.servos import ServoBus
from ....controller.drivers.encoders import COUNT, TURN
from ...drive.ports import open_link
from ..by_hand import confirm_release, instruct, require_hands
from ..keyboard import Keyboard, open_keyboard
from .guided import fit_by_hand
from .joint_fit import JointFit, save_calibration

PAST_LIMITS = 0.15  # Room for the rest pose, which lies against the stops [rad].


@contextmanager
def open_servos(port: str, spec: ArmSpec) -> Iterator[ServoBus]:
    """The servos of an arm that may be uncalibrated. Raises InputError if they cannot be driven."""
    with open_link(port, spec) as link:
        bus = ServoBus(spec, link)
        bus.require_drivable()
        yield bus


def calibrate_by_hand(path: Path, spec: ArmSpec, port: str) -> list[str]:
    """Calibrate the arm file at `path` on the terminal, and return a line about each joint."""
    require_hands(port)
    with open_servos(port, spec) as bus, open_keyboard("Calibrating by hand") as keyboard:
        if any(bus.sample().torque):
            confirm_release(keyboard)
            bus.write_all(bus.dialect.torque, 0)
        fits = fit_by_hand(spec, lambda: bus.sample().position, keyboard)
        rows = enumerate(zip(spec.joints, fits, strict=True))
        fits = [_clear_seam(bus, index, joint, fit, keyboard) for index, (joint, fit) in rows]
    return save_calibration(path, spec, fits)


def _clear_seam(
    bus: ServoBus, index: int, joint: Joint, fit: JointFit, keyboard: Keyboard
) -> JointFit:
    """Change the servo's EEPROM, with consent, if it cannot be driven over its travel."""
    servo, (lower, upper) = bus.ids[index], map(fit.angle, fit.ends)
    room = min(PAST_LIMITS, max(math.tau - 0.02 - (joint.upper - joint.lower), 0) / 2)
    used = max(lower, joint.lower - room), min(upper, joint.upper + room)
    first, last = sorted(fit.zero + fit.sign * angle / COUNT for angle in used)
    turns = (first + last) / 2 // TURN * TURN
    cure, shift = bus.dialect.seam_cure(
        lambda register: bus.read(register, [servo])[0],
        *(bus.settings[index], first - turns, last - turns),
    )
    if cure:
        warning = (
            f"The travel of {joint.name} crosses its encoder's 0/4095 seam, which the servo cannot "
            "be driven over. Press w to mend that in its EEPROM; calibrations made by other "
            "programs will no longer fit it."
        )
        instruct(keyboard, warning, key="w")
        bus.write_eeprom(servo, cure)
    ends = fit.ends[0] + shift, fit.ends[1] + shift
    return replace(fit, zero=fit.zero + shift, ends=ends, offset=bus.settings[index].offset)
