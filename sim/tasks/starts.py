"""Where episodes start."""

import numpy as np

from ...controller.arrays import Flags, Floats
from ...controller.geometry.collision import Shapes
from ...controller.geometry.workspace import draw_poses

POOL = 16_384  # Of starts, and of a task's goals.
REST_SHARE, ANYWHERE_SHARE = 0.05, 0.05  # Of fresh starts; the others lie around home.
REST_SPREAD = 0.15  # [rad]


def draw_starts(shapes: Shapes, free: Flags | None, rng: np.random.Generator) -> Floats:
    """A pool of safe poses [rad]. With `free`, the other joints stay at home."""
    spec = shapes.spec
    home, spread = spec.column("home"), spec.column("spread")
    moves = np.True_ if free is None else free
    rest = _unfolded(shapes, np.where(moves, spec.rest, home))
    regions = [
        (1 - REST_SHARE - ANYWHERE_SHARE, home - spread, home + spread),
        (ANYWHERE_SHARE, spec.column("lower"), spec.column("upper")),
        (REST_SHARE, rest - REST_SPREAD, rest + REST_SPREAD),
    ]
    return np.concatenate(
        [
            draw_poses(shapes, int(share * POOL), rng, *np.where(moves, bounds, home))
            for share, *bounds in regions
        ]
    )


def _unfolded(shapes: Shapes, rest: Floats) -> Floats:
    """Where the policy takes over from a folded arm, on the way from rest to home."""
    spec = shapes.spec
    line = np.linspace(rest, spec.column("home"), 50)
    clear = shapes.clearance(shapes.chain.frames(line)) > spec.control.clearance
    return line[clear.argmax() if clear.any() else -1]
