"""How large a move is, and which move is nearest to a turn of each joint by its own amount."""

import itertools
from functools import cache
from typing import Any

import numpy as np

from ..arm import STAY
from ..arrays import AnyArray, Floats, Ints
from ..description.spec import Control

MAX_SEARCHED = 5  # Joints; a longer chain moves those whose errors matter most.


def step_size(control: Control, distance: AnyArray, xp: Any = np) -> AnyArray:
    """The step [rad] for a tip `distance` [m] from its target: short near it, to land finely."""
    return xp.minimum(xp.maximum(control.step_gain * distance, control.min_step), control.max_step)


def nearest_step(turn: Floats, then: Floats, effect: Floats, longest: float) -> tuple[Ints, float]:
    """The action and step [rad], at most `longest`, that best make `turn` now and `then` next.

    Both are [rad], shape (N,), and `effect` (K, N) weighs what is left of them. One step serves
    all joints, so looking a tick ahead lets slow joints and fast ones take turns. Each joint goes
    its own way or stays, so none reverses just to make up for another.
    """
    joints = np.argsort(-np.linalg.norm(effect * turn, axis=0))[:MAX_SEARCHED]
    subsets = _subsets(len(joints))
    signs = np.sign(turn[joints])
    both = turn + then
    first = (effect[:, joints] * signs) @ subsets
    second = (effect[:, joints] * np.sign(both[joints])) @ subsets

    # For each pair of moves f and s, the steps a and b that minimise
    # |turn − a f|² + |both − a f − b s|², less its constant.
    ff = 2 * np.einsum("ij,ij->j", first, first)[:, None] + 1e-18
    ss = np.einsum("ij,ij->j", second, second) + 1e-18
    fs = first.T @ second
    f_wanted = (effect @ (turn + both) @ first)[:, None]
    s_wanted = effect @ both @ second
    a = ((f_wanted * ss - s_wanted * fs) / (ff * ss - fs * fs)).clip(0, longest)
    b = ((s_wanted - a * fs) / ss).clip(0, longest)
    a = ((f_wanted - b * fs) / ff).clip(0, longest)
    cost = a * (a * ff + 2 * b * fs - 2 * f_wanted) + b * (b * ss - 2 * s_wanted)

    best = np.unravel_index(cost.argmin(), cost.shape)
    action = np.full(len(turn), STAY)
    action[joints] += (signs * subsets[:, best[0]]).astype(int)
    return action, float(a[best])


@cache
def _subsets(count: int) -> Floats:
    """Every choice of `count` joints, the empty one first, shape (count, 2 ** count)."""
    return np.array(list(itertools.product((0.0, 1.0), repeat=count))).T.copy()


def slowed(action: Ints, size: float, jacobian: Floats, furthest: float) -> float:
    """`size` [rad], shortened until `action` moves the tip no further than `furthest` [m]."""
    per_radian = float(np.linalg.norm(jacobian @ (action - STAY)))
    return min(size, furthest / max(per_radian, 1e-9))
