"""What every way of moving is, and the one runner that times it and says what got in its way."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ..arrays import Floats, Ints
from ..errors import InputError
from ..targets.target import check_numbers
from ..tick import Tick

if TYPE_CHECKING:
    from ..loop import Loop

TIMEOUT = 15.0  # At full speed [s].
BLOCKED_MEMORY = 1.0  # The guard is blamed for a miss if it stepped in this recently [s].


class Motion(ABC):
    """Decides what a loop's arm does, a tick at a time, until it is `over`."""

    # See `Loop.tick` for the first two.
    touching = False
    straight = False
    pace = 1.0  # The last tick's share of full speed, which a default time-out allows for.

    def __init__(self, loop: "Loop") -> None:
        self.loop = loop

    @property
    def target(self) -> Floats | None:
        """The point [m] for the record, if it has one."""
        return None

    def prepare(self) -> None:  # noqa: B027
        """Called before each tick. Whatever takes long must first pause the loop."""

    @abstractmethod
    def decide(self, observed: Floats) -> tuple[Ints, float]:
        """Given the observed angles [rad], an action for each joint and a step [rad]."""

    def review(self, tick: Tick) -> None:  # noqa: B027
        """Called after each tick, with what the guard let through."""

    @property
    @abstractmethod
    def over(self) -> bool:
        """Whether there is no more that it can do."""

    def step(self) -> Tick:
        """Run one tick."""
        self.prepare()
        tick = self.loop.tick(
            self.decide, self.target, touching=self.touching, straight=self.straight
        )
        self.review(tick)
        return tick


def check_timeout(timeout: float | None) -> None:
    check_numbers(timeout=timeout)
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"The time-out is a number of seconds above 0, not {timeout:g}.")


class Attempt:
    """One try at `motion`, which may take `timeout` [s].

    With None it may take TIMEOUT, and as much longer as it is asked to move slower.
    """

    def __init__(self, motion: Motion, timeout: float | None = math.inf) -> None:
        self.motion = motion
        self.ticks = 0
        self._timeout = TIMEOUT if timeout is None else timeout
        self._stretches = timeout is None
        self._period = motion.loop.spec.period
        self._blocked: str | None = None
        self._blocked_tick = 0

    def step(self) -> Tick:
        tick = self.motion.step()
        self.ticks += 1
        if self._stretches:
            self._timeout += (1 - self.motion.pace) * self._period
        if tick.blocked:
            self._blocked = tick.blocked
            self._blocked_tick = self.ticks
        return tick

    def run(self) -> bool:
        """Tick until the motion is over, and return False if the time ran out first."""
        while True:
            self.step()
            if self.ended:
                return self.motion.over

    @property
    def ended(self) -> bool:
        # The first tick starts the interval, and the last one ends it.
        timed_out = (self.ticks - 1) * self._period >= self._timeout - 1e-9
        return self.motion.over or timed_out

    @property
    def obstacle(self) -> str | None:
        """What the guard has lately kept the arm from."""
        lately = (self.ticks - self._blocked_tick) * self._period <= BLOCKED_MEMORY
        return self._blocked if lately else None

    @property
    def blame(self) -> str:
        """Why the time ran out."""
        if self.obstacle:
            return f"blocked: {self.obstacle}"
        return f"not settled after {self._timeout:.3g} s"
