"""Keeping the measured angles on a pose that moves, with left, stay and right."""

import numpy as np

from ..arm import STAY
from ..arrays import Floats, Ints
from ..geometry.goal import TURN_LEVER
from ..loop import Loop
from ..servos.compensation import model_substeps
from ..servos.model import FRICTION, Figures, Servos
from ..tick import Tick
from .stepping import nearest_step

TRIM_TIME = 0.35  # Time constant with which a joint's shortfall is made up [s].
REVERSAL = 0.002  # Friction is taken to change sides over this much of a turn [rad].
# A servo hunts while it turns a loose joint, unless its goal gives way by this share of the swing.
YIELD = 0.6
# What an error costs, beside one that takes the tip off its line.
ALONG_WEIGHT = 0.6  # One along the line.
ANGLE_WEIGHT = 0.2  # One in the tool's orientation.
LOOSE_WEIGHT = 0.8  # A loose joint's own, at its distance from the tip.
JOINT_WEIGHT = 0.03  # Any joint's own, in reaches a radian.


class Tracker:
    """Sends each joint the pose, a push against its friction, and what it still falls short by.

    The shortfall is measured against a model servo. `Loop.observed` learns it slowly while a joint
    moves, since a fast move mostly shows the model's errors. A slow and steady one does not.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        period = loop.spec.period
        self._figures = figures = Figures.of(loop.spec)
        self._substeps = model_substeps(period)
        self._gain = -np.expm1(-period / TRIM_TIME)
        self._friction = FRICTION * figures.torque * figures.sag  # How far it holds a joint [rad].
        # A servo with feedforward steers by the encoder that we read, beyond its gears' play.
        self._hunts = loop.reading.feedforward is not None
        offset = loop.observed - loop.reading.setpoint
        # The part of each setpoint that only pushes against friction [rad].
        self._push = np.clip(-offset, -self._friction, self._friction)
        self._offset = offset + self._push  # Each angle less the model's [rad].
        at_rest = loop.reading.angles - self._offset
        self._model = Servos(figures, at_rest, period / self._substeps)
        self._next_push = self._push

    def command(self, here: Floats, there: Floats) -> tuple[Ints, float]:
        """The step that takes the pose from `here` to `there` [rad]. Call it on every tick."""
        reading = self._loop.reading
        self._model.turn(reading.setpoint - self._push, self._substeps)
        surprise = reading.angles - self._model.motor - self._offset
        loose = self._looseness()
        give = YIELD * loose * self._hunts
        self._offset = self._offset + self._gain * (1 - give) * surprise
        course = there - here
        push = self._push + course * (2 * self._friction / REVERSAL)
        self._next_push = push.clip(-self._friction, self._friction)
        wanted = there - self._offset + self._next_push + give * surprise
        turn = wanted - reading.setpoint
        return self._step_within_limits(turn, course, self._effect(course, loose))

    def _step_within_limits(self, turn: Floats, then: Floats, effect: Floats) -> tuple[Ints, float]:
        """`nearest_step`, less any joint at its limit: the guard would stop all for its sake."""
        loop = self._loop
        setpoint, angles = loop.reading.setpoint, loop.reading.angles
        while True:
            action, size = nearest_step(turn, then, effect, loop.spec.control.max_step)
            move = action - STAY
            allowed = loop.guard.within_limits(
                setpoint[None],
                angles[None],
                loop.observer.envelope[:, None],
                move,
                np.array([size]),
            )[0]
            if np.array_equal(allowed, move):
                return action, size
            turn = turn * (allowed == move)

    def _looseness(self) -> Floats:
        """0 to 1. Gravity holds most joints against one side of their gears' play; some rattle."""
        gravity = self._loop.chain.gravity_torque(self._loop.observer.frames)
        return 1 - np.abs(self._figures.pressed(gravity))

    def review(self, tick: Tick) -> float:
        """The share of the step that the guard let through."""
        share = 1.0
        if tick.blocked:
            share = tick.sent_size / tick.asked_size if (tick.sent != STAY).any() else 0.0
        self._push = self._push + share * (self._next_push - self._push)
        return share

    def _effect(self, course: Floats, loose: Floats) -> Floats:
        """What an error in each joint costs [m/rad], shape (6 + N, N), on this `course` [rad]."""
        chain = self._loop.chain
        frames = self._loop.observer.frames
        jacobian = chain.jacobian(frames)
        ahead = jacobian @ course
        ahead /= np.linalg.norm(ahead) + 1e-9
        linear = jacobian - (1 - ALONG_WEIGHT) * np.outer(ahead, ahead @ jacobian)
        angular = chain.axes(frames) * (ANGLE_WEIGHT * TURN_LEVER * chain.reach)
        levers = np.linalg.norm(jacobian, axis=0)
        own = np.diag(JOINT_WEIGHT * chain.reach + LOOSE_WEIGHT * loose * levers)
        return np.concatenate([linear, angular, own])
