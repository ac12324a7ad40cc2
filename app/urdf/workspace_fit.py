"""The part of an arm's reach in which targets are easy, found by peeling off the hard parts."""

from typing import NamedTuple

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec, Workspace
from ...controller.geometry.collision import Shapes
from ...controller.geometry.inverse import least_motion, without_stopped_joints
from ...controller.safety.limits import JointLimits
from .capsule_fit import rounded

MIN_SHARE = 0.62  # Of the reachable volume, which the workspace always keeps.
TRIALS = 4000
OBSTACLE_WEIGHT = 0.5
STRIDE, STRIDES = 0.15, 24  # [rad]; together, about what a joint can travel in an episode.
DAMPING = 0.04  # Of the reach.
WIDE_SWING = 1.5 * np.pi  # [rad]
NEAR_AXIS = 0.27  # Of the reach.
SHIFTS = (0.4, 0.8, 1.5)  # Of the reach: how far the shell's centre may leave the shoulder.
WORTH_SHIFTING = 0.9  # If failures fall below this share.
ENOUGH_FAILURES = 0.01
PEELS = (0.01, 0.03, 0.06, 0.12, 0.2)  # Shares of the trials that one cut may take.
CELL = 0.08  # Of the reach: the grid on which volume is counted.


def fit_workspace(spec: ArmSpec, safe_poses: Floats) -> tuple[Workspace, float]:
    """The workspace, and the share of the safely reachable volume that it holds."""
    shapes = Shapes(spec)
    chain = shapes.chain
    tips = chain.tip(safe_poses)
    cells = np.floor(tips / (CELL * chain.reach)).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    _, cell, crowd = np.unique(cells, return_inverse=True, return_counts=True)
    # Drawn evenly by volume, so that a share of the trials is a share of the volume.
    trials = np.random.default_rng(0).choice(tips, TRIALS, p=1 / crowd[cell] / len(crowd))
    failures = _failures(shapes, trials)

    # A vertical first joint swings the whole shell about its axis, at the second joint's height.
    frames = chain.frames(spec.column("home"))
    joints = chain.origins(frames).T
    shoulder = joints[0].copy()
    if abs(chain.axes(frames)[2, 0]) > 0.99 and len(joints) > 1:
        shoulder[2] = joints[1, 2]
        if spec.joints[0].upper - spec.joints[0].lower > WIDE_SWING:
            # Near that axis a short move of the tip takes a long swing, which policies learn last.
            failures += np.linalg.norm((trials - shoulder)[:, :2], axis=1) < NEAR_AXIS * chain.reach
    best = _peel(tips, trials, failures, shoulder, hollow=True)
    # Moved away from the failures, the shell cuts off a slanted corner that no box can.
    away = (failures.mean() - failures) @ trials
    for shift in SHIFTS if np.linalg.norm(away) > 1e-6 else ():
        centre = shoulder + shift * chain.reach * away / np.linalg.norm(away)
        other = _peel(tips, trials, failures, centre, hollow=False)
        if other.failure < WORTH_SHIFTING * best.failure - ENOUGH_FAILURES / 2:
            best = other
    return best.workspace, best.share


class _Fit(NamedTuple):
    workspace: Workspace
    share: float
    failure: float


def _faces(points: Floats, centre: Floats) -> Floats:
    """Nine measures of `points` (K, 3). A workspace is a floor under each; shape (9, K)."""
    offsets = points - centre
    radius, from_axis = np.linalg.norm(offsets, axis=1), np.linalg.norm(offsets[:, :2], axis=1)
    return np.vstack([points.T, -points.T, radius, -radius, from_axis])


def _peel(tips: Floats, trials: Floats, failures: Floats, centre: Floats, hollow: bool) -> _Fit:
    """From around all `tips`, keep raising the floor that sheds most failures for its volume.

    Only a `hollow` workspace may leave out what is near the centre and its vertical.
    """
    centre = np.round(centre, 4)
    faces, floors = _faces(trials, centre), _faces(tips, centre).min(axis=1) - 0.001
    if not hollow:
        faces[[6, 8]], floors[[6, 8]] = 0.0, 0.0
    inside = np.ones(len(trials), dtype=bool)
    while (rate := failures[inside].mean()) > ENOUGH_FAILURES:
        cuts = [(0.0, 0, 0.0)]
        for face, values in enumerate(faces):
            for floor in np.quantile(values[inside], PEELS):
                kept = inside & (values > floor)
                if kept.mean() >= MIN_SHARE:
                    lost = inside.mean() - kept.mean()
                    cuts.append(((rate - failures[kept].mean()) / (lost + 0.01), face, floor))
        gain, face, floor = max(cuts)
        if gain <= 0:
            break
        floors[face] = floor
        inside &= faces[face] > floor

    workspace = Workspace(
        lower=rounded(floors[:3], 3),
        upper=rounded(-floors[3:6], 3),
        centre=rounded(centre),
        radius=(round(max(float(floors[6]), 0.0), 3), round(-float(floors[7]), 3)),
        axis_distance=round(max(float(floors[8]), 0.0), 3),
    )
    return _Fit(workspace, float(inside.mean()), float(rate))


def _failures(shapes: Shapes, targets: Floats) -> Floats:
    """Per target, the share of tries that plain steering misses or ends without room.

    The first try starts at home, the others where the arm went for another target.
    """
    spec, chain = shapes.spec, shapes.chain
    from_home = _steer(shapes, spec.column("home"), targets)
    # Earlier targets lay in the workspace too, which will hold the less remote poses.
    remoteness = np.linalg.norm(from_home - spec.column("home"), axis=1)
    likely = from_home[remoteness <= np.quantile(remoteness, MIN_SHARE)]
    starts = np.random.default_rng(0).choice(likely, (3, len(targets)))
    chained = (_steer(shapes, start, targets) for start in starts)
    failures = []
    for poses in (from_home, *chained):
        frames = chain.frames(poses)
        missed = np.linalg.norm(targets - chain.tip_of(frames), axis=1) > spec.control.tolerance / 3
        touching = shapes.clearance(frames) < spec.control.clearance
        crowded = shapes.body_gap(frames, targets) < 0.04 * chain.reach
        # A policy steers round what is in the way far more easily than out of a dead end.
        failures.append(np.maximum(missed, OBSTACLE_WEIGHT * (touching | crowded)))
    return np.mean(failures, axis=0)


def _steer(shapes: Shapes, starts: Floats, targets: Floats) -> Floats:
    """The poses (K, N) [rad] that `starts` end in, heading for `targets` (K, 3) [m].

    Collisions are ignored, and a pose that runs into its limits ends short of its target.
    """
    chain, limits = shapes.chain, JointLimits(shapes.spec, 2 * shapes.spec.control.limit_margin)
    angles = np.broadcast_to(starts, (len(targets), chain.count))
    for _ in range(STRIDES):
        frames = chain.frames(angles)
        error = targets - chain.tip_of(frames)
        jacobian = chain.jacobian(frames)
        jacobian = without_stopped_joints(jacobian, error, angles, limits.lower, limits.upper)
        move = least_motion(jacobian, error, DAMPING * chain.reach)
        move *= STRIDE / np.maximum(np.abs(move).max(axis=1, keepdims=True), STRIDE)
        angles = np.clip(angles + move, limits.lower, limits.upper)
    return angles
