"""Where plain steering takes the arm: damped least squares within the joint limits."""

import numpy as np

from .arrays import Floats
from .collision import Shapes
from .limits import JointLimits

STRIDE, STRIDES = 0.15, 24  # [rad]; together, about what a joint can travel in an episode.
DAMPING = 0.04  # Of the reach.


def steer(shapes: Shapes, starts: Floats, targets: Floats) -> Floats:
    """The poses (K, N) [rad] that `starts` end in, heading for `targets` (K, 3) [m].

    Collisions are ignored, and a pose that runs into its limits ends short of its target.
    """
    chain, limits = shapes.chain, JointLimits(shapes.spec, 2 * shapes.spec.control.limit_margin)
    angles = np.broadcast_to(starts, (len(targets), chain.count))
    damping = (DAMPING * chain.reach) ** 2 * np.eye(3)
    for _ in range(STRIDES):
        frames = chain.frames(angles)
        jacobian, error = chain.jacobian(frames), (targets - chain.tip_of(frames))[..., None]
        pull = (jacobian.mT @ error)[..., 0]
        jacobian *= np.where(pull > 0, angles < limits.upper, angles > limits.lower)[:, None]
        move = (jacobian.mT @ np.linalg.solve(jacobian @ jacobian.mT + damping, error))[..., 0]
        move *= STRIDE / np.maximum(np.abs(move).max(axis=1, keepdims=True), STRIDE)
        angles = np.clip(angles + move, limits.lower, limits.upper)
    return angles
