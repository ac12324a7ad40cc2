"""`armlet jog`."""

from . import options
from .output import messages


def command(arm: options.Arm, *, port: options.Port, yes: options.Yes = False) -> None:
    """Turn one joint at a time from the keyboard, with every safety limit on.

    Up and down (or 1 to 9) choose a joint, left and right (or a and d) turn it, + and - change
    the step, and q ends with the arm holding.

    Example: `armlet jog --arm my_arm.toml --port /dev/ttyACM0`
    """
    from ...controller.description.arm_file import load_arm
    from ..bringup.jog import jog
    from ..bringup.keyboard import open_keyboard
    from ..drive.consent import SIMULATED_PORTS, confirm_motion
    from ..drive.motion_watch import MotionWatch
    from ..drive.ports import open_port
    from ..drive.running import Pacer
    from ..drive.session import recorded_loop

    spec = load_arm(arm)
    listeners = [Pacer(spec.period)] if port in SIMULATED_PORTS else []
    with MotionWatch() as watch, open_port(port, spec) as (driven, _):
        confirm_motion(port, f"{spec.name} will move as you press keys", yes=yes)
        with (
            open_keyboard("Jogging") as keyboard,
            recorded_loop(driven, listeners=[watch, *listeners], port=port) as loop,
        ):
            jog(loop, keyboard)
    messages.print("The arm is holding; `armlet park` lowers and releases it.")
