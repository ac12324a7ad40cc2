"""Choosing the driver that an arm file names."""

from ..arm import Arm
from ..description.spec import ArmSpec
from .link import Link


def connect(spec: ArmSpec, link: Link) -> Arm:
    """Greet the calibrated arm on `link`, moving nothing. Raises InputError if it is not there."""
    if spec.driver.kind == "pico":
        from .pico.arm import PicoArm

        return PicoArm(spec, link)
    from .bus.arm import BusArm

    return BusArm(spec, link)
