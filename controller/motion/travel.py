"""Moving along a planned route, a tick at a time."""

from itertools import pairwise

import numpy as np

from ..arm import STAY
from ..arrays import Floats, Ints
from ..loop import Loop
from ..planning.route import ROOMY, SPARE, find_route, line, way_out
from .motion import Motion

STUCK_TIME = 1.0  # With no progress, after which the route is planned again [s].
MAX_PLANS = 4
WAYPOINTS_A_STEP = 4


class Travel(Motion):
    """Takes the setpoint to `angles` [rad] by any safe way, at most `stride` [rad] a tick.

    It is also over if it gets stuck `near` them [rad], or finds no way.
    """

    def __init__(self, loop: Loop, angles: Floats, stride: float, near: float = 0.0) -> None:
        super().__init__(loop)
        self.angles = angles
        self._stride = stride
        self._near = near
        self._waypoints: Floats = np.zeros((0, len(angles)))  # Those still ahead.
        self._open_waypoints = 0  # How many come after the last that is near something.
        self._plans = 0
        self._stuck_ticks = 0
        self.lost = False  # It has found no way.

    @property
    def way_left(self) -> float:
        """For the joint that has furthest to go [rad]."""
        return float(np.abs(self.angles - self.loop.reading.setpoint).max())

    @property
    def over(self) -> bool:
        arrived = self.way_left <= self.loop.spec.control.min_step
        return arrived or self.lost or (self._stuck and self.way_left < self._near)

    @property
    def _stuck(self) -> bool:
        return self._stuck_ticks * self.loop.spec.period >= STUCK_TIME

    @property
    def in_the_open(self) -> bool:
        """Whether the rest of the route is clear, and far from every keep-out box."""
        return 0 < len(self._waypoints) <= self._open_waypoints

    def prepare(self) -> None:
        if not self.over and (self._stuck or not len(self._waypoints)):
            self.lost = self._plans == MAX_PLANS or not self._plan()

    def _plan(self) -> bool:
        loop = self.loop
        self._plans += 1
        self._stuck_ticks = 0
        loop.pause()
        corners = find_route(loop.guard, loop.observed, self.angles)
        if corners is None:
            return False
        spacing = self._stride / WAYPOINTS_A_STEP
        poses = np.concatenate([line(start, end, spacing) for start, end in pairwise(corners)])
        self._open_waypoints = self._count_open(poses)
        # The guard judges where the joints rest, which sag puts a little off the setpoint.
        offset = loop.observed - loop.reading.setpoint
        self._waypoints = np.vstack([poses - offset, self.angles])
        return True

    def _count_open(self, poses: Floats) -> int:
        shapes = self.loop.shapes
        gaps = shapes.gaps(shapes.chain.frames(poses))
        gaps[:, shapes.keep_out_gaps] -= 2 * ROOMY * shapes.chain.reach
        is_open = (gaps >= shapes.least + SPARE / 2).all(axis=1)
        crowded = np.flatnonzero(~is_open)
        return len(poses) - 1 - int(crowded.max(initial=-1))

    def decide(self, observed: Floats) -> tuple[Ints, float]:
        """Aim at the furthest waypoint within a step. While stuck, steps get finer."""
        if self.lost or not len(self._waypoints):
            return self.loop.stay, 0.0
        setpoint = self.loop.reading.setpoint
        stride = self._stride / 2 ** (self._stuck_ticks // 2 % 3)
        distances = np.abs(self._waypoints[: 4 * WAYPOINTS_A_STEP] - setpoint).max(axis=1)
        passed = int(distances.argmin())
        within = np.logical_and.accumulate(distances[passed:] <= stride * (1 + 1e-6)).sum()
        aim = self._waypoints[passed + max(int(within) - 1, 0)]
        if within == 1 and passed + 1 < len(distances):
            aim = self._waypoints[passed + 1]
        self._waypoints = self._waypoints[passed:]
        self._stuck_ticks = 0 if passed else self._stuck_ticks + 1
        error = aim - setpoint
        size = min(float(np.abs(error).max()), stride)
        return STAY + np.sign(error).astype(int) * (np.abs(error) > size / 2), size


def unfolding(loop: Loop, stride: float) -> Travel | None:
    """The way for a folded arm to its home pose, or failing that to any pose that is clear."""
    loop.pause()
    for pose in (loop.spec.column("home"), loop.observed):
        if clear := way_out(loop.guard, pose):
            travel = Travel(loop, clear[-1], stride)
            travel.prepare()
            if not travel.lost:
                return travel
    return None
