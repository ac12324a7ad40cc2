"""Reaching a goal with a policy, by way of a planned route where the policy cannot."""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..geometry.goal import Goal
from ..loop import Loop
from ..planning.aiming import Aimer
from ..policy import Policy, steer
from ..steering.landing import Landing
from ..steering.pursuit import Pursuit
from ..steering.stepping import slowed
from ..targets.target import as_point
from ..tick import Tick
from .detour import MAX_DETOURS, Headway, plan_detour
from .joint_move import step_along
from .motion import Attempt, Motion
from .outcome import Outcome
from .settling import Arrival
from .travel import Travel, unfolding


class Reach(Motion):
    """Unfolds the arm if need be, then has `policy` turn the `free` joints (N,) to `goal`.

    The tip moves at no more than `speed` [m/s]. With `detours`, a policy that is stuck is helped.
    """

    def __init__(
        self,
        loop: Loop,
        policy: Policy,
        free: Flags,
        goal: Goal,
        speed: float | None = None,
        *,
        detours: bool = True,
    ) -> None:
        super().__init__(loop)
        self.goal = goal
        self.error = math.inf  # As the encoders saw it on the last tick [m].
        self.arrival = Arrival(loop.spec.period)
        self.detours = 0  # Routes that were planned because the policy was stuck.
        self.no_way = False  # It is stuck, and has found no route.
        self._policy = policy
        self._free = free
        self._holds_joints = not free.all()
        self._may_detour = detours and not self._holds_joints
        self._speed = speed
        self._may_be_folded = True
        self._unfolding: Travel | None = None
        self._detour: Travel | None = None
        self._landing: Landing | None = None
        self._pursuit: Pursuit | None = None
        self._headway = Headway(loop)
        self._planned_for = goal
        self._blocked = False  # The guard changed the last move.
        self.retarget(goal)

    def retarget(self, goal: Goal, aim: Floats | None = None) -> None:
        """Go on to another `goal`. For one that moves, give the point to `aim` at [m]."""
        self.goal = goal
        self._aim = goal if aim is None else replace(goal, point=aim)
        if not self._planned_for.is_like(goal):
            self._planned_for = goal
            self.try_afresh()
        self._pursuit = None if aim is None else self._pursuit or Pursuit(self.loop, self._free)
        if aim is not None:
            self._landing = None
        elif not (self._landing and self._landing.goal.is_like(goal)):
            self._landing = Landing(self.loop, goal, self._free)

    def try_afresh(self) -> None:
        """Forget any route, and any failure to find one."""
        self.detours = 0
        self.no_way = False
        self._detour = None
        self._headway.restart()

    @property
    def target(self) -> Floats:
        return self.goal.point

    @property
    def over(self) -> bool:
        return self.arrival.settling.settled or self.no_way

    def prepare(self) -> None:
        if self._may_be_folded and self.loop.folded:
            self._unfolding = unfolding(self.loop, self._stride())
        self._may_be_folded = False
        if travel := self._unfolding:
            if not travel.in_the_open:
                travel.prepare()
            if travel.in_the_open or travel.over:
                self._unfolding = None
        elif travel := self._detour:
            travel.prepare()
            if travel.over:
                self._detour = None
        elif self._may_detour and self._headway.stuck and not self.no_way:
            self._plan_detour()
        self.straight = bool(
            self._pursuit and not self._unfolding and self._pursuit.leads(self._aim)
        )

    def _stride(self) -> float:
        """For a route [rad]: the largest step that a slow move could often take whole."""
        spec = self.loop.spec
        if self._speed is None:
            return spec.control.max_step
        return min(4 * self._speed * spec.period / self.loop.chain.reach, spec.control.max_step)

    def _plan_detour(self) -> None:
        loop, goal = self.loop, self.goal
        self._headway.restart()
        if self.detours < MAX_DETOURS:
            aimer = Aimer(loop.shapes, loop.guard.limits, goal.tolerance, goal.angle_tolerance)
            self._detour = plan_detour(loop, aimer, goal, self._stride())
        self.no_way = self._detour is None
        if self._detour:
            self.detours += 1
            self._planned_for = goal.way_round_of(
                loop.chain, loop.chain.frames(self._detour.angles)
            )
            self.retarget(self._planned_for)

    def decide(self, observed: Floats) -> tuple[Ints, float]:
        action, whole = self._choose(observed)
        size = whole
        if self._speed is not None:
            loop = self.loop
            jacobian = loop.chain.jacobian(loop.observer.observed_frames)
            size = slowed(action, whole, jacobian, self._speed * loop.spec.period)
        self.pace = size / whole if whole else 1.0
        if self._unfolding or self._detour:
            self.pace = 0.0  # A route may be long, and gives up by itself.
        return action, size

    def _choose(self, observed: Floats) -> tuple[Ints, float]:
        loop = self.loop
        if travel := self._unfolding or self._detour:
            return travel.decide(observed)
        if self._holds_joints and not self.arrival.resting and (homing := self._homing(observed)):
            return homing
        aim = self._aim
        if self._pursuit and self.straight:
            self.arrival.resting = False
            return self._pursuit.command(aim)
        if self.no_way or self.arrival.rests(aim.share(loop.chain, loop.observer.observed_frames)):
            return loop.stay, 0.0
        if landing := self._landing:
            aim = landing.aim(aim)
            if landing.lingers(blocked=self._blocked):
                return landing.command(aim)
        return steer(self._policy, observed, aim, loop.scene)

    def _homing(self, observed: Floats) -> tuple[Ints, float] | None:
        """A policy trained on some joints expects the others at home."""
        spec = self.loop.spec
        astray = (spec.column("home") - observed) * ~self._free
        astray *= np.abs(astray) > 2 * spec.control.min_step
        if not astray.any():
            return None
        return step_along(astray, spec.control.max_step, spec.control.min_step)

    def review(self, tick: Tick) -> None:
        loop = self.loop
        self._blocked = tick.blocked is not None
        error = self.goal.error(loop.chain, loop.observer.frames).tolist()
        self.error = math.hypot(*error[:3])
        self.arrival.note(self.goal.share_of(loop.chain, error), tick.sent)
        if self._pursuit and self.straight:
            self._pursuit.review(tick)
        if self.arrival.resting or self._unfolding or self._detour or self._pursuit:
            self._headway.restart()
        else:
            self._headway.note(math.hypot(*error), self.pace * loop.spec.period)

    def outcome(self, attempt: Attempt) -> Outcome:
        """How an `attempt` at this motion ended."""
        goal, settling = self.goal, self.arrival.settling
        angle = goal.angle(self.loop.chain, self.loop.observer.frames) if goal.oriented else None
        ticks = max(attempt.ticks - (settling.ticks if settling.settled else 1), 0)
        reason = None if settling.settled else attempt.blame
        if self.no_way and not settling.settled:
            reason = "blocked: no way through" + self._hindrance(attempt)
        point = as_point(goal.point)
        return Outcome(
            point, settling.settled, self.error, ticks, reason, "reach", angle, self.detours
        )

    def _hindrance(self, attempt: Attempt) -> str:
        loop = self.loop
        if not loop.scene.boxes:
            return f"; {attempt.obstacle}" if attempt.obstacle else ""
        gaps = loop.shapes.gaps_to(loop.observer.frames, loop.scene.corners)
        return f"; the nearest box is {loop.scene.boxes[gaps.argmin()].name}"
