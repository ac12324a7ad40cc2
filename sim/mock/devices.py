"""Building the mock device that an arm file names."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec.structs import replace

from ...controller.description.spec import ArmSpec, Calibration, Joint
from ...controller.errors import InputError
from ...firmware.protocol import COUNTS, SLOPE_SHIFT
from ..plant import Physics, Plant
from .device import Device
from .kit import Kit

PULSE_RANGE = (500.0, 2500.0)  # [µs]
PULSE_SLOPE = 420.0  # A 270° servo [µs/rad].
SLOPE_UNIT = 1000 / 2**SLOPE_SHIFT  # The finest that the wire carries [µs/rad].


def mock_calibrated(spec: ArmSpec) -> ArmSpec:
    """`spec`, with a made-up calibration for each joint that lacks one. Always the same one."""
    joints = [
        replace(joint, calibration=_calibration(joint, place, pwm=spec.driver.kind == "pico"))
        for place, joint in enumerate(spec.joints)
    ]
    return replace(spec, joints=tuple(joints))


def _calibration(joint: Joint, place: int, *, pwm: bool) -> Calibration:
    middle, span = (joint.lower + joint.upper) / 2, joint.upper - joint.lower
    found = joint.calibration
    if found is None:
        # A bus servo's travel must not cross the seam between counts 4095 and 0. A magnet's may.
        room = COUNTS / 2 if pwm else min(max(1 - span / math.tau, 0) * COUNTS / 4, 200)
        centre = COUNTS / 2 + room * math.sin(2.4 * place + 1)
        turn = middle * COUNTS / math.tau
        if place % 3 == 1:
            found = Calibration(zero=float(round(centre + turn)), sign=-1)
        else:
            found = Calibration(zero=float(round(centre - turn)), sign=1)
    if not pwm or None not in (found.pulse_zero, found.pulse_slope, found.pulse_range):
        return found
    slope = min(PULSE_SLOPE, 1850 / span) * (1 - 0.01 * (place % 5)) * (-1 if place % 2 else 1)
    slope = round(slope / SLOPE_UNIT) * SLOPE_UNIT
    pulse_zero = float(round(1500 + 30 * math.cos(place) - slope * middle))
    return replace(found, pulse_zero=pulse_zero, pulse_slope=slope, pulse_range=PULSE_RANGE)


@contextmanager
def open_device(
    spec: ArmSpec, physics: Physics | None = None, seed: int = 0, kit: Kit | None = None
) -> Iterator[Device]:
    """A mock device on a simulated arm of its own, with made-up calibrations where it has none."""
    with closing(Plant(mock_calibrated(spec), physics, seed)) as plant:
        yield make_device(plant, kit)


def make_device(plant: Plant, kit: Kit | None = None) -> Device:
    """The device of `plant.spec`, which must be calibrated: those are its true zeros and signs.

    `kit` chooses a Feetech arm's servos, and raises InputError for another arm.
    """
    kind = plant.spec.driver.kind
    if kit and kind != "feetech":
        raise InputError(f"A kit is for Feetech servos, and this arm's driver is {kind}.")
    if kind == "pico":
        from .pico import PicoDevice

        return PicoDevice(plant)
    if kind == "feetech":
        from .feetech import FeetechDevice

        return FeetechDevice(plant, kit=kit)
    from .dynamixel import DynamixelDevice

    return DynamixelDevice(plant)
