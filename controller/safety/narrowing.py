"""How far each gap may narrow while the joints are anywhere in an envelope, and after a step.

docs/safety.md has the derivation.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..geometry.collision import ALL, Shapes

PROBE = 0.001  # For gradients [rad].


class Narrowing(NamedTuple):
    """Of G gaps, for each arm [m]."""

    width: Floats  # At the middle of the envelope, shape (arms, G).
    in_envelope: Floats  # The most that all joints together take from that, shape (arms, G).
    by_step: Floats  # What each joint's step takes besides, shape (arms, N, G).


def pairs_at_risk(shapes: Shapes, least: Floats, middle: Floats, travel: Floats) -> Ints | None:
    """Which gaps between links could fall below `least`, or None if no gap of any kind could.

    Each joint is within `travel` [rad] of `middle`; both have shape (arms, N).
    """
    narrowest = shapes.gaps(shapes.chain.frames(middle)) - travel @ shapes.closing_rates
    at_risk = narrowest < least
    if not np.count_nonzero(at_risk):
        return None
    return np.flatnonzero(at_risk[:, shapes.self_gaps].any(axis=0))


def narrowing_of(
    shapes: Shapes, middle: Floats, half: Floats, step: Floats, pairs: Ints | slice = ALL
) -> Narrowing:
    """For the envelope `middle` ± `half` and each joint's `step`: all [rad], shape (arms, N).

    `pairs` chooses among the gaps between links, as for `Shapes.gaps`.
    """
    # The envelope's edge on the side of the step is at or past the setpoint, so this errs wide.
    ahead = np.where(step > 0, half, -half) + step
    edges = [-half, half] if half.any() else []
    turns = [np.full_like(ahead, PROBE), ahead, *edges]
    width, (probed, *sampled) = _turn_each_joint(shapes, middle, turns, pairs)

    rounding = 10 * float(np.finfo(shapes.dtype).eps) * max(shapes.chain.reach, 1)
    probed = probed * (np.abs(probed) > rounding)
    # Two joints that each pass a corner may hit it together. Distance to a convex shape never
    # falls faster than its tangent, so the tangent covers that, and the samples cover arcs.
    when_ahead, *at_edges = [
        np.maximum(sample, probed * (turn[..., None] / PROBE))
        for sample, turn in zip(sampled, turns[1:], strict=True)
    ]
    in_envelope = np.zeros_like(when_ahead)
    for at_edge in at_edges:
        in_envelope = np.maximum(in_envelope, at_edge)
    by_step = when_ahead - in_envelope
    return Narrowing(width, in_envelope.sum(axis=1), by_step * (by_step > rounding))


def _turn_each_joint(
    shapes: Shapes, middle: Floats, turns: list[Floats], pairs: Ints | slice
) -> tuple[Floats, list[Floats]]:
    """The gaps at `middle`, and what each joint alone takes from them by each of `turns`.

    The first has shape (arms, G), and each of the others (arms, N, G). It is one batch, for speed.
    """
    arms, joints = middle.shape
    one_joint = np.eye(joints)
    offsets = [np.zeros((arms, 1, joints)), *(turn[..., None] * one_joint for turn in turns)]
    poses = np.concatenate(offsets, axis=1, dtype=shapes.dtype)
    poses += middle[:, None]
    gaps = shapes.gaps(shapes.chain.frames(poses), pairs)
    taken = gaps[:, :1] - gaps[:, 1:]
    starts = range(0, taken.shape[1], joints)
    return gaps[:, 0], [taken[:, start : start + joints] for start in starts]
