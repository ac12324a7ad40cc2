"""The part of an arm's reach in which targets are easy, found by peeling off the hard parts."""

import numpy as np

from ..controller.arrays import Floats
from ..controller.collision import Shapes
from ..controller.spec import ArmSpec, Workspace
from ..controller.steering import steer
from .capsule_fit import rounded

MIN_SHARE = 0.62  # Of the reachable volume, which the workspace always keeps.
TRIALS = 4000
OBSTACLE_WEIGHT = 0.5
ENOUGH_FAILURES = 0.01
PEELS = (0.01, 0.03, 0.06, 0.12)  # Shares of the trials that one cut may take.
CELL = 0.08  # Of the reach: the grid on which volume is counted.


def fit_workspace(spec: ArmSpec, safe_poses: Floats) -> tuple[Workspace, float]:
    """The workspace, and the share of the safely reachable volume that it holds."""
    shapes = Shapes(spec)
    chain = shapes.chain
    tips = chain.tip(safe_poses)
    cells = np.floor(tips / (CELL * chain.reach)).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    _, cell, crowd = np.unique(cells, return_inverse=True, return_counts=True)
    volume = 1 / crowd[cell] / len(crowd)

    # A vertical first joint swings the whole shell about its axis, at the second joint's height.
    frames = chain.frames(spec.column("home"))
    joints = chain.origins(frames).T
    centre = joints[0].copy()
    if abs(chain.axes(frames)[2, 0]) > 0.99 and len(joints) > 1:
        centre[2] = joints[1, 2]
    centre = np.round(centre, 4)
    offsets = tips - centre
    radius, from_axis = np.linalg.norm(offsets, axis=1), np.linalg.norm(offsets[:, :2], axis=1)
    # The region is a floor under each of these.
    faces = np.vstack([tips.T, -tips.T, radius, -radius, from_axis])
    floors = faces.min(axis=1) - 0.001

    trials = np.random.default_rng(0).choice(len(tips), TRIALS, p=volume / volume.sum())
    failed = _failures(shapes, tips[trials])
    inside = np.ones(len(tips), dtype=bool)
    while failed[inside[trials]].mean() > ENOUGH_FAILURES:
        rate, best = failed[inside[trials]].mean(), (0.0, 0, 0.0)
        for face, values in enumerate(faces):
            for floor in np.quantile(values[inside], PEELS):
                kept = inside & (values > floor)
                if volume[kept].sum() >= MIN_SHARE and kept[trials].any():
                    gain = rate - failed[kept[trials]].mean()
                    best = max(best, (gain / (volume[inside & ~kept].sum() + 1e-3), face, floor))
        if best[0] <= 0:
            break
        floors[best[1]] = best[2]
        inside &= faces[best[1]] > best[2]

    workspace = Workspace(
        lower=rounded(floors[:3], 3),
        upper=rounded(-floors[3:6], 3),
        centre=rounded(centre),
        radius=(round(max(float(floors[6]), 0.0), 3), round(-float(floors[7]), 3)),
        axis_distance=round(max(float(floors[8]), 0.0), 3),
    )
    return workspace, float(volume[inside].sum())


def _failures(shapes: Shapes, targets: Floats) -> Floats:
    """Per target, the share of tries that plain steering misses or ends without room.

    The first try starts at home, the others where the arm went for another target.
    """
    spec, chain = shapes.spec, shapes.chain
    from_home = steer(shapes, spec.column("home"), targets)
    chained = (steer(shapes, np.roll(from_home, shift, axis=0), targets) for shift in (1, 2))
    failures = []
    for poses in (from_home, *chained):
        frames = chain.frames(poses)
        missed = np.linalg.norm(targets - chain.tip_of(frames), axis=1) > spec.control.tolerance / 3
        touching = shapes.clearance(frames) < spec.control.clearance
        crowded = shapes.body_gap(frames, targets) < 0.04 * chain.reach
        # A policy steers round what is in the way far more easily than out of a dead end.
        failures.append(np.maximum(missed, OBSTACLE_WEIGHT * (touching | crowded)))
    return np.mean(failures, axis=0)
