"""Following a planned path. The arm slows or stops on it, and never cuts across."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..geometry.goal import Goal
from ..loop import Loop
from ..planning.path import Path
from ..steering.tracking import Tracker
from ..targets.target import Target
from ..tick import Tick
from .motion import Attempt, Motion
from .outcome import NO_START, Outcome
from .settling import Arrival

# Distances from the path, as shares of the tolerance.
SLOW_BEYOND = 0.5
HALT_BEYOND = 0.9
STUCK_TIME = 2.0  # With no progress, after which it gives up [s].
STUCK_PACE = 0.02  # Of the planned speed.
LOOK_AHEAD = 1.0  # The tip is sought on this much of the path past where it last was [s].


class Trace(Motion):
    """Takes the arm along the `path` of `lines`, and settles on `end`."""

    straight = True

    def __init__(self, loop: Loop, path: Path, lines: Sequence[Target], end: Goal) -> None:
        super().__init__(loop)
        self.path = path
        self.goal = end
        self.arrival = Arrival(loop.spec.period)
        self.strays = np.zeros(len(path.ends))  # The tip's furthest from each line so far [m].
        self._tracker = Tracker(loop)
        self._time = 0.0  # How far along the path the setpoint is [s].
        self._advance = 0.0  # What this tick adds to that, if the guard lets it [s].
        self._sample = 0  # The last that the tip has passed.
        self._stray = 0.0  # [m]
        self._stuck_ticks = 0
        self._lines = lines
        self._told = 0  # Lines whose outcome has been given,
        self._told_ticks = 0  # and the ticks that they took.

    @property
    def target(self) -> Floats:
        return self.path.points[self.path.ends[min(self.passed, len(self.strays) - 1)]]

    @property
    def passed(self) -> int:
        """How many waypoints are behind the tip. The last one counts once it has settled."""
        if self.arrival.settling.settled:
            return len(self.strays)
        return int(self.path.rows[self._sample + 1])

    @property
    def over(self) -> bool:
        return self.arrival.settling.settled or self.gave_up

    @property
    def gave_up(self) -> bool:
        return self._stuck_ticks * self.loop.spec.period >= STUCK_TIME

    @property
    def _at_end(self) -> bool:
        return bool(self._time >= self.path.times[-1])

    def decide(self, observed: Floats) -> tuple[Ints, float]:
        loop = self.loop
        share = self._stray / self.goal.tolerance
        pace = min(max((HALT_BEYOND - share) / (HALT_BEYOND - SLOW_BEYOND), 0.0), 1.0)
        self._advance = pace * loop.spec.period
        if self._at_end and self.arrival.rests(
            self.goal.share(loop.chain, loop.observer.observed_frames)
        ):
            return loop.stay, 0.0
        here = self.path.pose_at(self._time)
        return self._tracker.command(here, self.path.pose_at(self._time + self._advance))

    def review(self, tick: Tick) -> None:
        period = self.loop.spec.period
        advance = self._advance * self._tracker.review(tick)
        self._locate()
        if self._at_end:
            self.pace = 1.0
            share = self.goal.share(self.loop.chain, self.loop.observer.frames)
            self.arrival.note(share, tick.sent)
            return
        self.pace = 0.0  # While it gets on at all, no time-out runs.
        self._time += advance
        self._stuck_ticks = self._stuck_ticks + 1 if advance < STUCK_PACE * period else 0

    def _locate(self) -> None:
        """Find the tip on the path, between where it last was and where the setpoint is."""
        path = self.path
        until = min(self._time, path.times[self._sample] + LOOK_AHEAD)
        last = max(int(np.searchsorted(path.times, until, "right")), self._sample + 1)
        points = path.points[self._sample : last + 1]
        steps = np.diff(points, axis=0)
        offsets = self.loop.tip - points[:-1]
        shares = (np.vecdot(offsets, steps) / (np.vecdot(steps, steps) + 1e-18)).clip(0, 1)
        distances = np.linalg.norm(offsets - shares[:, None] * steps, axis=1)
        # Of places as near, the latest: a path may double back on itself.
        nearest = int(np.flatnonzero(distances <= distances.min() + 1e-4)[-1])
        self._sample += nearest
        self._stray = float(distances[nearest])
        row = path.rows[self._sample + 1]
        self.strays[row] = max(self.strays[row], self._stray)

    def outcomes(self, attempt: Attempt) -> Iterator[Outcome]:
        """Of the lines that have ended since this was last asked."""
        while self._told < self.passed:
            yield self._outcome(attempt)
            self._told += 1
            self._told_ticks = attempt.ticks
        if attempt.ended and self._told < len(self._lines):
            tip = self.loop.tip
            first, *rest = self._lines[self._told :]
            self._told = len(self._lines)
            reason = attempt.blame
            if not (attempt.obstacle or self._at_end):
                stopped = f"stopped {self._stray * 1000:.1f} mm off the line"
                reason = stopped if self.gave_up else "timed out on the way"
            yield replace(
                Outcome.untried(first, tip, reason), ticks=attempt.ticks - self._told_ticks
            )
            yield from (Outcome.untried(line, tip, NO_START) for line in rest)

    def _outcome(self, attempt: Attempt) -> Outcome:
        loop = self.loop
        line = self._lines[self._told]
        stray = float(self.strays[self._told])
        ticks = attempt.ticks - self._told_ticks
        angle = None
        if self._told == len(self._lines) - 1:
            ticks = max(ticks - self.arrival.settling.ticks, 0)
            angle = self.goal.angle(loop.chain, loop.observer.frames) if line.oriented else None
        reason = "strayed from the line" if stray > self.goal.tolerance else None
        return Outcome(line.point, reason is None, stray, ticks, reason, "line", angle)
