"""Bringing the tip to rest on a target, with servos that lag, stick and have play.

A policy learns on ideal servos, where two habits cost nothing. It skims the table on its way to a
low target, and there the guard lets real servos only crawl. And it lands by turning joints to and
fro, which flings a real link through its gears' play, past the target.
"""

import math
from dataclasses import replace

import numpy as np

from ..arm import STAY
from ..arrays import Flags, Floats, Ints
from ..geometry.goal import Goal
from ..geometry.inverse import least_motion
from ..loop import Loop

GLIDE_SLOPE = 1.5  # The aim's height over a low target, per metre left to go sideways.
GLIDE_HEIGHT = 0.12  # The highest that it gets above the table, in reaches.
NEAR = 0.07  # In reaches.
LINGER_TIME = 0.3  # The policy has this long near the target [s].
# An arm that needs no lag compensation is as ideal as those that policies learn on, and only a
# rare landing needs help.
IDEAL_LINGER_TIME = 1.0
# Of the way that is left, in one tick. The share halves each time that the tip overshoots.
FIRST_SHARE = 0.25
LEAST_SHARE = 0.03
BLOCKED_TIME = 0.5  # Held back by the guard and no nearer for this long, the policy has a turn [s].
DAMPING = 0.02  # In reaches.


class Landing:
    """For one `goal` that stands still. Only the `free` joints move."""

    def __init__(self, loop: Loop, goal: Goal, free: Flags) -> None:
        self._loop = loop
        self.goal = goal
        self._free = free
        ideal = not loop.spec.control.compensate
        self._headroom = 0.0 if ideal else _headroom(loop, goal.point)
        self._linger_time = IDEAL_LINGER_TIME if ideal else LINGER_TIME
        self._restart()

    def _restart(self) -> None:
        self._near_time = 0.0
        self._blocked_time = 0.0
        self._nearest = math.inf
        self._share = FIRST_SHARE
        self._heading: Floats | None = None  # The error at the last step [m].
        self._owed = np.zeros(len(self._free))  # Turns too small for a step so far [rad].

    def aim(self, goal: Goal) -> Goal:
        """Where to head: for a low `goal`, a point above it until the tip is over it."""
        if not self._headroom:
            return goal
        sideways = math.dist(goal.point[:2], self._loop.observed_tip[:2]) - goal.tolerance / 2
        height = min(GLIDE_SLOPE * max(sideways, 0), self._headroom)
        return replace(goal, point=goal.point + np.array([0.0, 0.0, height]))

    def lingers(self, *, blocked: bool) -> bool:
        """Whether to take over from the policy. Ask each tick; `blocked` is of the last move."""
        loop = self._loop
        distance = math.hypot(*self.goal.error(loop.chain, loop.observer.observed_frames).tolist())
        if distance > NEAR * loop.chain.reach or self._blocked_time >= BLOCKED_TIME:
            self._restart()
            return False
        self._near_time += loop.spec.period
        if self._near_time <= self._linger_time:
            return False
        if distance < self._nearest:
            self._nearest = distance
            self._blocked_time = 0.0
        elif blocked:
            self._blocked_time += loop.spec.period
        return True

    def command(self, aim: Goal) -> tuple[Ints, float]:
        """A step along the least motion that takes the tip to `aim`."""
        frames = self._loop.observer.observed_frames
        error = aim.error(self._loop.chain, frames)
        if self._heading is not None and error @ self._heading < 0:
            self._share = max(self._share / 2, LEAST_SHARE)
        self._heading = error
        turn = self._share * self._least_motion(aim.jacobian(self._loop.chain, frames), error)
        size = max(float(np.abs(turn).max()), self._loop.spec.control.min_step)
        # One step serves all joints, so those with less to go move on only some ticks.
        owed = self._owed + turn
        move = np.rint(owed / size).clip(-1, 1).astype(int)
        self._owed = owed - move * size
        return STAY + move, size

    def _least_motion(self, jacobian: Floats, error: Floats) -> Floats:
        loop = self._loop
        jacobian = jacobian * self._free
        damping = DAMPING * loop.chain.reach
        turn = least_motion(jacobian, error, damping)
        limits = loop.guard.limits
        ends = loop.reading.setpoint + turn
        stopped = np.where(turn > 0, ends > limits.upper, ends < limits.lower)
        return least_motion(jacobian * ~stopped, error, damping) if stopped.any() else turn


def _headroom(loop: Loop, target: Floats) -> float:
    """How far above `target` the tip may be aimed [m]. Under a box it has to come in flat."""
    height = GLIDE_HEIGHT * loop.chain.reach
    for box in loop.scene.boxes:
        nearest = np.clip(target[:2], box.lower[:2], box.upper[:2])
        if box.lower[2] > target[2] and math.dist(nearest, target[:2]) < height:
            return 0.0
    return max(loop.scene.table_height + height - float(target[2]), 0.0)
