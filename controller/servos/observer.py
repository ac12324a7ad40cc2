"""Watching an arm: where it is, where it will come to rest, and what it may pass on the way."""

import numpy as np

from ..arm import Reading
from ..arrays import Floats
from ..description.spec import ArmSpec
from ..geometry.kinematics import Chain
from ..safety.envelope import Envelope, widest_play
from .compensation import Compensator
from .model import Figures

LEARNING_TIME = 2.0  # Over which a joint's softness is learned [s].
SOFTNESS_RANGE = (0.5, 3.0)


class Observer:
    """Starts from the first `reading` with torque on. Angles have shape (N,), in radians."""

    def __init__(self, spec: ArmSpec, chain: Chain, reading: Reading) -> None:
        figures = Figures.of(spec)
        self._chain = chain
        self._compensate = spec.control.compensate
        self._figures = figures
        # A servo with feedforward steers by the encoder that we read, which hides its backlash.
        self._half_backlash = figures.backlash / 2 * (reading.feedforward is None)
        self._play = widest_play(figures)
        self._learning_rate = spec.period / LEARNING_TIME
        # Each joint's sag as watched, over what its figures and the listed masses predict.
        self.softness = np.ones(chain.count)
        frames = chain.frames(reading.angles)
        self.sag = self._sag_under(chain.gravity_torque(frames))  # At rest, from the goal.
        self.observed = reading.angles  # What a policy is shown.
        self.resting = reading.angles  # Where the joints would stop if the setpoint froze.
        self.frames = frames  # Of the measured angles.
        self.observed_frames = frames
        self.envelope = np.array([reading.angles, reading.angles])  # See `Envelope`.
        self._offset = reading.angles - reading.setpoint
        self._compensator = Compensator(spec, reading.goal, reading.angles - self.sag)
        self._envelope = Envelope(spec, reading.setpoint, reading.angles, self.sag)

    def update(self, reading: Reading) -> None:
        """Take each tick's reading."""
        chain = self._chain
        setpoint = reading.setpoint
        goal = reading.goal
        angles = reading.angles
        frames = chain.frames(np.array([angles, setpoint + self._offset]))
        gravity = chain.gravity_torque(frames)
        present_sag, self.sag = self._sag_under(gravity)
        self.frames = frames[0]
        if self._compensate:
            resting = self._compensator.update(goal, angles - present_sag) + self.sag
            self._learn(self._figures.sag * gravity[0], self._compensator.offset)
            self.observed = resting
            self.observed_frames = chain.frames(resting)
        else:
            resting = goal + self.sag
            self.observed = angles
            self.observed_frames = self.frames
        self.resting = resting
        self._offset = resting - setpoint
        self.envelope = self._envelope.update(setpoint, goal, angles, resting, self.sag)

    def _sag_under(self, gravity: Floats) -> Floats:
        figures = self._figures
        slack = self._half_backlash * figures.pressed(gravity)
        return self.softness * figures.sag * gravity + slack

    def _learn(self, listed: Floats, unexplained: Floats) -> None:
        """Normalised least mean squares. A sag that is lost in the play teaches little."""
        gradient = listed * unexplained / (listed * listed + self._play * self._play)
        self.softness = (self.softness + self._learning_rate * gradient).clip(*SOFTNESS_RANGE)
