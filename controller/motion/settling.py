"""The one rule for when an arm has settled."""

import math

SETTLE_TIME = 0.5  # [s]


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
