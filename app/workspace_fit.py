"""The part of an arm's reach in which targets are easy, found by peeling off the hard parts."""

import numpy as np

from ..controller.arrays import Flags, Floats
from ..controller.collision import Shapes
from ..controller.limits import JointLimits
from ..controller.spec import ArmSpec, Workspace
from .capsule_fit import rounded

MIN_SHARE = 0.62  # Of the reachable volume, which the workspace always keeps.
TRIALS = 4000
TRIAL_STEP, TRIAL_TICKS = 0.1, 32  # [rad]; together, most of an episode's travel.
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
    failed = ~_easy(shapes, tips[trials])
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


def _easy(shapes: Shapes, targets: Floats) -> Flags:
    """Whether heading for each target from a start pose ends on it clear of everything."""
    spec, chain = shapes.spec, shapes.chain
    limits = JointLimits(spec, spec.control.limit_margin)
    scatter = np.random.default_rng(0).uniform(-1, 1, (len(targets), chain.count))
    angles = spec.column("home") + spec.column("spread") * scatter
    damping = (0.04 * chain.reach) ** 2 * np.eye(3)
    for _ in range(TRIAL_TICKS):
        frames = chain.frames(angles)
        jacobian, error = chain.jacobian(frames), (targets - chain.tip_of(frames))[..., None]
        pull = (jacobian.mT @ error)[..., 0]
        free = np.where(pull > 0, angles < limits.upper, angles > limits.lower)
        jacobian *= free[:, None]
        move = (jacobian.mT @ np.linalg.solve(jacobian @ jacobian.mT + damping, error))[..., 0]
        move *= TRIAL_STEP / np.maximum(np.abs(move).max(axis=1, keepdims=True), TRIAL_STEP)
        angles = np.clip(angles + move, limits.lower, limits.upper)
    frames = chain.frames(angles)
    arrived = np.linalg.norm(targets - chain.tip_of(frames), axis=1) < spec.control.tolerance / 3
    clear = shapes.clearance(frames) > spec.control.clearance
    return arrived & clear & (shapes.body_gap(frames, targets) > 0.04 * chain.reach)
