"""The whole task: points, directions and poses, among boxes that differ in every episode."""

from typing import Any

import numpy as np

from ...controller.arrays import Flags, Floats, Ints
from ...controller.description.spec import ArmSpec
from ...controller.geometry.drawing import draw_boxes, draw_working_poses
from ...controller.geometry.goal import Goal
from ...controller.geometry.scene import NO_BOX
from .reach import ReachTask, Standing
from .reward import Reward, Transition
from .starts import POOL
from .task import Moved

MAX_BOXES = 8
LOW_SHARE = 0.5  # Of poses, which point down near the table.
KINDS = {"point": 0.62, "direction": 0.1, "pose": 0.28}  # Shares of the episodes.
BOXED = {"point": 0.5, "direction": 0.5, "pose": 0.4}  # Of each kind, the share that has boxes.
WALL_SHARE, SHELF_SHARE = 0.08, 0.05  # Of the boxes.
POSE_SLACK = 2.0  # A pose is hit within this many tolerances, since its error has six parts.


class PoseTask(ReachTask):
    """`ReachTask`, with an orientation for some goals and boxes in some episodes.

    An observation holds the point [m], `direction`, `jaws` and the corners of MAX_BOXES boxes [m].
    For critics alone, it ends with the angles that the goal was drawn from and each joint's last
    move. Distances are lengths of `Goal.error`, so turning counts as well as moving.
    """

    skimming_weight = 1 / 3  # Among boxes, the only way is often a narrow one.

    def __init__(
        self, spec: ArmSpec, arms: int, reward: Reward | None = None, tolerance: float | None = None
    ) -> None:
        super().__init__(spec, arms, reward, tolerance)
        joints = self.chain.count
        self.bound = np.concatenate([self.bound, np.full(6 + 6 * MAX_BOXES + 2 * joints, 100.0)])
        self._point_tolerance = self.tolerance
        self.tolerance: Floats = np.full(arms, self.tolerance)
        self._direction = np.zeros((arms, 3), np.float32)
        self._jaws = np.zeros((arms, 3), np.float32)
        self._boxes = np.tile(NO_BOX, (arms, MAX_BOXES, 1))
        self._box_gap = np.full(arms, np.inf, np.float32)  # The narrowest [m].
        self._guide = np.zeros((arms, joints))  # A pose that meets the goal [rad].
        self._astray: Floats = np.zeros(arms)  # How far the joints are from it [rad].
        self._last_move = np.zeros((arms, joints), int)

    def use_joints(self, free: Flags | None, rng: np.random.Generator) -> None:
        super().use_joints(free, rng)
        self._poses = draw_working_poses(self.shapes, POOL, rng, LOW_SHARE)

    def begin(self, rows: Ints, angles: Floats, rng: np.random.Generator) -> None:
        chain = self.chain
        kinds = rng.choice(len(KINDS), len(rows), p=list(KINDS.values()))
        boxed = rng.random(len(rows)) < np.array(list(BOXED.values()))[kinds]
        guide = self._poses[rng.integers(len(self._poses), size=len(rows))]
        frames, at_goal = chain.frames(np.stack([angles, guide]))
        tool = chain.tool_of(at_goal)
        # A bare point needs no pose that is known to meet it, so it may lie anywhere.
        anywhere = self.draw_points(frames, rng)
        target = np.where(((kinds == 0) & ~boxed)[:, None], anywhere, chain.tip_of(at_goal))
        self.target[rows] = target
        self._direction[rows] = tool[..., 2] * (kinds > 0)[:, None]
        self._jaws[rows] = tool[..., 0] * (kinds > 1)[:, None]
        self.tolerance[rows] = self._point_tolerance * np.where(kinds > 0, POSE_SLACK, 1.0)
        self._guide[rows] = guide
        self._last_move[rows] = 0
        self._boxes[rows] = NO_BOX
        self._box_gap[rows] = np.inf
        if boxed.any():
            self._place_boxes(rows[boxed], frames[boxed], at_goal[boxed], rng)

        self._standing.distance[rows] = self._distance(frames, rows)
        self._standing.bearing[rows] = self.bearing(angles, target)
        self._astray[rows] = self._off_guide(angles, rows)

    def _place_boxes(
        self, rows: Ints, frames: Floats, at_goal: Floats, rng: np.random.Generator
    ) -> None:
        """Boxes that leave the arm free where it stands and at its goal, the first in its way."""
        shape = (len(rows), MAX_BOXES)
        reach = self.chain.reach
        places = self._targets[rng.integers(len(self._targets), size=shape)]
        along = rng.uniform(0.2, 0.8, (len(rows), 1))
        tips = self.chain.tip_of(frames)
        places[:, 0] = tips + along * (self.target[rows] - tips)
        places[:, 1] = self.target[rows] + rng.normal(0, 0.2 * reach, (len(rows), 3))
        boxes = _some_reshaped(draw_boxes(self.shapes, places, rng), reach, rng).astype(np.float32)
        from_start = self.shapes.gaps_to(frames[:, None], boxes)
        from_goal = self.shapes.gaps_to(at_goal[:, None], boxes)
        wanted = np.arange(MAX_BOXES) < rng.integers(2, MAX_BOXES + 1, (len(rows), 1))
        kept = wanted & (from_start > self._clearance) & (from_goal > 2 * self._clearance)
        self._boxes[rows] = np.where(kept[..., None], boxes, NO_BOX)
        self._box_gap[rows] = np.where(kept, from_start, np.inf).min(axis=1)

    def obstructs(self, frames: Floats) -> Flags:
        arms, slots = np.nonzero(self._boxes[..., 2] > NO_BOX[2])
        gaps = np.full(self._boxes.shape[:2], np.inf, np.float32)
        corners = np.asfortranarray(self._boxes[arms, slots])
        gaps[arms, slots] = self.shapes.gaps_to(frames[arms], corners)
        gap = gaps.min(axis=1)
        obstructed = gap < np.minimum(self._clearance, self._box_gap)
        self._box_gap = np.where(obstructed, self._box_gap, gap)
        return obstructed

    def observe(self) -> Floats:
        boxes = self._boxes.reshape(len(self._boxes), -1)
        parts = self.target, self._direction, self._jaws, boxes, self._guide
        return np.concatenate([*parts, self._last_move], axis=1, dtype=np.float32)

    def standing(self, angles: Floats, frames: Floats, targets: Floats) -> Standing:
        return Standing(self._distance(frames, slice(None)), self.bearing(angles, targets))

    def transition(
        self, before: Standing, moved: Moved, targets: Floats
    ) -> tuple[Transition, Standing]:
        step, after = super().transition(before, moved, targets)
        assert moved.move is not None
        astray = self._off_guide(moved.angles, slice(None))
        step = step._replace(
            guided=self._astray - astray,
            reversed=np.count_nonzero(moved.move * self._last_move < 0, axis=1),
        )
        self._astray = astray
        self._last_move = np.where(moved.move, moved.move, self._last_move)
        return step, after

    def _distance(self, frames: Floats, rows: Ints | slice) -> Floats:
        goal = Goal(self.target[rows], direction=self._direction[rows], jaws=self._jaws[rows])
        return np.linalg.norm(goal.error(self.chain, frames), axis=1)

    def _off_guide(self, angles: Floats, rows: Ints | slice) -> Floats:
        whole_pose = self._jaws[rows].any(axis=1)
        return np.linalg.norm(angles - self._guide[rows], axis=1) * whole_pose

    def _outer_gap(self, frames: Floats) -> Floats:
        return np.minimum(super()._outer_gap(frames), self._box_gap)

    def state(self) -> dict[str, Any]:
        return super().state() | {name: getattr(self, part) for name, part in _STORED.items()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        for name, part in _STORED.items():
            setattr(self, part, state[name])


# Each name in a checkpoint, and its attribute.
_STORED = {
    "tolerance": "tolerance",
    "direction": "_direction",
    "jaws": "_jaws",
    "boxes": "_boxes",
    "box_gap": "_box_gap",
    "guide": "_guide",
    "astray": "_astray",
    "last_move": "_last_move",
}


def _some_reshaped(boxes: Floats, reach: float, rng: np.random.Generator) -> Floats:
    """`boxes` [..., 6], with a few stretched into thin walls and a few lifted as shelves."""
    shape = boxes.shape[:-1]
    centre = (boxes[..., :3] + boxes[..., 3:]) / 2
    half = (boxes[..., 3:] - boxes[..., :3]) / 2
    kind = rng.random(shape)[..., None]
    wall = np.where(rng.random(shape)[..., None] < 0.5, [3.5, 0.3, 1.0], [0.3, 3.5, 1.0])
    half = half * np.where(kind < WALL_SHARE, wall, 1.0)
    is_shelf = kind > 1 - SHELF_SHARE
    half = half * np.where(is_shelf, [2.5, 2.5, 0.2], 1.0)
    centre = centre + is_shelf * rng.uniform(0.2, 0.7, (*shape, 1)) * [0.0, 0.0, reach]
    return np.concatenate([centre - half, centre + half], axis=-1)
