"""Where reach episodes start, and what they aim at."""

import numpy as np

from ...controller.arrays import Flags, Floats
from ...controller.geometry.collision import Shapes
from ...controller.geometry.workspace import draw_poses, draw_targets

POOL = 16_384
REST_SHARE, ANYWHERE_SHARE = 0.05, 0.05  # Of fresh starts; the others lie around home.
REST_SPREAD = 0.15  # [rad]
REDRAWS = 4


class Starts:
    """Pools of safe poses and reachable targets. With `free`, other joints stay at home."""

    def __init__(self, shapes: Shapes, free: Flags | None, rng: np.random.Generator) -> None:
        self._shapes, spec = shapes, shapes.spec
        home, spread = spec.column("home"), spec.column("spread")
        moves = np.True_ if free is None else free
        rest = _unfolded(shapes, np.where(moves, spec.rest, home))
        regions = [
            (1 - REST_SHARE - ANYWHERE_SHARE, home - spread, home + spread),
            (ANYWHERE_SHARE, spec.column("lower"), spec.column("upper")),
            (REST_SHARE, rest - REST_SPREAD, rest + REST_SPREAD),
        ]
        self.poses = np.concatenate(
            [
                draw_poses(shapes, int(share * POOL), rng, *np.where(moves, bounds, home))
                for share, *bounds in regions
            ]
        )
        self.targets = draw_targets(shapes, POOL, rng, free)

    def pose(self, count: int, rng: np.random.Generator) -> Floats:
        return self.poses[rng.integers(len(self.poses), size=count)]

    def target(self, frames: Floats, rng: np.random.Generator) -> Floats:
        """A target for each arm, preferring one that its body does not touch already."""
        options = self.targets[rng.integers(len(self.targets), size=(REDRAWS, len(frames)))]
        clear = self._shapes.body_gap(frames, options) > 0
        return options[clear.argmax(axis=0), np.arange(len(frames))]


def _unfolded(shapes: Shapes, rest: Floats) -> Floats:
    """Where the policy takes over from a folded arm, on the way from rest to home."""
    spec = shapes.spec
    line = np.linspace(rest, spec.column("home"), 50)
    clear = shapes.clearance(shapes.chain.frames(line)) > spec.control.clearance
    return line[clear.argmax() if clear.any() else -1]
