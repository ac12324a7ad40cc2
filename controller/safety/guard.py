"""The guard: turns any move into the nearest safe one. It has no off switch, and keeps no state.

A move is shortened until every gap keeps its least width, wherever in their envelope the joints
are. If that leaves too little of it, the joints that narrow the tightest gap most are dropped.
docs/safety.md has the derivation.
"""

import copy
from typing import NamedTuple, Self

import numpy as np

from ..arm import STAY
from ..arrays import Flags, Floats, Ints
from ..geometry.collision import Shapes
from ..servos.model import Figures
from .envelope import HEAVIEST_LOAD, widest_play
from .limits import JointLimits
from .narrowing import narrowing_of, pairs_at_risk

# Reasons for a verdict. Any other is an index into `Shapes.between`.
FREE = -1
AT_LIMIT = -2
MALFORMED = -3
REASONS = {
    FREE: None,
    AT_LIMIT: "a joint is at its limit, or lags too far behind",
    MALFORMED: "an angle is not a finite number, or an action is not left, stay or right",
}
SHORTEST = 0.3  # A step is shortened to this share of itself before any joint is dropped.
# Shapes are fatter than links, so they overlap before links touch: by at most these, in reaches.
SELF_OVERLAP = 0.1
TABLE_OVERLAP = 0.04
SCRAPE = 0.003  # Shapes are also bumpier than links, by about this [m].


class Verdict(NamedTuple):
    action: Ints  # What may be sent, shape (arms, N).
    size: Floats  # [rad], shape (arms,)
    reason: Ints  # Why it differs from what was asked, shape (arms,).


class Guard:
    """With `touching`, links may lie on the table and on each other, but never on a box.

    `fed_forward` says that the driver makes up for the listed load's sag.
    """

    def __init__(
        self, shapes: Shapes, *, touching: bool = False, fed_forward: bool = False
    ) -> None:
        control = shapes.spec.control
        self.shapes = shapes
        self.clearance = control.clearance
        margin = 0.0 if touching else _limit_margin(shapes, fed_forward=fed_forward)
        self.limits = JointLimits(shapes.spec, margin)
        # The part of the margin that a joint may sag or coast into [rad].
        self._give = np.maximum(margin - control.limit_margin / 2, 0.0)
        self._least = _least_when_touching(shapes) if touching else shapes.least  # Of each gap [m].

    def found_at(self, angles: Floats) -> Self:
        """A guard that lets links which overlap at `angles` [rad] scrape past each other."""
        narrowest = self._narrowest_self_gaps(angles)
        least = self._least[self.shapes.self_gaps]
        return self._with_self_gaps(np.where(narrowest < 0, narrowest - SCRAPE, least))

    def parted_to(self, angles: Floats) -> Self:
        """A guard that takes back that leave, as far as the links have parted at `angles` [rad]."""
        if self._least is self.shapes.least:
            return self
        inner = self.shapes.self_gaps
        parted = self._narrowest_self_gaps(angles) - SCRAPE
        return self._with_self_gaps(parted.clip(self._least[inner], self.shapes.least[inner]))

    def among(self, shapes: Shapes) -> Self:
        """This guard for the same arm in another scene. Links keep any leave that they have."""
        guard = copy.copy(self)
        guard.shapes = shapes
        guard._least = shapes.least
        return guard._with_self_gaps(self._least[self.shapes.self_gaps])

    def skimming(self, allowance: float) -> Self:
        """A guard whose envelope may reach `allowance` [m] into the table. See straight.py."""
        guard = copy.copy(self)
        guard._least = self._least.copy()
        guard._least[self.shapes.table_gaps] = -allowance
        return guard

    def _narrowest_self_gaps(self, angles: Floats) -> Floats:
        shapes = self.shapes
        gaps = shapes.gaps(shapes.chain.frames(angles[None]))
        return shapes.narrowest(gaps)[0, shapes.self_gaps]

    def _with_self_gaps(self, least: Floats) -> Self:
        least = np.concatenate([least, self._least[len(least) :]])
        guard = copy.copy(self)
        guard._least = self.shapes.least if np.array_equal(least, self.shapes.least) else least
        return guard

    def check(
        self, setpoint: Floats, angles: Floats, envelope: Floats, action: Ints, size: Floats
    ) -> Verdict:
        """Limit `action` (arms, N) and `size` (arms,) [rad].

        `envelope` (2, arms, N) holds the least and greatest angle that each joint may yet pass
        through if the setpoint froze now.
        """
        sound = _is_sound(setpoint, angles, envelope, action)
        if not sound.all():
            return self._stop_unsound(sound, setpoint, angles, envelope, action, size)

        size = np.fmin(np.fmax(size, 0.0), self.limits.max_step)
        asked = (action - STAY) * (size[:, None] > 0)
        move = self.within_limits(setpoint, angles, envelope, asked, size)
        reason = np.where(np.logical_or.reduce(move != asked, axis=1), AT_LIMIT, FREE)
        return self._keep_clear(envelope, Verdict(STAY + move, size, reason))

    def _stop_unsound(
        self,
        sound: Flags,
        setpoint: Floats,
        angles: Floats,
        envelope: Floats,
        action: Ints,
        size: Floats,
    ) -> Verdict:
        """Have each arm that is not `sound` stay, and check the others."""
        setpoint, angles, envelope = (
            np.where(sound[:, None], part, 0.0) for part in (setpoint, angles, envelope)
        )
        action = np.where(sound[:, None], action, STAY)
        verdict = self.check(setpoint, angles, envelope, action, size)
        return verdict._replace(reason=np.where(sound, verdict.reason, MALFORMED))

    def within_limits(
        self, setpoint: Floats, angles: Floats, envelope: Floats, move: Ints, size: Floats
    ) -> Ints:
        """`move` (−1, 0 or 1 a joint), less the joints that would pass their range or lead."""
        # A sagging or coasting joint is further along than its setpoint says.
        least = np.minimum(setpoint, envelope[0] + self._give)
        greatest = np.maximum(setpoint, envelope[1] - self._give)
        return self.limits.allowed(setpoint, angles, move, size[:, None], (least, greatest))

    def _keep_clear(self, envelope: Floats, wanted: Verdict) -> Verdict:
        """`wanted`, shortened and with joints dropped until it closes no gap."""
        shapes = self.shapes
        move = wanted.action - STAY
        if not np.count_nonzero(move):
            return wanted
        step = move * wanted.size[:, None]
        middle = (envelope[0] + envelope[1]) / 2
        half = (envelope[1] - envelope[0]) / 2
        pairs = pairs_at_risk(shapes, self._least, middle, half + np.abs(step))
        if pairs is None:
            return wanted

        index = np.append(pairs, np.arange(shapes.self_gaps.stop, len(shapes.between)))
        width, in_envelope, by_step = narrowing_of(shapes, middle, half, step, pairs)
        room = width - in_envelope - self._floor(width, index)
        arms = np.arange(len(move))
        reason = wanted.reason
        while True:
            taken = by_step * np.abs(move[..., None])
            gap, share = _tightest_gap(room, taken.sum(axis=1))
            reason = np.where(share < 1, index[gap], reason)
            too_short = share < SHORTEST
            if not too_short.any():
                return Verdict(STAY + move, wanted.size * share, reason)

            by_joint = taken[arms, :, gap]
            worst_joint = np.arange(move.shape[1]) == by_joint.argmax(axis=1)[:, None]
            # If only motion in flight is in the way, waiting for it keeps the move's direction.
            spare = width[arms, gap] - self._least[index[gap]] - SHORTEST * by_joint.sum(axis=1)
            waits = (spare > 0) & (in_envelope[arms, gap] > self.clearance)
            dropped = too_short[:, None] & (worst_joint | waits[:, None])
            move = np.where(dropped, 0, move)

    def _floor(self, width: Floats, index: Ints) -> Floats:
        """How narrow the gaps `index` may become [m], given their `width` (arms, G).

        Where two things are already too near, it is as near as they are now. So an arm that
        starts too near something can leave, and cannot come nearer.
        """
        floor = np.minimum(self._least[index], width)
        return floor if (floor < width).all() else self.shapes.narrowest(floor, index)

    def explain(self, reason: int) -> str | None:
        """A verdict's reason in words, or None if the move passed unchanged."""
        if reason < 0:
            return REASONS[reason]
        link, other = self.shapes.between[reason]
        return f"link {link} would come too near {other}"


