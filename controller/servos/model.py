"""The one servo model: dead band, delay, a ramp that brakes ahead of the goal, lag, then play.

The encoder sits on the output, so it sees backlash and sag.
"""

import math
from dataclasses import dataclass, fields
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..description.spec import ArmSpec

SUBSTEP = 0.01  # [s]
FRICTION = 0.02  # Share of the stall torque that presses the gears fully to one side of their play.

Rows: TypeAlias = Ints | Flags | slice | EllipsisType


@dataclass(frozen=True)
class Figures:
    """The arm file's [servo] figures as arrays that broadcast to [..., N]."""

    delay: Floats
    acceleration: Floats
    lag: Floats
    speed: Floats
    backlash: Floats
    dead_band: Floats
    sag: Floats
    torque: Floats
    resolution: Floats
    noise: Floats

    @classmethod
    def of(cls, spec: ArmSpec) -> "Figures":
        ones = np.ones(len(spec.joints))
        return cls(*(ones * getattr(spec.servo, field.name) for field in fields(cls)))

    def pressed(self, torque: Floats) -> Floats:
        """How far to one side of their play an outside `torque` [N·m] holds the gears: −1 to 1."""
        return np.tanh(torque / (FRICTION * self.torque))

    def encode(self, angles: Floats, rng: np.random.Generator) -> Floats:
        """What encoders read at the true `angles` [rad]."""
        noisy = angles + self.noise * rng.standard_normal(angles.shape)
        unit = np.maximum(self.resolution, 1e-12)
        return np.rint(noisy / unit) * unit


class Servos:
    """The state of servos of any shape [..., N], advanced in fixed substeps [s].

    `goal` has passed the dead band, `motor` is where they would be with no load and no play, `bias`
    is what the load adds to that, and `angles` is the output [rad].
    """

    def __init__(self, figures: Figures, angles: Floats, substep: float = SUBSTEP) -> None:
        self.figures, self.substep = figures, substep
        shape = np.broadcast_shapes(angles.shape, *(np.shape(f) for f in vars(figures).values()))
        self.angles = np.broadcast_to(angles, shape).astype(float)
        self.motor, self._ramp, self.goal = (self.angles.copy() for _ in range(3))
        self._stride = np.zeros(shape)  # The ramp's speed [rad per substep].
        self.bias, self._play = np.zeros(shape), np.zeros(shape)

        late = np.broadcast_to(figures.delay / substep, shape)
        depth = math.floor(late.max()) + 2
        self._history = np.repeat(self.goal[None], depth, axis=0)  # Newest first.
        ages = np.arange(depth).reshape(-1, *(1,) * len(shape))
        self._taps = np.maximum(1 - np.abs(ages - late), 0)
        # In the state's own shape, because NumPy takes twice as long when it has to broadcast.
        ones = np.ones(shape)
        self._band = ones * figures.dead_band
        self._kick = ones * figures.acceleration * substep**2
        self._half_kick = self._kick / 2
        self._top = ones * figures.speed * substep
        self._follow = ones * -np.expm1(-substep / np.maximum(figures.lag, 1e-9))
        self.bear(np.zeros(shape))

    def bear(self, torque: Floats) -> None:
        """Set the outside torque [N·m] that the following substeps work against."""
        figures = self.figures
        pressed = figures.pressed(torque)
        self.bias = figures.sag * torque + pressed * figures.backlash / 2
        self._play = (1 - np.abs(pressed)) * figures.backlash / 2

    def place(self, angles: Floats, rows: Rows = ...) -> None:
        """Put the chosen servos at rest, with `angles` as both their goal and their output."""
        for state in (self.angles, self.motor, self._ramp, self.goal):
            state[rows] = angles
        for past in self._history:
            past[rows] = angles
        self._stride[rows] = 0

    def state(self) -> dict[str, Floats]:
        """The motion in flight, as a checkpoint stores it."""
        return {
            "goal": self.goal,
            "history": self._history,
            "ramp": self._ramp,
            "stride": self._stride,
            "motor": self.motor,
            "angles": self.angles,
        }

    def restore(self, state: dict[str, Floats]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]

    def turn(self, goal: Floats, substeps: int) -> None:
        """Have `motor` follow `goal` [rad] for some substeps, leaving `angles` as they are."""
        kick, half_kick, history = self._kick, self._half_kick, self._history
        self.goal = np.minimum(np.maximum(self.goal, goal - self._band), goal + self._band)
        for _ in range(substeps):
            history[1:] = history[:-1]
            history[0] = self.goal
            error = np.add.reduce(history * self._taps) - self._ramp
            distance = np.abs(error)
            # The fastest stride from which whole substeps of braking still stop at the goal.
            braking = np.sqrt(half_kick * half_kick + kick * (distance + distance)) - half_kick
            wanted = np.copysign(np.minimum(np.minimum(braking, distance), self._top), error)
            self._stride = np.minimum(np.maximum(wanted, self._stride - kick), self._stride + kick)
            self._ramp += self._stride
            self.motor += self._follow * (self._ramp - self.motor)

    def advance(self, goal: Floats, substeps: int = 1) -> Floats:
        """Follow `goal` [rad] for some substeps and return the output angles."""
        self.turn(goal, substeps)
        centre = self.motor + self.bias
        self.angles = np.minimum(np.maximum(self.angles, centre - self._play), centre + self._play)
        return self.angles
