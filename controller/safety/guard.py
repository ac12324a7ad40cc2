"""The guard: turns any move into the nearest safe one. Pure functions of arrays, no off switch.

Joints arrive at different times, so the arm may be anywhere in a box of poses: from where it is,
through the setpoints still in flight, to the next one. A gap's worst case over that box is its
width now, less the harm that each joint can do alone. A move is shortened until every worst
case keeps the clearance; if that leaves too little, the most harmful joints are dropped. Where two
things are already too near, no gap between them may become narrower than their narrowest is now.
So an arm that starts too near something can leave, and cannot come nearer.

Most gaps are so wide that no motion within the box could close them, and are spared that search.
"""

from typing import NamedTuple

import numpy as np

from ..arm import STAY
from ..arrays import Flags, Floats, Ints
from ..geometry.collision import ALL, Shapes
from ..servos.model import Figures
from .envelope import HEAVIEST_LOAD, widest_play
from .limits import JointLimits

FREE, AT_LIMIT, MALFORMED = -1, -2, -3  # Reasons; any other is an index into `Shapes.between`.
REASONS = {
    FREE: None,
    AT_LIMIT: "a joint is at its limit, or lags too far behind",
    MALFORMED: "an angle is not a finite number, or an action is not left, stay or right",
}
PROBE = 0.001  # For slopes [rad].
SHORTEST = 0.3  # A step is shortened to this share of itself before any joint is dropped.
# Shapes are fatter than links, so they overlap before links touch: by at most these, in reaches.
SELF_OVERLAP = 0.1
TABLE_OVERLAP = 0.04
SCRAPE = 0.003  # Shapes are also bumpier than links, by about this [m].


class Verdict(NamedTuple):
    action: Ints  # What may be sent, shape (arms, N).
    size: Floats  # [rad], shape (arms,)
    reason: Ints  # Why it differs from what was asked, shape (arms,).


def _limit_margin(shapes: Shapes, *, fed_forward: bool) -> Floats:
    """[rad] A joint parked at its limit sags further when the others stretch out."""
    spec = shapes.spec
    figures = Figures.of(spec)
    unborne = HEAVIEST_LOAD - 1 if fed_forward else HEAVIEST_LOAD
    give = unborne * figures.sag * shapes.chain.heaviest_torque() + widest_play(figures)
    room = (spec.column("upper") - spec.column("lower")) / 4
    return np.maximum(np.minimum(give, room), spec.control.limit_margin)


