"""Following a target that another thread moves, replaces or withdraws at any moment."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..geometry.workspace import in_workspace
from ..servos.model import Figures
from ..tick import Tick
from .motion import Attempt
from .outcome import Outcome
from .reach import Reach
from .reacher import Reacher, checked_point

EXTRA_LEAD = 0.025  # Beyond the servos' delay and lag, for their acceleration [s].
STILL_SPEED = 0.002  # A slower target is aimed at directly, so that the arm can settle [m/s].
MAX_LEAD = 0.1  # The aim is never further from the target than this share of the arm's reach.
LEAD_SHARES = np.linspace(1, 0, 9)[:, None]
WINDOW = 0.3  # The target's velocity is fitted over this long [s].
STALE_TIME = 0.5  # A target that has not been renewed for this long stands still [s].
JUMP_SPEED = 1.0  # A faster change is a new target, not motion [reaches a second].


class Sighting(NamedTuple):
    """A target as it was last given."""

    point: Floats  # [m]
    velocity: Floats  # [m/s]
    time: float  # When it was given, on the arm's clock [s].
    stale_after: float  # [s]
    retry: bool = True  # Whether to try again a place that the arm has given up on.


def _capped(offset: Floats, length: float) -> Floats:
    return offset / max(1.0, math.hypot(*offset) / length)


class Follower:
    """Steers to the newest target. One thread calls `run` or `step`; any may call the rest.

    The arm is aimed ahead of a moving target, by as much as the servos trail. Once targets
    stop coming the arm settles on the last one, or gives up after `timeout` [s] and holds.
    Repeating a target does not extend its time. `tell` gets each outcome, on the control thread.
    """

    def __init__(
        self,
        reacher: Reacher,
        timeout: float | None = None,
        tell: Callable[[Outcome], object] = lambda _: None,
    ) -> None:
        self.reacher, self.loop, self.timeout, self.tell = reacher, reacher.loop, timeout, tell
        self.outcome: Outcome | None = None  # Of the newest target, once it has settled or failed.
        figures = Figures.of(self.loop.spec)
        self._lead_time = float(np.mean(figures.delay + figures.lag)) + EXTRA_LEAD
        self._newest: Sighting | None = None
        self._pursued: Sighting | None = None
        self._reach: Reach | None = None
        self._attempt: Attempt | None = None
        self._timed: Floats | None = None  # The target for which the attempt began [m].
        self._finishing = False
        self._holds = 0
        self._trail: deque[tuple[float, Floats]] = deque(maxlen=64)
        self._lock = threading.Lock()

    @property
    def target(self) -> Floats | None:
        """The newest target [m], or None while the arm is told to hold."""
        return None if (sighting := self._newest) is None else sighting.point

    def retarget(self, target: Sequence[float] | Floats, *, retry: bool = True) -> None:
        """Make `target` [m] the goal from the next tick on.

        One that the arm cannot go to makes it hold, and raises InputError. Without `retry`, an
        arm that has just given up on the same place keeps holding.
        """
        now, holds = self.loop.arm.clock.now(), self._holds
        try:
            point = checked_point(self.loop, target)
        except InputError:
            self.hold()
            raise
        with self._lock:
            if holds == self._holds:  # A hold that came during the check is the newer word.
                self._newest = self._fit(now, point)._replace(retry=retry)

    def hold(self) -> None:
        """Freeze the setpoint from the next tick on, until there is a new target."""
        with self._lock:
            self._newest = None
            self._holds += 1
            self._trail.clear()

    def finish(self) -> None:
        """Say that no more targets will come, so that `run` returns once the last is settled."""
        self._finishing = True

    def _fit(self, now: float, point: Floats) -> Sighting:
        trail, period = self._trail, self.loop.spec.period
        if trail:
            gap, moved = now - trail[-1][0], math.dist(point, trail[-1][1])
            if gap > STALE_TIME or moved > JUMP_SPEED * self.loop.chain.reach * max(gap, period):
                trail.clear()
        trail.append((now, point))
        while len(trail) > 3 and now - trail[0][0] > WINDOW:
            trail.popleft()
        times = np.array([time for time, _ in trail])
        if len(trail) < 3 or (span := now - times[0]) < period / 2:
            return Sighting(point, np.zeros(3), now, 0.0)
        times -= times.mean()
        velocity = times @ np.array([place for _, place in trail]) / (times @ times)
        # A source that misses two of its usual turns has stopped, and so has its target.
        return Sighting(point, velocity, now, min(2 * span / (len(trail) - 1) + period, STALE_TIME))

    def _aim(self, sighting: Sighting) -> Floats | None:
        """Where to aim for a moving target [m]; None for one that stands still."""
        loop = self.loop
        age = loop.arm.clock.now() - sighting.time
        if (
            self._finishing
            or age >= sighting.stale_after
            or math.hypot(*sighting.velocity) < STILL_SPEED
        ):
            return None
        # As far along the target's course as stays in the workspace.
        lead = _capped(sighting.velocity * (self._lead_time + age), MAX_LEAD * loop.chain.reach)
        course = sighting.point + LEAD_SHARES * lead
        return course[in_workspace(loop.spec, course, loop.scene).argmax()]

    def step(self) -> Tick:
        """Run one tick: towards the newest target, or holding if there is none."""
        sighting, loop, reacher = self._newest, self.loop, self.reacher
        if sighting is not self._pursued:
            self._pursue(sighting)
        if sighting is None or (self.outcome and not self.outcome.reached):
            return loop.tick(lambda _: (loop.stay, 0.0))
        self._reach = reach = reacher.motion_to(sighting.point, self._aim(sighting))
        if not self._attempt or self._attempt.motion is not reach:
            self._attempt = Attempt(reach, self.timeout)
            if reach.no_way:
                reach.try_afresh()
        tick = self._attempt.step()
        if self.outcome is None and self._attempt.ended:
            self.outcome = reach.outcome(self._attempt)
            self.tell(self.outcome)
        return tick

    def _pursue(self, sighting: Sighting | None) -> None:
        self._pursued = sighting
        if sighting is not None and self._goes_on(sighting):
            return
        self._timed = None if sighting is None else sighting.point
        self._attempt = None
        self.outcome = None

    def _goes_on(self, sighting: Sighting) -> bool:
        """Whether `sighting` only repeats a target that the arm has not got to."""
        tolerance = self.reacher.tolerance
        if self._timed is None or math.dist(sighting.point, self._timed) >= tolerance:
            return False
        if self.outcome is None:
            # A target that trembles is never settled on, yet the arm is where it should be.
            return self._reach is None or self._reach.error >= tolerance
        return not (self.outcome.reached or sighting.retry)

    def run(self) -> Outcome | None:
        """Tick until `finish`; return how the last target ended, or None if it was withdrawn."""
        while True:
            finishing = self._finishing
            self.step()
            if finishing and (self._pursued is None or self.outcome):
                self.loop.pause()
                return self.outcome
