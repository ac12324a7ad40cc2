"""Reaching a goal with a policy: when to move, when to stay, and when it counts as reached."""

import math
from dataclasses import replace

import numpy as np

from ..arm import STAY
from ..arrays import Flags, Floats, Ints
from ..geometry.goal import Goal
from ..loop import Loop
from ..policy import Policy
from ..tick import Tick
from .joint_move import step_along
from .landing import Landing
from .motion import Motion
from .settling import Settling
from .travel import Travel, unfolding

# As shares of the tolerance. The gap between the first two keeps an arm that has arrived still, and
# the margin above them covers what the encoders cannot resolve.
STOP_WITHIN = 0.4
RESUME_BEYOND = 0.65
SETTLED_WITHIN = 0.8
PATIENCE = 1.0  # After this long inside RESUME_BEYOND, getting no nearer is good enough [s].


class Reach(Motion):
    """Unfolds the arm if need be, then has `policy` turn the `free` joints (N,) to `goal`."""

    def __init__(self, loop: Loop, policy: Policy, free: Flags, goal: Goal) -> None:
        super().__init__(loop)
        self._policy = policy
        self.error = math.inf  # As the encoders saw it on the last tick [m].
        self.settling = Settling(loop.spec.period)
        self._free = free
        self._holds_joints = not free.all()
        self._may_be_folded = True
        self._unfolding: Travel | None = None
        self._landing: Landing | None = None
        self._blocked = False  # The guard changed the last move.
        self._resting = False
        self._near_ticks = 0
        self.retarget(goal)

    def retarget(self, goal: Goal, aim: Floats | None = None) -> None:
        """Go on to another `goal`. For one that moves, give the point to `aim` at [m]."""
        self.goal = goal
        self._aim = goal if aim is None else replace(goal, point=aim)
        # An arm that needs no lag compensation is as ideal as those that policies learn on.
        if aim is not None or not self.loop.spec.control.compensate:
            self._landing = None
        elif not (self._landing and self._landing.goal.is_like(goal)):
            self._landing = Landing(self.loop, goal, self._free)

    @property
    def target(self) -> Floats:
        return self.goal.point

    @property
    def over(self) -> bool:
        return self.settling.settled

    def prepare(self) -> None:
        if self._may_be_folded and self.loop.folded:
            self._unfolding = unfolding(self.loop)
        self._may_be_folded = False
        if travel := self._unfolding:
            if not travel.in_the_open:
                travel.prepare()
            if travel.in_the_open or travel.over:
                self._unfolding = None

    def decide(self, observed: Floats) -> tuple[Ints, float]:
        loop = self.loop
        if self._unfolding:
            return self._unfolding.decide(observed)
        if self._holds_joints and not self._resting and (homing := self._homing(observed)):
            return homing
        aim = self._aim
        if self._rests(aim.distance(loop.chain, loop.observer.observed_frames) / aim.tolerance):
            return loop.stay, 0.0
        if landing := self._landing:
            aim = landing.aim(aim)
            if landing.lingers(blocked=self._blocked):
                return landing.command(aim)
        return self._policy(np.concatenate([observed, aim.point]))

    def _homing(self, observed: Floats) -> tuple[Ints, float] | None:
        """A policy trained on some joints expects the others at home."""
        spec = self.loop.spec
        astray = (spec.column("home") - observed) * ~self._free
        astray *= np.abs(astray) > 2 * spec.control.min_step
        if not astray.any():
            return None
        return step_along(astray, spec.control.max_step, spec.control.min_step)

    def _rests(self, share: float) -> bool:
        """Whether to stay put, this `share` of the tolerance from the goal."""
        self._near_ticks = self._near_ticks + 1 if share < RESUME_BEYOND else 0
        patient = self._near_ticks * self.loop.spec.period < PATIENCE
        near = STOP_WITHIN if patient and not self._resting else RESUME_BEYOND
        # Once it has settled, only leaving the tolerance is a reason to move again.
        self._resting = share < (1.0 if self.over else near)
        return self._resting

    def review(self, tick: Tick) -> None:
        self._blocked = tick.blocked is not None
        self.error = self.goal.distance(self.loop.chain, self.loop.observer.frames)
        near = self.error < (1.0 if self.over else SETTLED_WITHIN) * self.goal.tolerance
        self.settling.note(in_place=near and self._resting and bool((tick.sent == STAY).all()))
