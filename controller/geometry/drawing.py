"""Random poses and boxes, for training and for scoring."""

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..safety.limits import JointLimits
from .collision import Shapes
from .facing import Facing
from .goal import Goal
from .inverse import approach
from .orientation import outwards, tilted, turned
from .workspace import draw_targets, in_workspace

LOW = 0.08  # Low targets lie within this of the workspace's floor, in reaches.
TILTS = (-0.3, 2.2)  # [rad]
LOW_TILT = 0.5  # Standard deviation, for those near the table that do not point straight down.
SIDEWAYS = 0.35  # Standard deviation of the lean to one side, for half of the other poses [rad].
ROUNDS = 12
# In reaches. For an SO-101 they are 4 to 10 cm wide and 5 to 16 cm high.
BOX_WIDTHS = (0.083, 0.21)
BOX_HEIGHTS = (0.104, 0.335)


def lowered(shapes: Shapes, points: Floats, rng: np.random.Generator) -> Floats:
    """`points` (K, 3) [m], each dropped to just over the workspace's floor. Some leave it so."""
    floor = shapes.spec.workspace.lower[2]
    heights = floor + rng.uniform(0, LOW * shapes.chain.reach, len(points))
    return np.column_stack([points[:, :2], heights])


def draw_working_poses(shapes: Shapes, count: int, rng: np.random.Generator, low: float) -> Floats:
    """Safe poses (count, N) [rad] with the tip in the workspace, and the tool turned any way.

    The `low` share of them point down near the table, or as nearly down as the arm can there.
    """
    lows = round(low * count)
    parts = [_draw(shapes, lows, rng, low=True), _draw(shapes, count - lows, rng, low=False)]
    return rng.permutation(np.concatenate(parts))


def _draw(shapes: Shapes, count: int, rng: np.random.Generator, *, low: bool) -> Floats:
    spec, chain = shapes.spec, shapes.chain
    limits = JointLimits(spec, 3 * spec.control.limit_margin)
    found = np.zeros((0, chain.count))
    for _ in range(ROUNDS):
        if len(found) >= count:
            break
        points = draw_targets(shapes, 3 * (count - len(found)) // 2 + 64, rng)
        if low:
            points = lowered(shapes, points, rng)
            points = points[in_workspace(spec, points, shapes.scene)]
        goal = _oriented(shapes, points, rng, low=low)
        poses = approach(chain, limits, goal, Facing(spec)(points), 8)
        poses = approach(chain, limits, goal, poses, 4, weight=0.2)
        frames = chain.frames(poses)
        tips = chain.tip_of(frames)
        room = np.minimum(shapes.clearance(frames), shapes.body_gap(frames, tips))
        good = in_workspace(spec, tips, shapes.scene) & (room > 1.3 * spec.control.clearance)
        found = np.concatenate([found, poses[good]])
    if len(found) >= count:
        return found[:count]
    if len(found):
        return rng.choice(found, count)
    if low:  # Some arms cannot point down at their table.
        return _draw(shapes, count, rng, low=False)
    raise InputError(f"{spec.name} has no safe pose in its workspace; check [workspace].")


def _oriented(shapes: Shapes, points: Floats, rng: np.random.Generator, *, low: bool) -> Goal:
    count = len(points)
    outward = outwards(points, np.array(shapes.spec.joints[0].xyz))
    leans = rng.random(count) < 0.5
    if low:
        direction = tilted(np.abs(rng.normal(0, LOW_TILT, count)) * leans, outward)
    else:
        direction = tilted(rng.uniform(*TILTS, count), outward)
        direction += rng.normal(0, SIDEWAYS, (count, 3)) * leans[:, None]
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    jaws = turned(rng.uniform(-np.pi, np.pi, count), direction, outward)
    return Goal(points, direction=direction, jaws=jaws)


def draw_boxes(shapes: Shapes, places: Floats, rng: np.random.Generator) -> Floats:
    """A box on the table under each of `places` [..., 3]: its lower and upper corner, [..., 6]."""
    reach = shapes.chain.reach
    shape = places.shape[:-1]
    half = rng.uniform(*BOX_WIDTHS, (*shape, 2)) * (reach / 2)
    bottom = np.full((*shape, 1), shapes.scene.table_height)
    top = bottom + rng.uniform(*BOX_HEIGHTS, (*shape, 1)) * reach
    return np.concatenate([places[..., :2] - half, bottom, places[..., :2] + half, top], axis=-1)
