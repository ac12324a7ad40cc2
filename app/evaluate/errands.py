"""What the soak does between hostile spells: poses, lines, and boxes that come and go."""

from contextlib import suppress

import numpy as np

from ...controller.arrays import Floats
from ...controller.errors import InputError
from ...controller.geometry.drawing import draw_boxes, lowered
from ...controller.geometry.workspace import draw_targets
from ...controller.motion.reacher import Reacher

TIMEOUT = 5.0  # Short, so that some moves are cut off half-way [s].
TRIES = 10  # Most random poses and lines are refused.
BOX_NAMES = 5
# In reaches.
ROOM = 0.03  # Between a new box and the arm.
LINE = 0.15  # Standard deviation on each axis.
SPEEDS = (0.05, 0.1, 0.2, 1.0)  # [1/s]


def run_errand(reacher: Reacher, rng: np.random.Generator) -> str | None:
    """Do one at random and say which, or None if every try was refused."""
    kind = str(rng.choice(list(_ERRANDS)))
    for _ in range(TRIES):
        with suppress(InputError):
            _ERRANDS[kind](reacher, rng)
            return kind
    return None


def _take_pose(reacher: Reacher, rng: np.random.Generator) -> None:
    shapes = reacher.loop.shapes
    point = draw_targets(shapes, 1, rng)
    down = rng.random() < 0.6
    reacher.reach(
        (lowered(shapes, point, rng) if down else point)[0],
        TIMEOUT,
        tilt_deg=0.0 if down else rng.uniform(0, 110),
        turn_deg=rng.uniform(-90, 90),
    )


def _draw_lines(reacher: Reacher, rng: np.random.Generator) -> None:
    """Most of them along the floor of the workspace."""
    loop = reacher.loop
    reach = loop.chain.reach
    points = loop.tip + rng.normal(0, LINE * reach, (rng.integers(1, 4), 3))
    if rng.random() < 0.7:
        points[:, 2] = loop.spec.workspace.lower[2]
    reacher.trace(points, TIMEOUT, speed=min(reach * rng.choice(SPEEDS), 2.0))


def _swap_box(reacher: Reacher, rng: np.random.Generator) -> None:
    """Remove one, or add one close to the tip."""
    loop = reacher.loop
    name = f"passing box {rng.integers(BOX_NAMES)}"
    if any(box.name == name for box in reacher.boxes):
        reacher.remove_box(name)
        return
    loop.wait(0.5)  # Nobody puts a box in front of an arm that is still moving.
    reach = loop.chain.reach
    corners: Floats = draw_boxes(loop.shapes, loop.tip + rng.normal(0, 0.3 * reach, (20, 3)), rng)
    gaps = loop.shapes.gaps_to(loop.observer.frames, corners)
    if not (gaps > ROOM * reach).any():
        raise InputError("There is no room for a box.")
    nearest = corners[np.where(gaps > ROOM * reach, gaps, np.inf).argmin()]
    reacher.add_box(name, nearest[:3], nearest[3:])


_ERRANDS = {"poses": _take_pose, "paths": _draw_lines, "boxes": _swap_box}