def _is_sound(setpoint: Floats, angles: Floats, envelope: Floats, action: Ints) -> Flags:
    """Which arms have finite angles, and left, stay or right for every joint."""
    finite = np.isfinite(setpoint + angles + envelope[0] + envelope[1])
    return np.logical_and.reduce(finite & (np.abs(action - STAY) <= 1), axis=1)


def _tightest_gap(room: Floats, taken: Floats) -> tuple[Ints, Floats]:
    """For each arm, the gap that allows the least share of its step, and that share up to 1.

    A whole step would have `taken` [m] from each gap's `room` [m]; both have shape (arms, G).
    """
    shares = np.divide(room, taken, out=np.ones_like(room), where=taken > 0)
    return shares.argmin(axis=1), np.minimum(shares.min(axis=1), 1.0)


def _limit_margin(shapes: Shapes, *, fed_forward: bool) -> Floats:
    """[rad] A joint parked at its limit sags further when the others stretch out."""
    spec = shapes.spec
    figures = Figures.of(spec)
    unborne = HEAVIEST_LOAD - 1 if fed_forward else HEAVIEST_LOAD
    give = unborne * figures.sag * shapes.chain.heaviest_torque() + widest_play(figures)
    quarter_range = (spec.column("upper") - spec.column("lower")) / 4
    return np.maximum(np.minimum(give, quarter_range), spec.control.limit_margin)


def _least_when_touching(shapes: Shapes) -> Floats:
    least = shapes.least.copy()
    least[shapes.self_gaps] = -SELF_OVERLAP * shapes.chain.reach
    least[shapes.table_gaps] = -TABLE_OVERLAP * shapes.chain.reach
    return least
