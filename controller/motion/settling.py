"""The one rule for when an arm has settled."""

import math

from ..arm import STAY
from ..arrays import Ints

SETTLE_TIME = 0.5  # [s]
# As shares of the tolerance. The gap between the first two keeps an arm that has arrived still, and
# the margin above them covers what the encoders cannot resolve.
STOP_WITHIN = 0.4
RESUME_BEYOND = 0.65
SETTLED_WITHIN = 0.8
PATIENCE = 1.0  # After this long inside RESUME_BEYOND, getting no nearer is good enough [s].


def ticks_to_settle(period: float) -> int:
    """The first of them starts SETTLE_TIME, and the last one ends it."""
    return math.ceil(SETTLE_TIME / period - 1e-9) + 1


class Settling:
    """An arm has settled once it has been in place on every tick for SETTLE_TIME."""

    def __init__(self, period: float) -> None:
        self.ticks = 0  # In place, in a row.
        self._needed = ticks_to_settle(period)

    def note(self, *, in_place: bool) -> None:
        self.ticks = self.ticks + 1 if in_place else 0

    @property
    def settled(self) -> bool:
        return self.ticks >= self._needed


class Arrival:
    """When an arm that nears its goal should stay put, and when it has settled there.

    Errors are given as shares of the goal's tolerance.
    """

    def __init__(self, period: float) -> None:
        self.settling = Settling(period)
        self.resting = False
        self._period = period
        self._near_ticks = 0

    def rests(self, share: float) -> bool:
        """Whether to stay put, given where the arm will come to rest. Ask each tick."""
        self._near_ticks = self._near_ticks + 1 if share < RESUME_BEYOND else 0
        patient = self._near_ticks * self._period < PATIENCE
        near = STOP_WITHIN if patient and not self.resting else RESUME_BEYOND
        # Once it has settled, only leaving the tolerance is a reason to move again.
        self.resting = share < (1.0 if self.settling.settled else near)
        return self.resting

    def note(self, share: float, sent: Ints) -> None:
        """After each tick: where the encoders see the arm, and the action that it was `sent`."""
        near = share < (1.0 if self.settling.settled else SETTLED_WITHIN)
        self.settling.note(in_place=near and self.resting and bool((sent == STAY).all()))
