"""Fitting the servo model to logged motion.

The model's kinks give the error many local minima, so the search is global: an evolution strategy
that adapts its covariance. Every candidate for every joint is simulated in the same array.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Flags, Floats
from .model import SUBSTEP, Figures, Servos

# The figures that small, slow motions reveal, with the range searched for each.
RANGES = {
    "delay": (0.0, 0.2),
    "lag": (0.002, 0.4),
    "acceleration": (2.0, 300.0),
    "backlash": (0.0, 0.06),
    "dead_band": (0.0, 0.4),
    "sag": (0.0, 3.0),
}
POPULATION, ELITE, GENERATIONS, ADAPTATION = 64, 16, 45, 0.6
OFFSET_SAMPLES = 10
WARP = 3  # The search is finer towards small values, by this power.
# [rad] over the unit range. A faint pull to the old figures settles those that the motion hides.
PRIOR = 0.003


@dataclass(frozen=True)
class MotionLog:
    """A log of N servos that starts at rest. Times are [s] and rise; the rest have shape (T, N)."""

    goal_times: Floats
    goals: Floats  # Each holds from its time on [rad].
    torques: Floats  # Of gravity, at each goal [N·m].
    times: Floats
    angles: Floats  # [rad]

    def unmodelled(self) -> Floats:
        """The angles if position simply equalled the goal."""
        return self.goals[(np.searchsorted(self.goal_times, self.times) - 1).clip(0)]


def predict(figures: Figures, motion: MotionLog) -> Floats:
    """The model's angles at `motion.times`, from the goals alone; shape (T, ..., N)."""
    start = min(motion.goal_times[0], motion.times[0])
    edges = start + SUBSTEP * np.arange((motion.times[-1] - start) / SUBSTEP + 2)
    # Each substep gets the mean of the goals within it, so that timing finer than one counts.
    knots = np.concatenate([[start], motion.goal_times[1:], [edges[-1] + SUBSTEP]])
    knots = np.maximum.accumulate(knots)
    area = np.cumsum(
        np.diff(knots, prepend=start)[:, None] * motion.goals[[0, *range(len(motion.goals))]], 0
    )
    goals = np.diff([np.interp(edges, knots, joint) for joint in area.T]).T / SUBSTEP
    latest = (np.searchsorted(motion.goal_times, edges) - 1).clip(0)

    servos, borne = Servos(figures, motion.goals[0]), -1
    path = [servos.angles]
    for goal, row in zip(goals, latest, strict=False):
        if row != borne:
            servos.bear(motion.torques[borne := row])
        path.append(servos.advance(goal))
    path[0] = path[1]
    before, share = np.divmod((motion.times - start) / SUBSTEP, 1)
    early, late = (np.array([path[i + k] for i in before.astype(int)]) for k in (0, 1))
    return early + (late - early) * share.reshape(-1, *(1,) * (early.ndim - 1))


def _figures(base: Figures, unit: Floats) -> Figures:
    """Figures for points [..., N, P] of the unit cube."""
    spans = enumerate(RANGES.items())
    return replace(
        base, **{k: low + (high - low) * unit[..., i] ** WARP for i, (k, (low, high)) in spans}
    )


def fit(base: Figures, motion: MotionLog, used: Flags) -> Figures:
    """`base` with the figures in RANGES fitted to the samples of `motion` that are `used`."""
    joints, count = motion.angles.shape[1], len(RANGES)
    shares = [(getattr(base, key) - low) / (high - low) for key, (low, high) in RANGES.items()]
    prior = np.clip(np.stack(shares, axis=-1), 0, 1) ** (1 / WARP)
    motion = replace(motion, times=motion.times[used], angles=motion.angles[used])

    def cost(unit: Floats) -> Floats:
        """(candidates, N, P) → (candidates, N)"""
        miss = predict(_figures(base, unit.clip(0, 1)), motion) - motion.angles[:, None]
        # A steady offset may be sag or a calibration error, so it counts as a few samples only.
        offset = miss.mean(axis=0)
        pull = PRIOR**2 * ((unit - prior) ** 2).sum(axis=-1)
        return ((miss - offset) ** 2).sum(axis=0) + OFFSET_SAMPLES * offset**2 + pull

    rng = np.random.default_rng(0)
    weights = np.log(ELITE + 0.5) - np.log(np.arange(1, ELITE + 1))
    weights /= weights.sum()
    mean, spread = np.full((joints, count), 0.4), np.tile(0.06 * np.eye(count), (joints, 1, 1))
    best = prior
    for _ in range(GENERATIONS):
        draws = rng.standard_normal((POPULATION, joints, count, 1))
        unit = (mean + (np.linalg.cholesky(spread) @ draws)[..., 0]).clip(-0.05, 1.05)
        # An arm's servos are often alike, so each joint also tries the others' best.
        unit = np.concatenate([unit, np.repeat(best[:, None], joints, axis=1)])
        elite = np.take_along_axis(unit, cost(unit).argsort(axis=0)[:ELITE, :, None], axis=0)
        away, best = elite - mean, elite[0]
        found = np.einsum("e,enp,enq->npq", weights, away, away)
        spread += ADAPTATION * (found - spread) + 1e-10 * np.eye(count)
        mean += np.einsum("e,enp->np", weights, away)
    return _figures(base, best.clip(0, 1))
