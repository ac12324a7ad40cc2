"""`armlet doctor`."""

from ...controller.errors import InputError
from . import options
from .output import results

FAILED = 1


def command(arm: options.Arm, *, port: options.Port) -> int:
    """Check the port, supply, gain, firmware, round trip and calibration, and say what to fix.

    Nothing moves and nothing is written. Exit status 1 means that a check failed.

    Example: `armlet doctor --arm my_arm.toml --port /dev/ttyACM0`
    """
    from ...controller.description.arm_file import load_arm
    from ..bringup.doctor import examine

    if port in ("pybullet", "batched"):
        raise InputError(f"The port {port} has no device to check. Use mock or a serial port.")
    failed = False
    for verdict, topic, text, fix in examine(port, load_arm(arm)):
        results.print(f"{verdict:4}  {topic:13}  {text}" + (f"\n{'':21}{fix}" if fix else ""))
        failed |= verdict == "FAIL"
    return FAILED if failed else 0
