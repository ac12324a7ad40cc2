"""How a move to one target ended."""

import math
from dataclasses import dataclass

from ..arrays import Floats
from ..description.spec import Point
from ..targets.target import Target, Verb

NO_START = "the row before was not reached"


@dataclass(frozen=True)
class Outcome:
    """Errors are as the encoders see them."""

    target: Point  # [m]
    reached: bool
    error: float  # Between tip and target; for a line that was followed, its furthest from it [m].
    ticks: int  # Until the arm came to stay or passed the waypoint, or until it gave up.
    reason: str | None = None  # Why it was not reached.
    do: Verb = "reach"
    angle_error: float | None = None  # Of the tool, where the target has an orientation [rad].
    detours: int = 0  # Routes that were planned because the policy was stuck.

    @classmethod
    def untried(cls, target: Target, tip: Floats | None, reason: str) -> "Outcome":
        """For a target that the arm never set out for, with the `tip` [m] if that is known."""
        error = math.nan if tip is None else math.dist(tip, target.point)
        return cls(target.point, False, error, 0, reason, target.do)
