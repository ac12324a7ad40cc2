"""The angles that an arm may yet pass through if its setpoint froze now."""

import math

import numpy as np

from .arrays import Floats
from .servo import Figures
from .spec import ArmSpec

SLOWEST_DELAY = 0.1  # Allowed for even where the arm file claims a quicker servo [s].
WEAKEST_BRAKING = 7.0  # Likewise [rad/s²].


class Sweep:
    """Tracks one arm, for the guard."""

    def __init__(self, spec: ArmSpec, setpoint: Floats, angles: Floats) -> None:
        figures = Figures.of(spec)
        modelled = bool(figures.delay.any())
        delay = max(figures.delay.max(), SLOWEST_DELAY) if modelled else 0.0
        braking = np.minimum(figures.acceleration, WEAKEST_BRAKING if modelled else np.inf)
        self._in_flight = np.tile(setpoint, (1 + math.ceil(delay / spec.period), 1))
        self._coast = 1 / (2 * braking * spec.period**2)
        self._sag = figures.sag
        self._angles = angles

    def update(self, setpoint: Floats, angles: Floats, gravity: Floats) -> Floats:
        """Return the least and greatest angle [rad], shape (2, N). `gravity` is in N·m."""
        self._in_flight[1:] = self._in_flight[:-1]
        self._in_flight[0] = setpoint
        stride, self._angles = angles - self._angles, angles
        coasted = angles + stride * np.abs(stride) * self._coast
        ends = np.concatenate([self._in_flight + self._sag * gravity, [angles, coasted]])
        return np.array([ends.min(axis=0), ends.max(axis=0)])
