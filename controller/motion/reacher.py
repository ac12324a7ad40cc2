"""Moving an arm from Python: checks, time-outs and outcomes around the motions."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec, KeepOut
from ..description.units import margin_slip
from ..errors import InputError
from ..geometry.goal import Goal
from ..geometry.kinematics import Chain
from ..geometry.pose import Pose
from ..geometry.scene import Scene
from ..geometry.workspace import check_targets
from ..loop import Loop
from ..planning.aiming import Aimer
from ..planning.path import BlockedPath, Path, plan_path
from ..policy import OnnxPolicy, Policy, require_poses
from ..targets.target import Target, as_point, as_target
from ..tick import Tick
from .motion import Attempt, check_timeout
from .outcome import Outcome
from .reach import Reach
from .trace import Trace

Vector = Sequence[float] | Floats


def check_tolerance(spec: ArmSpec, tolerance: float | None) -> float:
    """The tolerance to use [m], or InputError."""
    if tolerance is None:
        return spec.control.tolerance
    if not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance is in metres and above 0, not {tolerance:g}.")
    if slip := margin_slip(Chain(spec).reach, "tolerance", tolerance):
        raise InputError(f"The {slip}")
    return tolerance


def checked_point(loop: Loop, target: Vector) -> Floats:
    """A copy of `target` [m], shape (3,), or InputError if the arm cannot go there."""
    point = np.array(as_point(target))
    check_targets(loop.spec, point[None], scene=loop.scene)
    return point


class Reacher:
    """Steers a loop's arm with `policy`. Whatever raises InputError has moved nothing.

    With `detours`, a route is planned whenever the policy is stuck.
    """

    def __init__(
        self, loop: Loop, policy: Policy, tolerance: float | None = None, *, detours: bool = True
    ) -> None:
        self._detours = detours
        self._free = np.ones(loop.chain.count, dtype=bool)
        if isinstance(policy, OnnxPolicy):
            policy.require_fit(loop.spec)
            self._free = self._free if policy.free is None else policy.free
        self.loop = loop
        self.policy = policy
        self.tolerance = check_tolerance(loop.spec, tolerance)
        self._reach: Reach | None = None
        self._last_point: Floats | None = None  # Of the last target that was reached [m].

    @property
    def angles(self) -> Floats:
        """The joints' angles, as the encoders see them [rad]."""
        return self.loop.angles

    @property
    def pose(self) -> Pose:
        """Where the encoders put the tip, and how the tool is turned."""
        return Pose.at(self.loop.chain, self.angles)

    @property
    def boxes(self) -> tuple[KeepOut, ...]:
        """Those of the arm file, then those that were added."""
        return self.loop.scene.boxes

    def add_box(self, name: str, lower: Vector, upper: Vector) -> None:
        """Keep out of the box between two corners [m]. It replaces one added under that `name`."""
        corners = as_point(lower, "A corner"), as_point(upper, "A corner")
        loop = self.loop
        scene = loop.scene.with_box(loop.spec, name, *corners)
        if loop.shapes.gaps_to(loop.chain.frames(self.angles), scene.corners[-1]) < 0:
            raise InputError(
                f"Box {name} overlaps the arm where it is now, and was not added. Move the arm "
                "clear first, or make the box smaller."
            )
        self._set_scene(scene)

    def remove_box(self, name: str) -> None:
        """Forget a box that `add_box` added."""
        self._set_scene(self.loop.scene.without_box(self.loop.spec, name))

    def _set_scene(self, scene: Scene) -> None:
        self.loop.set_scene(scene)
        self._reach = None

    def resume(self) -> None:
        """Carry on after a SafetyStop whose cause has passed. See `Loop.resume`."""
        self.loop.resume()
        self._reach = None

    def reach(
        self,
        target: Vector,
        timeout: float | None = None,
        *,
        tilt_deg: float | None = None,
        turn_deg: float | None = None,
        direction: Vector | None = None,
        speed: float | None = None,
    ) -> Outcome:
        """Go to `target` [m] and settle there, or give up after `timeout` [s], holding.

        `tilt_deg`, or a vector as `direction`, says where the tool points, and `turn_deg` how its
        jaws lie. The tip moves at no more than `speed` [m/s].
        """
        point = checked_point(self.loop, target)
        row = as_target(point, "reach", tilt_deg, turn_deg, direction, speed)
        outcome = self.reach_checked(row, timeout)
        self.loop.pause()
        return outcome

    def trace(
        self,
        points: Iterable[Vector],
        timeout: float | None = None,
        *,
        tilt_deg: float | None = None,
        turn_deg: float | None = None,
        direction: Vector | None = None,
        speed: float | None = None,
    ) -> list[Outcome]:
        """Go straight from here through each of `points` [m] without stopping, at `speed` [m/s].

        The tool keeps its orientation, or turns along the first line to the one that is given.
        """
        listed = list(points) if isinstance(points, Iterable) else []
        if not listed or np.isscalar(listed[0]):
            raise InputError("A path is a list of at least one point, as in [(0.2, 0, 0.1)].")
        lines = [as_target(at, "line", tilt_deg, turn_deg, direction, speed) for at in listed]

        def place(row: int) -> str:
            return f"Point {row + 1}"

        check_timeout(timeout)
        loop = self.loop
        if loop.folded:
            raise InputError("The arm lies folded. Reach for the start of the path first.")
        check_targets(loop.spec, np.array([line.point for line in lines]), place, loop.scene)
        try:
            path = self.plan(lines)
        except BlockedPath as blocked:
            self.aimer().check(lines[: blocked.row + 1], place)  # It names the nearest tilt.
            raise blocked.refusal(lines, place) from None
        outcomes = list(self.follow(path, lines, timeout))
        loop.pause()
        return outcomes

    def aimer(self) -> Aimer:
        loop = self.loop
        angle_tolerance = loop.spec.control.angle_tolerance
        return Aimer(loop.shapes, loop.guard.limits, self.tolerance, angle_tolerance)

    def reach_checked(self, target: Target | Floats, timeout: float | None = None) -> Outcome:
        """`reach`, for a point that `check_targets` has passed, and with no pause after it."""
        check_timeout(timeout)
        row = target if isinstance(target, Target) else Target(as_point(target))
        return self.go(self.goal_for(row), timeout, row.speed)

    def goal_for(self, target: Target) -> Goal:
        """What to steer for from where the arm is. Raises InputError."""
        if not target.oriented:
            return Goal(np.array(target.point), self.tolerance)
        require_poses(self.policy, self.loop.spec)
        self.loop.pause()
        return self.aimer().goal(target, self.loop.observed)

    def go(self, goal: Goal, timeout: float | None, speed: float | None = None) -> Outcome:
        self._reach = None
        self._last_point = None
        reach = self._motion(goal, speed)
        attempt = Attempt(reach, timeout)
        attempt.run()
        outcome = reach.outcome(attempt)
        if outcome.reached:
            self._last_point = goal.point
            # A `step` to the same point must find the arm settled, but not inherit a speed.
            self._reach = reach if speed is None else None
        return outcome

    def _motion(self, goal: Goal, speed: float | None = None) -> Reach:
        return Reach(self.loop, self.policy, self._free, goal, speed, detours=self._detours)

    @property
    def on_target(self) -> bool:
        """Whether the last move settled where it was sent."""
        return self._last_point is not None

    def plan(self, lines: Sequence[Target]) -> Path:
        """The path through `lines` from where the arm is. Raises BlockedPath."""
        loop = self.loop
        loop.pause()
        origin = loop.observed_tip
        # The arm rests a little off its last target, and a figure should not inherit that.
        if self._last_point is not None and math.dist(origin, self._last_point) < self.tolerance:
            origin = self._last_point
        return plan_path(self.aimer(), loop.observed, origin, lines)

    def follow(
        self, path: Path, lines: Sequence[Target], timeout: float | None = None
    ) -> Iterator[Outcome]:
        """Run a `path` from `plan`, and yield each line's outcome as the tip passes its end."""
        end = Goal(np.array(lines[-1].point), self.tolerance)
        if lines[-1].oriented:
            end = self.aimer().goal_at(path.poses[-1], lines[-1])
        self._reach = None
        self._last_point = None
        trace = Trace(self.loop, path, lines, end)
        attempt = Attempt(trace, timeout)
        while not attempt.ended:
            attempt.step()
            yield from trace.outcomes(attempt)
        self._last_point = end.point if trace.arrival.settling.settled else None

    def motion_to(self, target: Floats, aim: Floats | None = None) -> Reach:
        """The present motion, turned to a checked `target` [m]. See `Reach.retarget` for `aim`."""
        goal = Goal(np.array(target), self.tolerance)
        self._reach = self._reach or self._motion(goal)
        self._reach.retarget(goal, aim)
        return self._reach

    def step(self, target: Floats) -> Tick:
        """Run one tick towards a checked `target` [m]."""
        return self.motion_to(target).step()
