"""Choosing the driver that an arm file names."""

from ..arm import Arm
from ..link import Link
from ..spec import ArmSpec


def connect(spec: ArmSpec, link: Link) -> Arm:
    """Greet the calibrated arm on `link`, moving nothing. Raises InputError if it is not there."""
    if spec.driver.kind == "pico":
        from .pico import PicoArm

        return PicoArm(spec, link)
    from .bus import BusArm

    return BusArm(spec, link)
