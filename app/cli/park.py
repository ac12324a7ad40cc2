"""`armlet park`."""

from ...controller.errors import InputError, SafetyStop
from . import options
from .output import messages, results

STILL_HOLDING = 1
BY_HAND = "To release it where it is, support it and run `armlet park --release`."


def command(
    arm: options.Arm, *, port: options.Port, release: bool = False, yes: options.Yes = False
) -> int:
    """Take the arm to its rest pose, set it down slowly, then switch torque off.

    If it cannot get there, or finds nothing to lie on, it keeps holding, and the exit status is 1.

    Example: `armlet park --arm my_arm.toml --port /dev/ttyACM0`

    Parameters
    ----------
    release
        Switch torque off where the arm is, without moving it first. It falls unless supported.
    """
    from ...controller.description.arm_file import load_arm
    from ..bringup.by_hand import has_torque, require_yes
    from ..bringup.park import park, require_rest_pose
    from ..drive.consent import SIMULATED_PORTS, confirm_motion
    from ..drive.motion_watch import MotionWatch
    from ..drive.ports import open_port

    spec = load_arm(arm)
    with MotionWatch() as watch, open_port(port, spec) as (driven, _):
        if release:
            if not yes and port not in SIMULATED_PORTS:
                require_yes(f"{spec.name} will go limp and fall. Are you supporting it?")
            driven.release()
        if release or not has_torque(before := driven.read()):
            results.print("Torque is off.")
            return 0
        require_rest_pose(spec)
        confirm_motion(port, f"{spec.name} will go to its rest pose and go limp", yes=yes)
        try:
            obstacle = park(driven, port)
        except InputError:
            watch.moved = driven.read().setpoint.tolist() != before.setpoint.tolist()
            raise
        except SafetyStop:
            messages.print(f"The arm was not released. {BY_HAND}")
            raise
    if obstacle is None:
        results.print("Parked. Torque is off.")
        return 0
    messages.print(f"The arm still holds: {obstacle}. {BY_HAND}")
    return STILL_HOLDING
