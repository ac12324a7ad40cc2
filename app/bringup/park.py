"""Taking the arm to its rest pose and setting it down, and releasing it only once it lies."""

from contextlib import ExitStack, suppress

from ...controller.arm import Arm
from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.geometry.workspace import box_at_rest
from ...controller.loop import Loop
from ...controller.motion.lying_down import LieDown
from ...controller.motion.motion import Attempt
from ...controller.motion.travel import Travel
from ...controller.planning.route import way_out
from ..drive.session import recorder_for

SPEED = 0.5  # [rad/s]
NEAR = 0.1  # The arm is set down from within this of its place above the rest pose [rad].
SETTLING_TIME = 0.5  # [s]
SINKING_TIME = 30.0  # At most [s].


def require_rest_pose(spec: ArmSpec) -> None:
    if all(joint.rest is None for joint in spec.joints):
        raise InputError(
            f"The arm file gives {spec.name} no rest pose, so it would fall from wherever it is. "
            "Give its joints a `rest` angle, or support it and run `armlet park --release`."
        )


def park(arm: Arm, port: str) -> str | None:
    """Release the arm once it lies at rest, or return why it still holds.

    A fault or an interruption raises SafetyStop and leaves the arm holding.
    """
    require_rest_pose(arm.spec)
    with ExitStack() as stack:
        listeners = []
        # The way to make an arm safe must also work where nothing can be written.
        with suppress(InputError):
            listeners.append(stack.enter_context(recorder_for(arm, port=port)))
        loop = stack.enter_context(Loop(arm, listeners=listeners))
        obstacle = _go_to_bed(loop)
    if obstacle is None:
        arm.release()
    return obstacle


def _go_to_bed(loop: Loop) -> str | None:
    if found := box_at_rest(loop.shapes, loop.guard.clearance):
        link, box = found
        return f"link {link} would rest in {box}"
    limits = loop.guard.limits
    # The way in is the way out: this is the nearest pose to rest that touches nothing.
    rest = loop.spec.rest.clip(limits.lower, limits.upper)
    poses = way_out(loop.guard.found_at(rest), rest)
    if poses is None or not _travel(loop, poses[-1]):
        return "there is no safe way to the rest pose"
    loop.wait(SETTLING_TIME)
    lying_down = LieDown(loop)
    Attempt(lying_down, SINKING_TIME).run()
    loop.pause()
    return None if lying_down.lies else "it found nothing to lie on at the rest pose"


def _travel(loop: Loop, angles: Floats) -> bool:
    stride = min(SPEED * loop.spec.period, loop.spec.control.max_step)
    travel = Travel(loop, angles, stride, NEAR)
    Attempt(travel).run()
    return travel.way_left < NEAR
