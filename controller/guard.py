"""The guard: turns any move into the nearest safe one. Pure functions of arrays, no off switch.

Joints arrive at different times, so the arm may be anywhere in a box of poses: from where it is,
through the setpoints still in flight, to the next one. A gap's worst case over that box is its
width now, less the harm that each joint can do alone. A move passes if every worst case keeps
the clearance. Where one already does not, only joints that do it no harm may move, so an arm
that starts too near something can leave and cannot come nearer.
"""

from typing import NamedTuple

import numpy as np

from .arm import STAY
from .arrays import Floats, Ints
from .collision import Shapes
from .limits import JointLimits

FREE, AT_LIMIT = -1, -2  # Reasons; any other is an index into `Shapes.between`.
SHORTER = 0.25  # When no joint can take a whole step, the guard tries this share of it.


class Verdict(NamedTuple):
    action: Ints  # What may be sent, shape (arms, N).
    size: Floats  # [rad], shape (arms,)
    reason: Ints  # Why it differs from what was asked, shape (arms,).


class Guard:
    def __init__(self, shapes: Shapes) -> None:
        self.shapes, control = shapes, shapes.spec.control
        self.limits = JointLimits(shapes.spec, control.limit_margin)
        self.clearance = control.clearance
        self._rounding = 10 * float(np.finfo(shapes.dtype).eps) * max(shapes.chain.reach, 1)
        self._one_joint = np.eye(shapes.chain.count)

    def check(
        self, setpoint: Floats, angles: Floats, sweep: Floats, action: Ints, size: Floats
    ) -> Verdict:
        """Limit `action` (arms, N) and `size` (arms,) [rad].

        `sweep` (2, arms, N) holds the least and greatest angle that each joint may yet pass
        through if the setpoint froze now.
        """
        size = np.where(size > 0, np.minimum(size, self.limits.max_step), 0.0)
        asked = (action - STAY) * (size[:, None] > 0)
        move, reason = self._limit(setpoint, angles, sweep, asked, size)
        stuck = np.flatnonzero((reason >= 0) & ~move.any(axis=1))
        if len(stuck):
            size[stuck] *= SHORTER
            move[stuck], _ = self._limit(
                setpoint[stuck], angles[stuck], sweep[:, stuck], asked[stuck], size[stuck]
            )
        return Verdict(move + STAY, size, reason)

    def _limit(
        self, setpoint: Floats, angles: Floats, sweep: Floats, asked: Ints, size: Floats
    ) -> tuple[Ints, Ints]:
        move = self.limits.allowed(setpoint, angles, asked, size[:, None])
        # A sagging or coasting joint is further along than its setpoint says.
        front = np.where(move > 0, sweep[1], sweep[0])
        slack = self.shapes.spec.control.limit_margin / 2
        move = self.limits.allowed(front - move * slack, front, move, size[:, None])
        reason = np.where((move != asked).any(axis=1), AT_LIMIT, FREE)
        if not move.any():
            return move, reason

        worst, harm = self._gaps(sweep, move * size[:, None])
        arms = np.arange(len(move))
        while True:
            total = (harm * np.abs(move[..., None])).sum(axis=1)
            shortfall = np.where(total > 0, self.clearance - worst + total, 0.0)
            gap = shortfall.argmax(axis=1)
            unsafe = np.flatnonzero(shortfall[arms, gap] > 0)
            if not len(unsafe):
                return move, reason
            culprit = (harm[unsafe, :, gap[unsafe]] * np.abs(move[unsafe])).argmax(axis=1)
            move[unsafe, culprit] = 0
            reason[unsafe] = gap[unsafe]

    def _gaps(self, sweep: Floats, change: Floats) -> tuple[Floats, Floats]:
        """Each gap's worst case with no move (arms, G), and each joint's harm (arms, N, G)."""
        middle, half = (sweep[0] + sweep[1]) / 2, (sweep[1] - sweep[0]) / 2
        # The sweep's edge on the side of the move is at or past the setpoint, so this errs wide.
        ahead = np.where(change > 0, half, -half) + change
        offsets = np.stack([ahead, -half, half] if half.any() else [ahead], axis=1)
        count = middle.shape[1]
        poses = np.empty((len(middle), 1 + offsets.shape[1] * count, count), self.shapes.dtype)
        poses[:, 1:] = (offsets[..., None] * self._one_joint).reshape(len(middle), -1, count)
        poses[:, 0] = 0
        poses += middle[:, None]
        gaps = self.shapes.gaps(self.shapes.chain.frames(poses))
        narrowing = (gaps[:, :1] - gaps[:, 1:]).reshape(*offsets.shape, -1)
        swept = narrowing[:, 1:].max(axis=1, initial=0.0)
        harm = narrowing[:, 0] - swept
        return gaps[:, 0] - swept.sum(axis=1), harm * (harm > self._rounding)

    def explain(self, reason: int) -> str | None:
        """A verdict's reason in words, or None if the move passed unchanged."""
        if reason in (FREE, AT_LIMIT):
            return None if reason == FREE else "a joint is at its limit, or lags too far behind"
        return "link {} would come too near {}".format(*self.shapes.between[reason])
