"""Reaching targets from Python: checks, time-outs and outcomes around the motion `Reach`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec
from ..description.units import margin_slip
from ..errors import InputError
from ..geometry.goal import Goal
from ..geometry.kinematics import Chain
from ..geometry.workspace import check_targets
from ..loop import Loop
from ..policy import OnnxPolicy, Policy
from ..tick import Tick
from .motion import Attempt, check_timeout
from .reach import Reach

TIMEOUT = 15.0  # [s]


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
    if slip := margin_slip(Chain(spec).reach, "tolerance", tolerance):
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


def outcome_of(reach: Reach, attempt: Attempt) -> Outcome:
    """How an `attempt` at `reach` ended."""
    x, y, z = reach.goal.point.tolist()
    if reach.over:
        return Outcome((x, y, z), True, reach.error, max(attempt.ticks - reach.settling.ticks, 0))
    return Outcome((x, y, z), False, reach.error, attempt.ticks - 1, attempt.blame)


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
        self._reach: Reach | None = None

    def reach(self, target: Sequence[float] | Floats, timeout: float = TIMEOUT) -> Outcome:
        """Go to `target` [m] and settle there, or give up after `timeout` [s], holding.

        A target that the arm cannot go to raises InputError before anything moves.
        """
        outcome = self.reach_checked(checked_point(self.loop.spec, target), timeout)
        self.loop.pause()
        return outcome

    def reach_checked(self, target: Floats, timeout: float = TIMEOUT) -> Outcome:
        """`reach`, for a target that `check_targets` has passed, and with no pause after it."""
        check_timeout(timeout)
        self._reach = None
        reach = self.motion_to(target)
        attempt = Attempt(reach, timeout)
        attempt.run()
        return outcome_of(reach, attempt)

    def motion_to(self, target: Floats, aim: Floats | None = None) -> Reach:
        """The present motion, turned to a checked `target` [m]. See `Reach.retarget` for `aim`."""
        goal = Goal(np.array(target), self.tolerance)
        self._reach = self._reach or Reach(self.loop, self.policy, self._free, goal)
        self._reach.retarget(goal, aim)
        return self._reach

    def step(self, target: Floats) -> Tick:
        """Run one tick towards a checked `target` [m]."""
        return self.motion_to(target).step()
