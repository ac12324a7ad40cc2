"""Lag compensation: where the arm will come to rest, given the commands still in flight.

A policy that sees raw encoders keeps pushing while a slow servo catches up, overshoots, and circles
for ever. It is shown the setpoint instead, plus a low-passed difference between the encoders and
a model servo given the same commands. That difference carries sag, backlash and model error.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec
from .model import Figures, Rows, Servos

OFFSET_TIME = 0.14  # Time constant of the low-pass, for a joint at rest [s].
# A moving joint shows the model's errors more than its own offset, so the low-pass slows down.
HALVING_SPEED = 0.1  # At which it is half as quick [rad/s].
RINGING_TIME = 0.14  # Time constant with which a joint that has stopped is trusted again [s].
MODEL_SUBSTEP = 0.025  # At most [s].
# The real servo may be faster or slower than its file says, so the model runs at all these paces.
PACES = np.array([1.0, 0.15, 0.3, 0.5, 0.72, 1.3, 1.65, 2.1])
MEMORY_TIME = 5.0  # Over which each pace's fit is judged [s].


def model_substeps(period: float) -> int:
    """How many a model servo takes in a tick of `period` [s]."""
    return int(np.ceil(period / MODEL_SUBSTEP - 1e-9))


class Compensator:
    """For arms at `setpoint` and measured `angles`, both of shape [..., N] [rad]."""

    def __init__(self, spec: ArmSpec, setpoint: Floats, angles: Floats) -> None:
        figures, period = Figures.of(spec), spec.period
        self._substeps = model_substeps(period)
        pace = PACES.reshape(-1, *(1,) * setpoint.ndim)
        paced = replace(
            figures,
            delay=figures.delay * pace,
            lag=figures.lag * pace,
            acceleration=figures.acceleration / pace,
        )
        self._models = Servos(paced, setpoint, period / self._substeps)
        self._gain = -np.expm1(-period / OFFSET_TIME)
        self._keep = np.exp(-period / MEMORY_TIME)
        self._halving_stride = HALVING_SPEED * period
        self._calming = np.exp(-period / RINGING_TIME)
        self._stir = np.zeros(setpoint.shape)  # Recent speed, in HALVING_SPEEDs.
        self._offsets = angles - self._models.motor
        self._misfit = np.zeros_like(self._offsets)
        self.offset: Floats = angles - setpoint  # What the model servo does not explain [rad].

    def restart(self, angles: Floats, rows: Rows) -> None:
        """Forget the motion of the chosen arms, which now rest at `angles`."""
        chosen = np.zeros(self._offsets.shape, dtype=bool)
        chosen[:, rows] = True
        everywhere = np.zeros_like(self._offsets)
        everywhere[:, rows] = angles
        self._models.place(everywhere[chosen], chosen)
        self._offsets[chosen] = 0
        self._stir[rows] = 0

    def state(self) -> dict[str, Any]:
        """What it has seen and learned, as a checkpoint stores it."""
        return {
            "models": self._models.state(),
            "stir": self._stir,
            "offsets": self._offsets,
            "misfit": self._misfit,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._models.restore(state["models"])
        self._stir = state["stir"]
        self._offsets = state["offsets"]
        self._misfit = state["misfit"]

    def update(self, setpoint: Floats, angles: Floats) -> Floats:
        """Take the setpoint of the tick just ended and the fresh angles; return the estimate."""
        before = self._models.motor[0].copy()
        self._models.turn(setpoint, self._substeps)
        stride = np.abs(self._models.motor[0] - before) / self._halving_stride
        self._stir = np.maximum(self._calming * self._stir, stride)
        surprise = angles - self._models.motor - self._offsets
        self._offsets += surprise * (self._gain / (1 + self._stir * self._stir))
        self._misfit = self._keep * self._misfit + surprise * surprise
        # Weights, not a winner, so that the estimate never jumps from one pace to another.
        spread = self._misfit + 1e-9
        spread *= spread
        weights = 1 / (spread * spread)
        self.offset = np.add.reduce(weights * self._offsets) / np.add.reduce(weights)
        return self._models.goal[0] + self.offset
