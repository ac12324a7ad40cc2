"""Limits that concern one joint at a time: range, speed and lead."""

import math
from collections.abc import Sequence

import numpy as np

from ..arm import LEFT, RIGHT, STAY
from ..arrays import Floats, Ints
from ..description.spec import ArmSpec
from ..errors import InputError


def check_command(action: Ints, size: float, joints: int) -> None:
    """Raise InputError unless this is left/stay/right per joint and a usable step size."""
    action = np.asarray(action)
    if action.shape != (joints,) or not {LEFT, STAY, RIGHT}.issuperset(action.tolist()):
        raise InputError(f"An action is 0, 1 or 2 for each of {joints} joints, not {action}.")
    if not 0 <= size < math.inf:
        raise InputError(f"A step size is a finite number of radians, 0 or more, not {size}.")


def checked_pose(spec: ArmSpec, angles: Sequence[float] | Floats) -> Floats:
    """`angles` [rad] as an array, or InputError unless each lies within its limits or at rest."""
    malformed = InputError(f"A pose is {len(spec.joints)} finite angles in radians.")
    try:
        pose = np.array(angles, dtype=float)
    except (TypeError, ValueError) as error:
        raise malformed from error
    if pose.shape != (len(spec.joints),) or not np.isfinite(pose).all():
        raise malformed
    for joint, angle, rest in zip(spec.joints, pose, spec.rest, strict=True):
        if not min(joint.lower, rest) <= angle <= max(joint.upper, rest):
            advice = " Angles are in radians, not degrees." if abs(angle) > math.tau else ""
            raise InputError(
                f"Joint {joint.name} cannot go to {angle:g} rad: its limits are "
                f"{joint.lower:g} to {joint.upper:g}.{advice}"
            )
    return pose


class JointLimits:
    """The range [rad] that setpoints keep to, `margin` inside each joint's limits."""

    def __init__(self, spec: ArmSpec, margin: Floats | float = 0.0) -> None:
        self.lower = spec.column("lower") + margin
        self.upper = spec.column("upper") - margin
        self.max_step = spec.control.max_step
        self.max_lead = spec.control.max_lead

    def allowed(
        self,
        setpoint: Floats,
        angles: Floats,
        move: Ints,
        size: Floats | float,
        extent: tuple[Floats, Floats] | None = None,
    ) -> Ints:
        """Return `move` (−1, 0 or 1, shape [..., N]) with 0 where it would break a limit.

        `extent` gives the least and greatest angle to hold to the range, in place of the setpoint.
        Only the limit ahead counts, so a joint outside its range may move back towards it.
        Not-a-number stops the joint.
        """
        least, greatest = extent or (setpoint, setpoint)
        to_limit = np.where(move > 0, self.upper - greatest, least - self.lower)
        return move * (np.minimum(to_limit, self.max_lead - (setpoint - angles) * move) >= size)

    def stepped(
        self,
        setpoint: Floats,
        angles: Floats,
        action: Ints,
        size: float,
        extent: tuple[Floats, Floats] | None = None,
    ) -> Floats:
        """The setpoint after `Arm.step`, for arms whose setpoint the host keeps."""
        check_command(action, size, len(setpoint))
        size = min(size, self.max_step)
        move = np.asarray(action) - STAY
        return setpoint + size * self.allowed(setpoint, angles, move, size, extent)