class Guard:
    """With `touching`, links may lie on the table and on each other, but never on a box.

    `fed_forward` says that the driver makes up for the listed load's sag.
    """

    def __init__(
        self, shapes: Shapes, *, touching: bool = False, fed_forward: bool = False
    ) -> None:
        self.shapes = shapes
        spec = shapes.spec
        control = spec.control
        margin = 0.0 if touching else _limit_margin(shapes, fed_forward=fed_forward)
        self.limits = JointLimits(spec, margin)
        self._slack = np.maximum(margin - control.limit_margin / 2, 0.0)
        self.clearance = control.clearance
        self._least = shapes.least.copy()  # Of each gap [m].
        if touching:
            self._least[shapes.self_gaps] = -SELF_OVERLAP * shapes.chain.reach
            self._least[shapes.table_gaps] = -TABLE_OVERLAP * shapes.chain.reach
        self._parting = False
        self._rounding = 10 * float(np.finfo(shapes.dtype).eps) * max(shapes.chain.reach, 1)
        self._one_joint = np.eye(shapes.chain.count)

    def start_at(self, angles: Floats) -> None:
        """Let links whose shapes overlap at `angles` [rad] scrape past each other as they part."""
        inner = self.shapes.self_gaps
        narrowest = self._narrowest_self_gaps(angles)
        scraping = np.minimum(self._least[inner], narrowest - SCRAPE)
        self._least[inner] = np.where(narrowest < 0, scraping, self._least[inner])
        self._parting = bool((narrowest < 0).any())

    def follow(self, angles: Floats) -> None:
        """Take back that leave, as far as the links have parted at `angles` [rad]."""
        if self._parting:
            inner = self.shapes.self_gaps
            parted = self._narrowest_self_gaps(angles) - SCRAPE
            self._least[inner] = parted.clip(self._least[inner], self.shapes.least[inner])
            self._parting = bool((self._least < self.shapes.least).any())

    def _narrowest_self_gaps(self, angles: Floats) -> Floats:
        shapes = self.shapes
        gaps = shapes.gaps(shapes.chain.frames(angles[None]))
        return shapes.narrowest(gaps)[0, shapes.self_gaps]

    def check(
        self, setpoint: Floats, angles: Floats, sweep: Floats, action: Ints, size: Floats
    ) -> Verdict:
        """Limit `action` (arms, N) and `size` (arms,) [rad].

        `sweep` (2, arms, N) holds the least and greatest angle that each joint may yet pass
        through if the setpoint froze now.
        """
        size = np.fmin(np.fmax(size, 0.0), self.limits.max_step)
        usable = np.isfinite(setpoint + angles + sweep[0] + sweep[1]) & (np.abs(action - STAY) <= 1)
        if not usable.all():
            return self._check_the_rest(usable.all(axis=1), setpoint, angles, sweep, action, size)
        asked = (action - STAY) * (size[:, None] > 0)
        # A sagging or coasting joint is further along than its setpoint says.
        least = np.minimum(setpoint, sweep[0] + self._slack)
        greatest = np.maximum(setpoint, sweep[1] - self._slack)
        move = self.limits.allowed(setpoint, angles, asked, size[:, None], (least, greatest))
        reason = np.where(np.logical_or.reduce(move != asked, axis=1), AT_LIMIT, FREE)
        if np.count_nonzero(move):
            size = size * self._keep_clear(sweep, move, size, reason)
        return Verdict(move + STAY, size, reason)

    def _check_the_rest(
        self,
        sound: Flags,
        setpoint: Floats,
        angles: Floats,
        sweep: Floats,
        action: Ints,
        size: Floats,
    ) -> Verdict:
        """Stop each arm that is not `sound`, and check the others."""
        verdict = Verdict(np.full(action.shape, STAY), size * 0, np.full(len(size), MALFORMED))
        others = self.check(
            setpoint[sound], angles[sound], sweep[:, sound], action[sound], size[sound]
        )
        for whole, part in zip(verdict, others, strict=True):
            whole[sound] = part
        return verdict

    def _keep_clear(self, sweep: Floats, move: Ints, size: Floats, reason: Ints) -> Floats | float:
        """Drop joints from `move` and fill in `reason`; return the share of the step to take."""
        shapes, change = self.shapes, move * size[:, None]
        middle, half = (sweep[0] + sweep[1]) / 2, (sweep[1] - sweep[0]) / 2
        most_harm = (half + np.abs(change)) @ shapes.rates
        at_risk = shapes.gaps(shapes.chain.frames(middle)) - most_harm < self._least
        if not np.count_nonzero(at_risk):
            return 1.0
        pairs = np.flatnonzero(at_risk[:, shapes.self_gaps].any(axis=0))
        index = np.append(pairs, np.arange(shapes.self_gaps.stop, len(shapes.between)))
        width, swept, harm = self._gaps(middle, half, change, pairs)
        floor = self._floor(width, index)
        room = width - swept - floor
        arms = np.arange(len(move))
        while True:
            total = (harm * np.abs(move[..., None])).sum(axis=1)
            shares = np.divide(room, total, out=np.ones_like(room), where=total > 0)
            gap = shares.argmin(axis=1)
            share = np.minimum(shares[arms, gap], 1.0)
            reason[share < 1] = index[gap[share < 1]]
            unsafe = np.flatnonzero(share < SHORTEST)
            if not len(unsafe):
                return share
            tightest = unsafe, gap[unsafe]
            culprit = (harm[unsafe, :, gap[unsafe]] * np.abs(move[unsafe])).argmax(axis=1)
            move[unsafe, culprit] = 0
            # If only motion in flight is in the way, waiting for it keeps the move's direction.
            spare = width[tightest] - self._least[index[gap[unsafe]]] - SHORTEST * total[tightest]
            move[unsafe[(spare > 0) & (swept[tightest] > self.clearance)]] = 0

    def _floor(self, width: Floats, index: Ints) -> Floats:
        """How narrow the gaps `index` may become [m], given their `width` (arms, G)."""
        floor = np.minimum(self._least[index], width)
        return floor if (floor < width).all() else self.shapes.narrowest(floor, index)

    def _gaps(
        self, middle: Floats, half: Floats, change: Floats, pairs: Ints | slice = ALL
    ) -> tuple[Floats, Floats, Floats]:
        """For the sweep `middle` ± `half`: each gap's width and what the sweep may take from it,
        both (arms, G), and the further harm of each joint's `change` (arms, N, G)."""
        # The sweep's edge on the side of the move is at or past the setpoint, so this errs wide.
        ahead = np.where(change > 0, half, -half) + change
        probe = np.full_like(ahead, PROBE)
        offsets = np.stack([probe, ahead, -half, half] if half.any() else [probe, ahead], axis=1)
        count = middle.shape[1]
        poses = np.empty((len(middle), 1 + offsets.shape[1] * count, count), self.shapes.dtype)
        poses[:, 1:] = (offsets[..., None] * self._one_joint).reshape(len(middle), -1, count)
        poses[:, 0] = 0
        poses += middle[:, None]
        gaps = self.shapes.gaps(self.shapes.chain.frames(poses), pairs)
        narrowing = (gaps[:, :1] - gaps[:, 1:]).reshape(*offsets.shape, -1)
        # Two joints that each pass a corner may hit it together. Distance to a convex shape never
        # falls faster than its tangent, so the tangent covers that, and the samples cover arcs.
        slope = narrowing[:, :1] * (np.abs(narrowing[:, :1]) > self._rounding)
        narrowing = np.maximum(narrowing[:, 1:], slope * (offsets[:, 1:, :, None] / PROBE))
        swept = narrowing[:, 1:].max(axis=1, initial=0.0)
        harm = narrowing[:, 0] - swept
        return gaps[:, 0], swept.sum(axis=1), harm * (harm > self._rounding)

    def explain(self, reason: int) -> str | None:
        """A verdict's reason in words, or None if the move passed unchanged."""
        if reason < 0:
            return REASONS[reason]
        return "link {} would come too near {}".format(*self.shapes.between[reason])
