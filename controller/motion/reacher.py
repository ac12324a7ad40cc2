"""Reaching with a policy: when to move, when to stay, and when a target counts as reached."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arm import STAY
from ..arrays import Floats, Ints
from ..description.spec import ArmSpec
from ..description.units import margin_slip
from ..errors import InputError
from ..geometry.workspace import check_targets
from ..loop import Loop
from ..policy import OnnxPolicy, Policy
from ..tick import Tick
from .landing import Landing
from .travel import Travel, unfolding

SETTLE_TIME = 0.5  # Within the tolerance, with no joint commanded to move [s].
TIMEOUT = 15.0  # [s]
# As shares of the tolerance. The gap between them keeps an arm that has arrived still, and the
# margin above them covers what the encoders cannot resolve.
STOP_WITHIN, RESUME_BEYOND, SETTLED_WITHIN = 0.4, 0.65, 0.8
PATIENCE = 1.0  # After this long inside RESUME_BEYOND, getting no nearer is good enough [s].
BLOCKED_MEMORY = 1.0  # The guard is blamed for a miss if it stepped in this recently [s].


@dataclass(frozen=True)
class Outcome:
    target: tuple[float, float, float]  # [m]
    reached: bool
    error: float  # Between tip and target, as the encoders see it [m].
    ticks: int  # Until the arm came to stay, or until the time-out.
    reason: str | None = None  # Why it was not reached.


def check_tolerance(spec: ArmSpec, tolerance: float | None) -> float:
    """The tolerance to use [m], or InputError."""
    if tolerance is None:
        return spec.control.tolerance
    if not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance is in metres and above 0, not {tolerance:g}.")
    if slip := margin_slip(spec, "tolerance", tolerance):
        raise InputError(f"The {slip}")
    return tolerance


def checked_point(spec: ArmSpec, target: Sequence[float] | Floats) -> Floats:
    """A copy of `target` [m], shape (3,), or InputError if the arm cannot go there."""
    try:
        point = np.array(target, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("A target is three numbers: x, y and z in metres.") from error
    check_targets(spec, point[None])
    return point


class Reacher:
    """Steers a loop's arm to targets with `policy`."""

    def __init__(self, loop: Loop, policy: Policy, tolerance: float | None = None) -> None:
        self._free = np.ones(loop.chain.count, dtype=bool)
        if isinstance(policy, OnnxPolicy):
            policy.require_fit(loop.spec)
            self._free = self._free if policy.free is None else policy.free
        self.loop = loop
        self.policy = policy
        self.tolerance = check_tolerance(loop.spec, tolerance)
        self.error = math.inf  # As of the last tick [m].
        self.settle_ticks = math.ceil(SETTLE_TIME / loop.spec.period - 1e-9)
        self._home = loop.spec.column("home")
        self._holds_joints = not self._free.all()
        self._unfolding: Travel | None = None
        self._landing: Landing | None = None
        self._blocked = False  # The guard changed the last move.
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._may_be_folded = True
        self._landing = None
        self._resting = False
        self._near_ticks = 0
        self._still_ticks = 0

    @property
    def settled(self) -> bool:
        # The first still tick starts the interval, and the last one ends it.
        return self._still_ticks > self.settle_ticks

    def step(self, target: Floats, aim: Floats | None = None) -> Tick:
        """Run one tick towards a checked `target` [m].

        For a target that moves, give the point to `aim` at [m].
        """
        self._plan_unfolding()
        self._plan_landing(target if aim is None else None)
        goal = target if aim is None else aim
        tick = self.loop.tick(lambda observed: self._decide(observed, goal), target)
        self._blocked = tick.blocked is not None
        self.error = math.dist(self.loop.tip, target)
        near = self.error < (1.0 if self.settled else SETTLED_WITHIN) * self.tolerance
        still = near and self._resting and (tick.sent == STAY).all()
        self._still_ticks = self._still_ticks + 1 if still else 0
        return tick

    def _plan_unfolding(self) -> None:
        loop = self.loop
        if self._may_be_folded and loop.folded:
            self._unfolding = unfolding(loop)
        self._may_be_folded = False
        travel = self._unfolding
        if travel and (travel.in_the_open or travel.arrived or not travel.plan()):
            self._unfolding = None

    def _plan_landing(self, target: Floats | None) -> None:
        # An arm that needs no lag compensation is as ideal as those that policies learn on.
        if target is None or not self.loop.spec.control.compensate:
            self._landing = None
        elif not self._landing or math.dist(target, self._landing.target) > self.tolerance:
            self._landing = Landing(self.loop, np.array(target), self.tolerance, self._free)

    def _decide(self, observed: Floats, goal: Floats) -> tuple[Ints, float]:
        loop = self.loop
        if self._unfolding:
            return self._unfolding.command()
        if self._holds_joints and not self._resting:
            # A policy trained on some joints expects the others at home.
            astray = (self._home - observed) * ~self._free
            astray *= np.abs(astray) > 2 * loop.spec.control.min_step
            if astray.any():
                return loop.towards(loop.reading.setpoint + astray, loop.spec.control.max_step)
        if self._rests(math.dist(loop.observed_tip, goal) / self.tolerance):
            return loop.stay, 0.0
        if landing := self._landing:
            goal = landing.aim(goal)
            if landing.lingers(blocked=self._blocked):
                return landing.command(goal)
        return self.policy(np.concatenate([observed, goal]))

    def _rests(self, share: float) -> bool:
        """Whether to stay put, this `share` of the tolerance from the goal."""
        self._near_ticks = self._near_ticks + 1 if share < RESUME_BEYOND else 0
        patient = self._near_ticks * self.loop.spec.period < PATIENCE
        near = STOP_WITHIN if patient and not self._resting else RESUME_BEYOND
        # Once it has settled, only leaving the tolerance is a reason to move again.
        self._resting = share < (1.0 if self.settled else near)
        return self._resting

    def reach(self, target: Sequence[float] | Floats, timeout: float = TIMEOUT) -> Outcome:
        """Go to `target` [m] and settle there, or give up after `timeout` [s], holding.

        A target that the arm cannot go to raises InputError before anything moves.
        """
        outcome = self.reach_checked(checked_point(self.loop.spec, target), timeout)
        self.loop.pause()
        return outcome

    def reach_checked(self, target: Floats, timeout: float = TIMEOUT) -> Outcome:
        """`reach`, for a target that `check_targets` has passed, and with no pause after it."""
        if not 0 < timeout < math.inf:
            raise InputError(f"The time-out is a number of seconds above 0, not {timeout:g}.")
        period, (x, y, z) = self.loop.spec.period, target.tolist()
        limit = math.ceil(timeout / period - 1e-9)
        self._start_afresh()
        reason = f"not settled after {timeout:g} s"
        for count in range(1, limit + 2):
            tick = self.step(target)
            if self.settled:
                return Outcome((x, y, z), True, self.error, count - self._still_ticks)
            if tick.blocked and (limit - count) * period < BLOCKED_MEMORY:
                reason = f"blocked: {tick.blocked}"
        return Outcome((x, y, z), False, self.error, limit, reason)
