"""Geared DC motors under an STS3215's proportional controller.

This shares nothing with the host's servo model, so that it can show where that model is wrong.
"""

from typing import NamedTuple

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec
from ...controller.drivers.encoders import COUNT
from ...controller.servos.model import SUBSTEP
from .drives import Demand
from .gears import Gears, Response

DUTY_PER_RADIAN = 0.166  # For each unit of gain.
MAX_DUTY = 0.97
DEAD_BAND = 1  # Each way [counts].
STILL = 50 * COUNT  # A slower servo counts as stalled [rad/s].
SEATING_TORQUE = 0.02  # Holds a link against one side of its backlash [N·m].


class Motor(NamedTuple):
    """A motor and its gearbox, as seen at the output."""

    torque_constant: float  # [N·m/A], and so also the back-EMF [V·s/rad].
    resistance: float  # [Ω]
    armature: float  # [kg·m²]
    coulomb: float  # [N·m]
    viscous: float  # [N·m·s/rad]


# Fitted to real servos by Rhoban's BAM project.
STS3215_7V4 = Motor(1.21, 2.68, 0.0284, 0.052, 0.059)
STS3215_12V = Motor(1.44, 2.03, 0.0325, 0.196, 0.030)


class DcDrive:
    """One `motor` for each joint of `spec`, which gives the delay and backlash. See `Drive`.

    `strength` multiplies each joint's torques. The public arrays, shape (N,), stand for the servos'
    registers, and are set between substeps.
    """

    def __init__(self, spec: ArmSpec, motor: Motor, strength: Floats) -> None:
        count = len(spec.joints)
        self.gain = np.zeros(count)
        self.duty_cap = np.zeros(count)
        self.speed_cap = np.zeros(count)  # Of the ramp [rad/s].
        self.acceleration = np.zeros(count)  # Of the ramp [rad/s²].
        self.overload_duty = np.ones(count)  # Above it, a stalled servo's overload timer runs.
        self.overload_time = np.zeros(count)  # [s]
        self.protected_duty = np.zeros(count)  # Takes the cap's place after a trip.
        self.tripped = np.zeros(count, dtype=bool)

        self._gears = Gears(
            spec, motor.armature * strength, motor.coulomb * strength, motor.viscous * strength
        )
        self._torque_per_volt = strength * motor.torque_constant / motor.resistance
        self._back_emf_damping = self._torque_per_volt * motor.torque_constant
        self._half_backlash = np.ones(count) * spec.servo.backlash / 2
        self._delay = np.rint(np.ones(count) * spec.servo.delay / SUBSTEP).astype(int)
        self._joints = np.arange(count)
        self._duty = np.zeros(count)
        self._strained = np.zeros(count)  # [s]
        self.place(spec.rest, np.zeros(count))

    def place(self, pose: Floats, gravity: Floats) -> None:
        self.bear(gravity)
        self._goals = np.tile(pose, (self._delay.max() + 1, 1))  # Newest first.
        self._ramp = pose.copy()
        self._ramp_speed = np.zeros_like(pose)
        self._gears.speed = np.zeros_like(pose)
        self._play = (self._least_play + self._most_play) / 2  # The link less its gear [rad].

    def shift(self, joint: int, angle: float) -> None:
        """Move one servo's ramp and its delayed goals by `angle` [rad], as a miscount does."""
        self._ramp[joint] += angle
        self._goals[:, joint] += angle

    def bear(self, gravity: Floats) -> None:
        self._gravity = gravity
        seated = np.minimum(np.maximum(gravity / SEATING_TORQUE, -1.0), 1.0)
        loose = 1 - np.abs(seated)
        self._least_play = (seated - loose) * self._half_backlash
        self._most_play = (seated + loose) * self._half_backlash

    def longest_step(self, demand: Demand) -> int:
        return 1

    def respond(self, pose: Floats, demand: Demand, substeps: int) -> Response:
        powered = demand.powered
        self._advance_ramp(demand.goal)
        if not powered.all():
            self._goals[:, ~powered] = pose[~powered]
            self._ramp = np.where(powered, self._ramp, pose)
            self._ramp_speed *= powered

        error = np.rint((self._ramp - pose) / COUNT)
        error *= np.abs(error) > DEAD_BAND
        cap = np.where(self.tripped, self.protected_duty, np.minimum(self.duty_cap, MAX_DUTY))
        duty = DUTY_PER_RADIAN * COUNT * self.gain * error
        self._duty = np.minimum(np.maximum(duty, -cap), cap)
        self._time_overload()

        torque = self._torque_per_volt * self._duty * demand.voltage
        return self._gears.respond(torque + self._gravity, self._back_emf_damping * powered)

    def _advance_ramp(self, goal: Floats) -> None:
        self._goals[1:] = self._goals[:-1]
        self._goals[0] = goal
        remaining = self._goals[self._delay, self._joints] - self._ramp
        distance = np.abs(remaining)
        change = self.acceleration * SUBSTEP
        # Braking in whole substeps takes half a substep longer than braking smoothly.
        stoppable = np.sqrt(change * change / 4 + 2 * self.acceleration * distance) - change / 2
        speed = np.minimum(np.minimum(stoppable, self.speed_cap), distance / SUBSTEP)
        wanted = np.copysign(speed, remaining) - self._ramp_speed
        self._ramp_speed += np.minimum(np.maximum(wanted, -change), change)
        self._ramp += self._ramp_speed * SUBSTEP

    def _time_overload(self) -> None:
        straining = (np.abs(self._duty) > self.overload_duty) & (np.abs(self._gears.speed) < STILL)
        self._strained = (self._strained + SUBSTEP) * straining
        self.tripped |= self._strained > self.overload_time

    def through_backlash(self, move: Floats) -> Floats:
        play = np.minimum(np.maximum(self._play - move, self._least_play), self._most_play)
        return move + play - self._play

    def commit(self, pose: Floats, gear_move: Floats, link_move: Floats, demand: Demand) -> None:
        self._gears.speed = gear_move / SUBSTEP
        self._play += link_move - gear_move

    def load(self, pose: Floats, demand: Demand) -> Floats:
        return self._duty * demand.powered
