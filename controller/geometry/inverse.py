"""Inverse kinematics, by damped least squares."""

import numpy as np

from ..arrays import Floats


def least_motion(jacobian: Floats, error: Floats, damping: float) -> Floats:
    """The small turn [rad], shape [..., N], that best takes away `error` [..., K].

    `jacobian` has shape [..., K, N], and a joint whose column is zero stays. `damping` is in the
    error's units, and keeps the turn finite near a singular pose.
    """
    damped = jacobian @ jacobian.mT + damping**2 * np.eye(error.shape[-1])
    return (jacobian.mT @ np.linalg.solve(damped, error[..., None]))[..., 0]


def without_stopped_joints(
    jacobian: Floats, error: Floats, angles: Floats, lower: Floats, upper: Floats
) -> Floats:
    """`jacobian`, less each joint that is at a limit [rad] and that `error` pulls further out."""
    pull = (jacobian.mT @ error[..., None])[..., 0]
    free = np.where(pull > 0, angles < upper, angles > lower)
    return jacobian * free[..., None, :]
