"""The angles that an arm may yet pass through if its setpoint froze now."""

import math

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec
from ..servos.model import Figures

# Allowed for even where the arm file claims a better servo.
SLOWEST_DELAY = 0.1  # [s]
WEAKEST_BRAKING = 7.0  # [rad/s²]
WIDEST_BACKLASH = 0.023  # [rad]
# The true sag lies between these multiples of the expected one: a payload may be unlisted or gone.
LIGHTEST_LOAD = 0.5
HEAVIEST_LOAD = 2.0

HIDDEN_SHARE = 0.25  # Of a joint's recent travel: the most sag that it may be hiding.
SETTLING_TIME = 0.5  # A joint shows its true sag only this long after it stops [s].


def widest_play(figures: Figures) -> Floats:
    """How far backlash and friction may rest a joint from its goal, either way [rad]."""
    return np.maximum(figures.backlash, WIDEST_BACKLASH) / 2 + figures.dead_band


class Envelope:
    """Tracks one arm, for the guard. Arrays have shape (N,), and are in radians."""

    def __init__(self, spec: ArmSpec, setpoint: Floats, angles: Floats, sag: Floats) -> None:
        figures = Figures.of(spec)
        delay = max(figures.delay.max(), SLOWEST_DELAY)
        braking = np.minimum(figures.acceleration, WEAKEST_BRAKING)
        self._in_flight = np.tile(setpoint, (1 + math.ceil(delay / spec.period), 1))
        self._coast = 1 / (2 * braking * spec.period**2)
        self._play = widest_play(figures)
        self._fade = math.exp(-2 * spec.period / SETTLING_TIME)
        self._angles = angles
        self._sag = sag
        self._hidden = np.zeros_like(angles)

    def update(
        self, setpoint: Floats, goal: Floats, angles: Floats, resting: Floats, sag: Floats
    ) -> Floats:
        """Return the least and greatest angle, shape (2, N).

        The servos aim at `goal`. The joints are expected to stop at `resting`, of which gravity
        accounts for `sag`.
        """
        below, above = self._doubt(setpoint, goal, resting, sag)
        self._in_flight = np.concatenate([setpoint[None], self._in_flight[:-1]])
        ends = self._in_flight + (resting - setpoint)
        coasted = self._coasted(angles)
        visited = np.concatenate([ends - below, ends + above, angles[None], coasted[None]])
        return np.array([np.minimum.reduce(visited), np.maximum.reduce(visited)])

    def _doubt(
        self, setpoint: Floats, goal: Floats, resting: Floats, sag: Floats
    ) -> tuple[Floats, Floats]:
        """How far below and above `resting` each joint may truly stop."""
        # A joint hides its true sag while it moves, and while other joints change its load.
        travel = np.abs(setpoint - self._in_flight[0])
        reloaded = (HEAVIEST_LOAD - 1) * np.abs(sag - self._sag)
        self._hidden = self._fade * self._hidden + HIDDEN_SHARE * travel + reloaded
        self._sag = sag

        light = goal + LIGHTEST_LOAD * sag
        heavy = goal + HEAVIEST_LOAD * sag
        below = resting - np.minimum(light, heavy) + self._play
        above = np.maximum(light, heavy) + self._play - resting
        return below.clip(0, self._hidden), above.clip(0, self._hidden)

    def _coasted(self, angles: Floats) -> Floats:
        """Where each joint would stop if it braked now: speed² / (2 × braking) further on."""
        stride = angles - self._angles
        self._angles = angles
        return angles + stride * np.abs(stride) * self._coast
