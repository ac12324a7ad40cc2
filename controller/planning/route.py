"""Planning in joint space: out of a tight spot, then round whatever is in the way."""

import heapq
import math

import numpy as np

from ..arm import STAY
from ..arrays import Floats, Ints
from ..geometry.collision import Shapes
from ..safety.guard import Guard

SPARE = 0.002  # An arm is out of a tight spot with this much more than the clearance [m].
MAX_EXPANSIONS = 150
LONG_MOVE = 4  # [steps]
STEP_COST = 1e-4  # Of two poses as crowded, the search prefers that fewer steps away [m].
HELPFUL = 0.25  # A joint helps if it does this share of what the best one does.
ROOMY = 0.05  # The gap that a route prefers around boxes and the table, in reaches.
BRANCH = 0.4  # The longest edge of a random tree [rad].
MAX_DRAWS = 400
SPACING = 0.02  # Between the poses of a line that are checked [rad].


def find_route(guard: Guard, start: Floats, goal: Floats) -> Floats | None:
    """Corners (K, N) [rad] of a safe way from `start` to a clear `goal`, or None."""
    if (escape := way_out(guard, start)) is None:
        return None
    shapes = guard.shapes
    ends = shapes.gaps(shapes.chain.frames(np.array([escape[-1], goal]))).min(axis=0)
    for room in (ROOMY * shapes.chain.reach, 0.0):
        wanted = shapes.least + SPARE / 2
        wanted[shapes.self_gaps.stop :] += room
        # The two ends are given, so a route asks for no more room than they have.
        planner = _Planner(guard, np.minimum(wanted, np.maximum(ends - SPARE, shapes.least)))
        if corners := planner.connect(escape[-1], goal):
            return np.array(escape + planner.shorten(corners)[1:])
    return None


def way_out(guard: Guard, start: Floats) -> list[Floats] | None:
    """Poses from `start` to one clear of everything, each a step that the guard allows, or None."""
    if _crowding(guard, start) == 0:
        return [start]
    return _search(guard, start, 1) or _search(guard, start, LONG_MOVE)


def _search(guard: Guard, start: Floats, steps: int) -> list[Floats] | None:
    """Best-first, by moves of so many `steps`. It also finds ways that first make no gap wider."""
    # Poses count as the same until some link has moved by about half a move.
    levers = guard.shapes.closing_rates.max(axis=1)
    cells_per_radian = 2 * levers / (levers.mean() * steps * guard.limits.max_step)
    paths = [[start]]
    frontier = [(0.0, 0)]
    seen = set()
    for _ in range(MAX_EXPANSIONS):
        if not frontier:
            break
        path = paths[heapq.heappop(frontier)[1]]
        if _crowding(guard, path[-1]) == 0:
            return path
        for move in _moves(guard, path[-1], steps):
            cell = tuple(np.rint((move[-1] - start) * cells_per_radian).tolist())
            if cell not in seen:
                seen.add(cell)
                cost = float(_crowding(guard, move[-1])) + STEP_COST * len(path)
                heapq.heappush(frontier, (cost, len(paths)))
                paths.append([*path, *move])
    return None


def _crowding(guard: Guard, poses: Floats) -> Floats:
    """The sum of what every gap lacks [m], for `poses` [..., N]."""
    gaps = guard.shapes.gaps(guard.shapes.chain.frames(poses))
    return np.maximum(guard.shapes.least + SPARE - gaps, 0).sum(axis=-1)


def _moves(guard: Guard, pose: Floats, steps: int) -> Floats:
    """Where the guard lets each joint go either way, and all that help: shape (moves, steps, N)."""
    one_joint = np.eye(len(pose), dtype=int)
    ahead, behind = _crowding(guard, pose + SPACING * np.stack([one_joint, -one_joint]))
    gain = np.abs(behind - ahead)
    helpful = np.sign(behind - ahead).astype(int) * (gain > HELPFUL * gain.max())
    actions: Ints = STAY + np.vstack([helpful, one_joint, -one_joint])
    sizes = np.full(len(actions), guard.limits.max_step)
    poses = [np.tile(pose, (len(actions), 1))]
    for _ in range(steps):
        here = poses[-1]
        verdict = guard.check(here, here, np.stack([here, here]), actions, sizes)
        poses.append(here + (verdict.action - STAY) * verdict.size[:, None])
    return np.stack(poses[1:], axis=1)


def line(start: Floats, end: Floats, spacing: float = SPACING) -> Floats:
    """Poses (K, N) after `start` up to `end`, no joint turning over `spacing` [rad] between two."""
    count = max(math.ceil(np.abs(end - start).max() / spacing), 1)
    return np.linspace(start, end, count + 1)[1:]


class _Planner:
    """RRT-Connect (Kuffner and LaValle, 2000) among poses whose gaps are at least `least` [m]."""

    def __init__(self, guard: Guard, least: Floats) -> None:
        self._shapes: Shapes = guard.shapes
        self._limits = guard.limits
        self._least = least

    def connect(self, start: Floats, goal: Floats) -> list[Floats] | None:
        if self._is_open(start, goal):
            return [start, goal]
        rng = np.random.default_rng(0)
        trees = [[start]], [[goal]]  # Each node is the path to it from its root.
        for draw in range(MAX_DRAWS):
            growing = trees[draw % 2]
            aim = rng.uniform(self._limits.lower, self._limits.upper)
            branch = _nearest(growing, aim)
            away = aim - branch[-1]
            pose = branch[-1] + away * min(BRANCH / np.abs(away).max(), 1.0)
            if not self._is_open(branch[-1], pose):
                continue
            growing.append([*branch, pose])
            other = _nearest(trees[1 - draw % 2], pose)
            if self._is_open(pose, other[-1]):
                path = growing[-1] + other[::-1]
                return path[::-1] if draw % 2 else path
        return None

    def shorten(self, corners: list[Floats]) -> list[Floats]:
        """Leave out every corner that can be cut."""
        kept = [0]
        while (here := kept[-1]) < len(corners) - 1:
            further = range(len(corners) - 1, here + 1, -1)
            reachable = (i for i in further if self._is_open(corners[here], corners[i]))
            kept.append(next(reachable, here + 1))
        return [corners[i] for i in kept]

    def _is_open(self, start: Floats, end: Floats) -> bool:
        gaps = self._shapes.gaps(self._shapes.chain.frames(line(start, end)))
        return bool((gaps >= self._least).all())


def _nearest(tree: list[list[Floats]], pose: Floats) -> list[Floats]:
    return min(tree, key=lambda path: math.dist(path[-1], pose))
