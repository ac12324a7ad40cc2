"""Time as a dependency, so that one loop runs in real time and on a simulator's time."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since an arbitrary start. Never goes back."""

    def sleep_until(self, deadline: float) -> None:
        """Return once `now()` has reached `deadline`; at once if it already has."""


class RealClock:
    def now(self) -> float:
        return time.monotonic()

    def sleep_until(self, deadline: float) -> None:
        if (remaining := deadline - time.monotonic()) > 0:
            time.sleep(remaining)


class VirtualClock:
    """Moves only when slept on, so results do not depend on the machine's load."""

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep_until(self, deadline: float) -> None:
        self._now = max(self._now, deadline)
