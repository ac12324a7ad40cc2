"""The guard for a move that must keep its direction: it may be shortened, and never bent.

The guard allows for each joint arriving at any time, so near the table it would hold a line to a
crawl: the shoulder might lower the tool before the elbow has raised it. A slow tool may therefore
skim. docs/safety.md gives the conditions, and what they leave open.
"""

import math

import numpy as np

from ..arm import STAY
from ..arrays import Floats, Ints
from .guard import Guard, Verdict

SKIM_SPEED = 0.15  # Of the tip, in reaches a second.
SKIM_ALLOWANCE = 0.05  # How far the worst timing of the joints may pass the table, in reaches.


def check_straight(
    guard: Guard,
    setpoint: Floats,
    angles: Floats,
    resting: Floats,
    envelope: Floats,
    action: Ints,
    size: float,
) -> Verdict:
    """`Guard.check` for one arm, whose joints are expected to stop at `resting` [rad]."""

    def unbent(guard: Guard, size: float) -> Verdict:
        asked = action[None]
        found = guard.check(
            setpoint[None], angles[None], envelope[:, None], asked, np.array([size])
        )
        if np.array_equal(found.action, asked):
            return found
        return Verdict(np.full_like(asked, STAY), np.zeros(1), found.reason)

    verdict = unbent(guard, size)
    if verdict.reason[0] < 0:
        return verdict
    skim_size = _skim_size(guard, angles, resting, action - STAY, size)
    if skim_size <= verdict.size[0]:
        return verdict
    skim = unbent(guard.skimming(SKIM_ALLOWANCE * guard.shapes.chain.reach), skim_size)
    if skim.size[0] <= verdict.size[0]:
        return verdict
    return skim if skim_size == size else skim._replace(reason=verdict.reason)


def _skim_size(guard: Guard, angles: Floats, resting: Floats, move: Ints, size: float) -> float:
    """As much of `size` [rad] as is slow, and is expected to leave the arm its clearance."""
    shapes = guard.shapes
    frames = shapes.chain.frames(np.array([angles, resting, resting + move * size]))
    measured, before, after = shapes.gaps(frames)[:, shapes.table_gaps]
    if (measured < guard.clearance / 2).any():
        return 0.0
    room = np.maximum(before - guard.clearance, 0.0)
    taken = before - after
    clear_share = (room[taken > 0] / taken[taken > 0]).min(initial=1.0)
    _, start, end = shapes.chain.tip_of(frames)
    furthest = SKIM_SPEED * shapes.chain.reach * shapes.spec.period
    slow_share = furthest / max(math.dist(start, end), furthest)
    return size * min(float(clear_share), slow_share)
