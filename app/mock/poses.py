"""Finding the pose in which a hand would hold an arm's tool at a point."""

import numpy as np

from ...controller.arrays import Floats
from ...controller.errors import InputError
from ...controller.geometry.collision import Shapes
from ...controller.geometry.inverse import least_motion, without_stopped_joints
from ...controller.geometry.kinematics import cross

STARTS = 96
AIMING_STEPS = 20  # Towards both the point and the tilt.
PLACING_STEPS = 10  # Then towards the point alone.
TILT_LEVER = 0.03  # Weighs a radian of tilt against the point's error [m].
DAMPING = 0.01  # [m]
MAX_STEP = 0.4  # [rad]
ON_POINT = 2e-4  # [m]
OVERLAP = 0.004  # Shapes cover the links with some excess, so they may overlap this much [m].
TILT_PREFERENCE = 20.0  # Radians of joint travel that a radian of tilt is worth.


def pose_for(
    shapes: Shapes,
    start: Floats,
    held: Floats,
    point: Floats,
    tilt: float | None = None,
    roll: float | None = None,
) -> Floats:
    """The pose [rad] near `start` that puts `held`, in the last link's frame, at `point` [m].

    The tool leans as nearly `tilt` [rad] from straight down, away from the base, as it can. `roll`
    fixes the last joint's angle [rad]. Raises InputError if no pose within the limits is clear.
    """
    spec = shapes.spec
    chain = shapes.chain
    lower = spec.column("lower")
    upper = spec.column("upper")
    rng = np.random.default_rng(0)
    poses = rng.uniform(lower, upper, (STARTS, chain.count))
    poses[::2, -1] = start[-1]
    poses[0] = start
    movable = np.ones(chain.count)
    if roll is not None:
        lower[-1] = upper[-1] = roll
        movable[-1] = 0.0

    # A second point, further along the tool, stands for its direction.
    ahead = _tool_axis(spec.tool.xyz) * TILT_LEVER
    attached = chain.attach([chain.count - 1] * 2, [held, held + ahead])
    # The table may rule the tilt out, so the later starts settle for a more upright tool.
    shares = rng.uniform(0.0, 1.0, STARTS)
    shares[: STARTS // 3] = 1.0
    aims = _leaning(point - spec.joints[0].xyz, (tilt or 0.0) * shares) * TILT_LEVER

    for step in range(AIMING_STEPS + PLACING_STEPS):
        frames = chain.frames(poses)
        points = chain.locate(frames, attached)
        axes = chain.axes(frames)
        error = point[:, None] - points[..., :1]
        jacobian = cross(axes, points[..., :1] - chain.origins(frames))
        if tilt is not None and step < AIMING_STEPS:
            direction = points[..., 1:] - points[..., :1]
            error = np.concatenate([error, aims[..., None] - direction], axis=1)
            jacobian = np.concatenate([jacobian, cross(axes, direction)], axis=1)
        jacobian = without_stopped_joints(jacobian * movable, error[..., 0], poses, lower, upper)
        change = least_motion(jacobian, error[..., 0], DAMPING)
        poses = np.clip(poses + np.clip(change, -MAX_STEP, MAX_STEP), lower, upper)

    frames = chain.frames(poses)
    points = chain.locate(frames, attached)
    on_point = np.linalg.norm(points[..., 0] - point, axis=1) < ON_POINT
    if not on_point.any():
        raise InputError("That point is out of the arm's reach.")
    solid_gaps = shapes.gaps(frames)[:, : shapes.table_gaps.stop]
    possible = on_point & (solid_gaps.min(axis=1, initial=np.inf) > -OVERLAP)
    if not possible.any():
        raise InputError("The table or the arm itself is in the way of that point.")
    cost = np.linalg.norm(poses - start, axis=1)
    if tilt is not None:
        misaim = np.linalg.norm(points[..., 1] - points[..., 0] - aims[0], axis=1) / TILT_LEVER
        cost += TILT_PREFERENCE * misaim
    return poses[np.argmin(np.where(possible, cost, np.inf))]


def _tool_axis(tip: tuple[float, float, float]) -> Floats:
    """The last link's axis that points most nearly at the tip; z if the tip is at its origin."""
    axis = int(np.abs(tip).argmax()) if any(tip) else 2
    return np.copysign(np.eye(3)[axis], tip[axis])


def _leaning(offset: Floats, tilts: Floats) -> Floats:
    """Unit vectors `tilts` [rad] from straight down towards `offset`'s bearing, shape (K, 3)."""
    bearing = np.arctan2(offset[1], offset[0])
    outward = np.sin(tilts)
    return np.column_stack([outward * np.cos(bearing), outward * np.sin(bearing), -np.cos(tilts)])
