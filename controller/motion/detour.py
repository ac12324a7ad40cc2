"""A planned way to the goal, for when a policy makes no headway."""

import math

import numpy as np

from ..arrays import Floats
from ..geometry.goal import Goal
from ..loop import Loop
from ..planning.aiming import Aimer
from .travel import Travel

PATIENCE = 2.0  # With the arm no nearer to its goal than it has been [s].
STANDSTILL = 0.6  # Or with its joints no further on than a few steps [s].
HEADWAY = 0.9  # Nearer is under this share of the least error so far.
MAX_DETOURS = 3
POSES_TRIED = 3
ROOM = 0.03  # A pose is worth a radian more of travel for this much more room, in reaches.


class Headway:
    """Watches the error for signs that the arm is stuck."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.restart()

    def restart(self) -> None:
        self._least = math.inf
        self._no_nearer = 0.0  # [s]
        self._pose = self._loop.observed
        self._no_further = 0.0  # [s]

    def note(self, error: float, seconds: float) -> None:
        """Take the size of the error after a tick that counted for so many `seconds`."""
        self._no_nearer += seconds
        self._no_further += seconds
        if error < HEADWAY * self._least:
            self._least = error
            self._no_nearer = self._no_further = 0.0
        if np.abs(self._loop.observed - self._pose).max() > self._loop.spec.control.max_step:
            self._pose = self._loop.observed
            self._no_further = 0.0

    @property
    def stuck(self) -> bool:
        return self._no_nearer >= PATIENCE or self._no_further >= STANDSTILL


def plan_detour(loop: Loop, aimer: Aimer, goal: Goal, stride: float) -> Travel | None:
    """A route to some pose that meets `goal`, at most `stride` [rad] a tick. It pauses the loop."""
    loop.pause()
    poses = aimer.poses_at(goal, loop.observed)
    shapes = loop.shapes
    room = shapes.outer_gaps(shapes.chain.frames(poses)).min(axis=1, initial=np.inf)
    room = np.minimum(room / (ROOM * shapes.chain.reach), 1.0)
    poses = poses[np.argsort(aimer.cost(poses, loop.observed) - room)]
    for pose in _distinct(poses)[:POSES_TRIED]:
        travel = Travel(loop, pose - (loop.observed - loop.reading.setpoint), stride, near=0.05)
        travel.prepare()
        if not travel.over:
            return travel
    return None


def _distinct(poses: Floats) -> list[Floats]:
    kept: list[Floats] = []
    for pose in poses:
        if all(np.abs(pose - other).max() > 0.5 for other in kept):
            kept.append(pose)
    return kept
