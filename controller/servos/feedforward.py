"""Gravity feedforward: aiming a soft servo past its setpoint, so that it sags onto it.

A servo under proportional control rests `sag` × torque from its goal. So for a setpoint q,

    goal = q − sag × gravity(q)
"""

import numpy as np

from ..arrays import Flags, Floats
from ..geometry.kinematics import Chain

ROUNDS = 16  # Each leaves under half of the error, even on the softest servos.


class Feedforward:
    """For servos that yield by `sag` [rad per N·m], shape (N,). A sag of 0 gets none."""

    def __init__(self, chain: Chain, sag: Floats) -> None:
        self._chain = chain
        self._sag = sag
        self._needed = bool(sag.any())

    def offset(self, setpoint: Floats) -> Floats:
        """The goal less the `setpoint` [rad]."""
        if not self._needed:
            return np.zeros_like(setpoint)
        return -self._sag * self._chain.gravity_torque(self._chain.frames(setpoint))

    def setpoint(self, goal: Floats, angles: Floats, holding: Flags) -> Floats:
        """The setpoint [rad] behind each `holding` servo's `goal`; the `angles` of the others."""
        setpoint = angles
        for _ in range(ROUNDS if holding.any() else 0):
            setpoint = np.where(holding, goal - self.offset(setpoint), angles)
        return setpoint
