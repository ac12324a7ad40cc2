"""The angles that an arm may yet pass through if its setpoint froze now."""

import math

import numpy as np

from .arrays import Floats
from .servo import Figures
from .spec import ArmSpec

# Allowed for even where the arm file claims a better hobby servo.
SLOWEST_DELAY = 0.1  # [s]
WEAKEST_BRAKING = 7.0  # [rad/s²]
WIDEST_BACKLASH = 0.023  # [rad]
HEAVIEST_LOAD = 2.0  # Times the arm file's own, for a payload that it does not list.
HIDDEN_SHARE = 0.25  # Of a joint's recent travel: the most sag that it may be hiding.
SETTLING_TIME = 0.5  # A joint shows its true sag only this long after it stops [s].


def greatest_give(figures: Figures, torque: Floats) -> Floats:
    """How far a joint may rest from its setpoint [rad], under a gravity `torque` [N·m]."""
    backlash = np.where(figures.backlash > 0, np.maximum(figures.backlash, WIDEST_BACKLASH), 0.0)
    return HEAVIEST_LOAD * figures.sag * np.abs(torque) + backlash / 2


class Sweep:
    """Tracks one arm, for the guard."""

    def __init__(self, spec: ArmSpec, setpoint: Floats, angles: Floats) -> None:
        figures = Figures.of(spec)
        modelled = bool(figures.delay.any())
        delay = max(figures.delay.max(), SLOWEST_DELAY) if modelled else 0.0
        braking = np.minimum(figures.acceleration, WEAKEST_BRAKING if modelled else np.inf)
        self._in_flight = np.tile(setpoint, (1 + math.ceil(delay / spec.period), 1))
        self._coast = 1 / (2 * braking * spec.period**2)
        self._play = greatest_give(figures, np.zeros_like(angles))
        self._sag = HEAVIEST_LOAD * figures.sag
        self._fade = math.exp(-2 * spec.period / SETTLING_TIME)
        self._angles, self._travel = angles, np.zeros_like(angles)

    def update(self, setpoint: Floats, angles: Floats, resting: Floats, gravity: Floats) -> Floats:
        """Return the least and greatest angle [rad], shape (2, N).

        `resting` is where the joints are expected to stop, and `gravity` their load [N·m].
        """
        self._travel = self._fade * self._travel + HIDDEN_SHARE * np.abs(
            setpoint - self._in_flight[0]
        )
        self._in_flight[1:] = self._in_flight[:-1]
        self._in_flight[0] = setpoint
        stride, self._angles = angles - self._angles, angles
        coasted = angles + stride * np.abs(stride) * self._coast
        # Motion hides sag, so a moving joint is given the worst; a still one shows the truth.
        worst = self._sag * gravity + np.copysign(self._play, gravity)
        offset = resting - setpoint
        doubt = np.minimum(np.maximum(worst - offset, -self._travel), self._travel)
        ends = self._in_flight + offset
        ends = np.concatenate([ends, ends + doubt, angles[None], coasted[None]])
        return np.array([np.minimum.reduce(ends), np.maximum.reduce(ends)])
