"""Where the tool is to go, and how near is near enough."""

import math
from dataclasses import dataclass

from ..arrays import Floats
from .kinematics import Chain


@dataclass(frozen=True)
class Goal:
    """A point for the tip. Each method takes one pose's `frames`, from `Chain.frames`."""

    point: Floats  # [m], shape (3,)
    tolerance: float  # [m]

    def error(self, chain: Chain, frames: Floats) -> Floats:
        """What is left to go [m], shape (3,)."""
        return self.point - chain.tip_of(frames)

    def distance(self, chain: Chain, frames: Floats) -> float:
        """The length of the error [m]."""
        return math.hypot(*self.error(chain, frames).tolist())

    def jacobian(self, chain: Chain, frames: Floats) -> Floats:
        """How much of the error each joint takes away [m/rad], shape (3, N)."""
        return chain.jacobian(frames)

    def is_like(self, other: "Goal") -> bool:
        """Whether `other` lies within this goal's tolerance."""
        return math.dist(self.point, other.point) <= self.tolerance
