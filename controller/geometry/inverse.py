"""Inverse kinematics, by damped least squares."""

import numpy as np

from ..arrays import Floats
from ..safety.limits import JointLimits
from .goal import Goal
from .kinematics import Chain

LONGEST_TURN = 0.5  # Of any joint in one iteration [rad].
LEAST_DAMPING = 0.002  # In reaches.


def least_motion(jacobian: Floats, error: Floats, damping: Floats | float) -> Floats:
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


def approach(
    chain: Chain, limits: JointLimits, goal: Goal, angles: Floats, steps: int, weight: float = 1.0
) -> Floats:
    """`angles` [..., N] after so many `steps` towards `goal`, within `limits`.

    The orientation counts by `weight`. With a small one the tip gets to its point first, and the
    tool turns as near as it can there. Damping grows with the error (Sugihara, 2011).
    """
    weights = np.repeat([1.0, weight], 3)[: 6 if goal.oriented else 3]
    for _ in range(steps):
        frames = chain.frames(angles)
        error = goal.error(chain, frames) * weights
        jacobian = goal.jacobian(chain, frames) * weights[:, None]
        jacobian = without_stopped_joints(jacobian, error, angles, limits.lower, limits.upper)
        damping = np.sqrt(np.vecdot(error, error) / 2) + LEAST_DAMPING * chain.reach * weight
        turn = least_motion(jacobian, error, damping[..., None, None])
        turn /= np.maximum(np.abs(turn).max(axis=-1, keepdims=True) / LONGEST_TURN, 1.0)
        angles = (angles + turn).clip(limits.lower, limits.upper)
    return angles
