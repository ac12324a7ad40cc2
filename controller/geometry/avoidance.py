"""Resolved-rate control that keeps clear: the least turn to a goal that closes no gap too fast."""

import numpy as np

from ..arrays import Floats
from ..safety.limits import JointLimits
from .collision import Shapes
from .inverse import least_motion

PROBE = 1e-3  # For gradients [rad].
WATCHED = 0.08  # Gaps within this of their least width are kept open, in reaches.
MAX_WATCHED = 24
CLOSING_SHARE = 0.5  # Of what a gap has to spare, in one turn.
STIFFNESS = 30.0  # The weight of a gap or a limit that would be passed, beside the goal's 1.
ROUNDS = 4


def clear_turn(
    shapes: Shapes,
    limits: JointLimits,
    angles: Floats,
    jacobian: Floats,
    error: Floats,
    *,
    damping: float,
    margin: float,
    bias: Floats | float = 0.0,
    ball: Floats | None = None,
) -> Floats:
    """The turn [rad] from `angles` that best takes away `error` [m], as `least_motion` does.

    It keeps each gap `margin` [m] over its least, and each joint within `limits`. Where there is
    a choice, it is nearest to the turn `bias`. Only the tool may touch a target `ball` [m].
    """
    count = len(angles)
    frames = shapes.chain.frames(angles + PROBE * np.eye(count + 1, count, -1))
    gaps = shapes.gaps(frames) - shapes.least
    if ball is not None:
        gaps = np.column_stack([gaps, shapes.body_gap(frames, ball)])
    spare = gaps[0] - margin
    near = np.flatnonzero(spare < WATCHED * shapes.chain.reach)
    near = near[np.argsort(spare[near])[:MAX_WATCHED]]
    # Each row is a condition: rates @ turn >= bounds.
    lever = np.eye(count) * (shapes.chain.reach / 4)
    rates = np.concatenate([(gaps[1:, near] - gaps[0, near]).T / PROBE, lever, -lever])
    to_limits = [lever @ (limits.lower - angles), lever @ (angles - limits.upper)]
    bounds = np.concatenate([-CLOSING_SHARE * spare[near], *to_limits])

    start = np.zeros(count) + bias
    active = np.zeros(len(bounds), dtype=bool)
    for _ in range(ROUNDS):
        rows = np.concatenate([jacobian, STIFFNESS * rates[active]])
        wanted = np.concatenate([error, STIFFNESS * bounds[active]])
        turn = start + least_motion(rows, wanted - rows @ start, damping)
        lacking = (bounds - rates @ turn) * ~active
        if lacking.max() <= 1e-6:
            break
        active[lacking.argmax()] = True
    return turn
