"""Measuring each PWM servo over its travel, under the guard and the supervisor."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from ....controller.arm import STAY
from ....controller.drivers.pico.arm import PicoArm
from ....controller.loop import Loop
from ....controller.servos.model import Figures
from .pico_taps import RawBoard

SPEED = 0.6  # [rad/s]
START_TIME = 0.5  # By when any servo is under way [s].
END_TIME, END_MOTION = 0.15, 0.01  # Led for this long [s] and moving less [rad]: its travel ends.
BACK_OFF = 0.04  # From such an end [rad].


@dataclass
class PulseSurvey:
    """What is known of one joint."""

    points: list[tuple[float, float]] = field(default_factory=list)  # Unloaded angle, pulse [µs].
    ends: list[float] = field(default_factory=lambda: [-math.inf, math.inf])  # Where found [rad].

    def line(self) -> tuple[float, float]:
        """The pulse at angle 0 [µs] and the slope [µs/rad]."""
        angles, pulses = np.transpose(self.points)
        slope, zero = np.polyfit(angles, pulses, 1)
        return float(zero), float(slope)


def sweep(loop: Loop, arm: PicoArm, travels: list[PulseSurvey], reach: float) -> None:
    """Turn one joint at a time up to `reach` [rad] each way from home, adding to `travels`."""
    home, board, sag = (
        arm.spec.column("home"),
        RawBoard(arm.port, arm.spec),
        Figures.of(arm.spec).sag,
    )
    loop.move_to(home)
    for joint, travel in enumerate(travels):
        for side, way in enumerate((-1, 1)):
            if _turn(loop, joint, way, home[joint] + way * reach):
                pose = loop.reading.angles.copy()
                travel.ends[side] = pose[joint] = pose[joint] - way * BACK_OFF
                loop.move_to(pose, SPEED)
            loop.wait(START_TIME + END_TIME)
            angles = loop.reading.angles
            unloaded = angles - sag * loop.chain.gravity_torque(loop.chain.frames(angles))
            travel.points.append((unloaded[joint], board.sample()[2][joint]))
        loop.move_to(home, SPEED)


def _turn(loop: Loop, joint: int, way: int, goal: float) -> bool:
    """Go as near `goal` [rad] as the guard allows; return whether the servo gave out sooner."""
    period, action = loop.spec.period, loop.stay.copy()
    action[joint] += way
    recent: deque[float] = deque(maxlen=math.ceil(END_TIME / period - 1e-9) + 1)
    ticks, size = 0, min(SPEED * period, loop.spec.control.max_step)
    while way * (goal - loop.reading.setpoint[joint]) > 0:
        tick = loop.tick(lambda _: (action, size))
        ticks += 1
        recent.append(tick.reading.angles[joint])
        if tick.sent[joint] == STAY or tick.sent_size < size:
            return False
        # Sooner than the supervisor, which would call this a stall.
        if ticks * period > START_TIME and abs(recent[-1] - recent[0]) < END_MOTION:
            loop.arm.hold(relax=True)
            return True
    return False
