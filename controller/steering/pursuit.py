"""Staying on a target that moves, once a policy has caught up with it."""

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..geometry.avoidance import clear_turn
from ..geometry.goal import Goal
from ..loop import Loop
from ..tick import Tick
from .tracking import Tracker

NEAR = 0.05  # It takes over within this of the aim, in reaches.
BLOCKED_TIME = 0.5  # Stopped by the guard for this long, it gives the policy as long a turn [s].
DAMPING = 0.02  # In reaches.
MARGIN = 0.003  # Wanted around the arm beyond its clearance, in reaches.
LONGEST = 0.03  # The most that the tip makes up in a tick, in reaches.


class Pursuit:
    """A policy learns on targets that stand still, and climbs away from the table between them."""

    def __init__(self, loop: Loop, free: Flags) -> None:
        self._loop = loop
        self._free = free
        self._tracker: Tracker | None = None
        self._pose: Floats = loop.observed  # Where the setpoint is meant to leave the joints [rad].
        self._next = self._pose
        self._blocked_time = 0.0
        self._yielding_time = 0.0

    def leads(self, aim: Goal) -> bool:
        """Whether to steer in place of the policy. Ask before each tick."""
        loop = self._loop
        if self._blocked_time >= BLOCKED_TIME:
            self._blocked_time = 0.0
            self._yielding_time = BLOCKED_TIME
        self._yielding_time -= loop.spec.period
        distance = aim.distance(loop.chain, loop.observer.observed_frames)
        near = NEAR * loop.chain.reach * (2 if self._tracker else 1)
        if distance > near or self._yielding_time > 0:
            self._tracker = None
            return False
        return True

    def command(self, aim: Goal) -> tuple[Ints, float]:
        loop = self._loop
        chain = loop.chain
        if self._tracker is None:
            self._tracker = Tracker(loop)
            self._pose = loop.observed
        frames = chain.frames(self._pose)
        error = aim.error(chain, frames)
        error /= max(float(np.linalg.norm(error)) / (LONGEST * chain.reach), 1.0)
        turn = self._free * clear_turn(
            loop.shapes,
            loop.guard.limits,
            self._pose,
            aim.jacobian(chain, frames) * self._free,
            error,
            damping=DAMPING * chain.reach,
            margin=MARGIN * chain.reach,
        )
        turn /= max(np.abs(turn).max() / loop.spec.control.max_step, 1.0)
        self._next = self._pose + turn
        return self._tracker.command(self._pose, self._next)

    def review(self, tick: Tick) -> None:
        if self._tracker:
            share = self._tracker.review(tick)
            self._pose = self._pose + share * (self._next - self._pose)
            self._blocked_time = 0.0 if share else self._blocked_time + self._loop.spec.period
