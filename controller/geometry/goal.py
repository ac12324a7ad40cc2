"""Where the tool is to go, and how near is near enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Floats
from .kinematics import Chain
from .orientation import rotation_error

TURN_LEVER = 0.2  # A radian of orientation counts as this many reaches of distance.


@dataclass(frozen=True)
class Goal:
    """A point for the tip, a point with a direction, or a whole pose.

    Methods take `frames` from `Chain.frames`. The vectors have shape (3,), or [..., 3] for many
    goals at once, which only `error` and `jacobian` allow.
    """

    point: Floats  # [m]
    tolerance: float = 0.0  # [m]
    direction: Floats = field(default_factory=partial(np.zeros, 3))  # See orientation.py.
    jaws: Floats = field(default_factory=partial(np.zeros, 3))
    angle_tolerance: float = math.inf  # [rad]

    @cached_property
    def oriented(self) -> bool:
        return bool(self.direction.any())

    def rotation(self, chain: Chain, frames: Floats) -> Floats:
        """What is left to turn [rad], shape [..., 3]."""
        tool = chain.tool_of(frames)
        return rotation_error(tool, self.direction[..., None], self.jaws[..., None])[..., 0]

    def error(self, chain: Chain, frames: Floats) -> Floats:
        """What is left to go [m], shape [..., 3]; if `oriented`, to turn as well: [..., 6]."""
        offset = self.point - chain.tip_of(frames)
        if not self.oriented:
            return offset
        rotation = self.rotation(chain, frames) * (TURN_LEVER * chain.reach)
        return np.concatenate([offset, rotation], axis=-1)

    def jacobian(self, chain: Chain, frames: Floats) -> Floats:
        """How much of the error each joint takes away [m/rad], shape [..., 3 or 6, N]."""
        linear = chain.jacobian(frames)
        if not self.oriented:
            return linear
        axes = chain.axes(frames)
        pointing = chain.tool_of(frames)[..., 2:]
        twist = pointing * (pointing * axes).sum(axis=-2, keepdims=True)
        angular = (axes - twist) * _is_given(self.direction) + twist * _is_given(self.jaws)
        return np.concatenate([linear, angular * (TURN_LEVER * chain.reach)], axis=-2)

    def distance(self, chain: Chain, frames: Floats) -> float:
        """From the tip to the point [m]."""
        return math.dist(self.point.tolist(), chain.tip_of(frames).tolist())

    def angle(self, chain: Chain, frames: Floats) -> float:
        """From the tool's orientation to the goal's [rad]."""
        return math.hypot(*self.rotation(chain, frames).tolist()) if self.oriented else 0.0

    def share(self, chain: Chain, frames: Floats) -> float:
        """The distance or the angle, whichever is the greater share of its tolerance."""
        return self.share_of(chain, self.error(chain, frames).tolist())

    def share_of(self, chain: Chain, error: Sequence[float]) -> float:
        """`share`, for an `error` that is already known."""
        angle = math.hypot(*error[3:]) / (TURN_LEVER * chain.reach)
        return max(math.hypot(*error[:3]) / self.tolerance, angle / self.angle_tolerance)

    def way_round_of(self, chain: Chain, frames: Floats) -> "Goal":
        """This goal, with its jaws whichever way round is nearer to the tool's."""
        flipped = chain.tool_of(frames)[:, 0] @ self.jaws < 0
        return replace(self, jaws=-self.jaws) if flipped else self

    def is_like(self, other: "Goal") -> bool:
        """Whether `other` lies within this goal's tolerances."""
        if math.dist(self.point, other.point) > self.tolerance:
            return False
        if not (self.oriented or other.oriented):
            return True
        turned = max(math.dist(self.direction, other.direction), math.dist(self.jaws, other.jaws))
        return turned <= min(self.angle_tolerance, 0.5)


def _is_given(vector: Floats) -> Floats:
    """1 for a unit vector and 0 for a free one, shape [..., 1, 1]."""
    return np.vecdot(vector, vector)[..., None, None]
