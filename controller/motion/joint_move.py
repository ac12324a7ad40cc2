"""Moving each joint straight to an angle."""

from typing import TYPE_CHECKING

import numpy as np

from ..arm import STAY
from ..arrays import Floats, Ints
from ..tick import Tick
from .motion import Motion

if TYPE_CHECKING:
    from ..loop import Loop

STILL_TIME = 0.5  # With the setpoint no nearer, after which the move is over [s].


class JointMove(Motion):
    """Takes the setpoint to `angles` [rad], by at most `stride` [rad] a tick."""

    def __init__(self, loop: "Loop", angles: Floats, stride: float) -> None:
        super().__init__(loop)
        self._angles = angles
        self._stride = stride
        self._way_left = np.abs(angles - loop.reading.setpoint).sum()
        self._still_ticks = 0

    def decide(self, observed: Floats) -> tuple[Ints, float]:
        error = self._angles - self.loop.reading.setpoint
        return step_along(error, self._stride, self.loop.spec.control.min_step)

    def review(self, tick: Tick) -> None:
        way_left = np.abs(self._angles - tick.reading.setpoint).sum()
        self._still_ticks = 0 if way_left < self._way_left - 1e-6 else self._still_ticks + 1
        self._way_left = way_left

    @property
    def over(self) -> bool:
        return self._still_ticks * self.loop.spec.period >= STILL_TIME


def step_along(error: Floats, stride: float, min_step: float) -> tuple[Ints, float]:
    """The command that takes away each joint's `error`, by `stride` at most. All are [rad]."""
    distance = np.abs(error)
    # One step serves all joints, so those with less to go wait for the furthest.
    size = min(float(distance.max()), stride)
    moves = (distance >= size) & (distance > min_step / 2)
    return STAY + np.sign(error).astype(int) * moves, size
