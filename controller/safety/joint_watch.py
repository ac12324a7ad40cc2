"""Judging whether one joint follows its setpoint.

On a handful of values, plain floats are faster than arrays.
"""

import math
from collections import deque

from ..description.spec import ArmSpec
from ..errors import Cause, Fault
from ..servos.model import Figures

STALL_TIME = 0.3  # A joint has stalled if it does not move for this long [s],
LED_TIME = 0.2  # and is led for the last of it [s].
STALL_LEAD = 0.07  # Led: further from its setpoint than this, plus its play and sag [rad].
SLIGHT_LEAD = 0.02  # Never less than this, which a dead band alone can cause [rad].
STALL_MOTION = 0.012  # Does not move: by no more than this [rad].
# With gravity feedforward only an unlisted payload sags, and this much is allowed for [rad].
UNLISTED_SAG = 0.04
# A held servo's load grows faster than this with its lead; if not, the encoder is at fault [1/rad].
LEAST_STIFFNESS = 1.2
IDLE_LOAD = 0.1
NO_SAG = 1e-4  # [rad]
OVERLOAD = 0.9  # Of the torque limit, throughout STALL_TIME.
DRAG_TIME = 1.0  # The slowest servo has caught up with any setpoint older than this [s].
WRONG_WAY = 0.12  # Beyond every setpoint of the last DRAG_TIME, plus play and sag [rad].
FLED = 0.02  # A joint that has only moved away over that time needs to be just this far [rad].
JUMP = 0.1  # Beyond what the servo's top speed explains [rad].


class JointWatch:
    """Keeps the last second of joint number `index`. Angles are in radians."""

    def __init__(self, spec: ArmSpec, figures: Figures, index: int) -> None:
        self.name = spec.names[index]
        self._top_speed = float(figures.speed[index])
        self._play = float(figures.backlash[index] + figures.dead_band[index])
        self._sag = float(figures.sag[index] * figures.torque[index]) / 2  # At half its stall.
        # The lead is capped, so a higher threshold than this would never be met.
        self._highest_lead = max(0.8 * spec.control.max_lead - spec.control.max_step, SLIGHT_LEAD)
        self._lag = float(figures.lag[index])
        self._max_lead = spec.control.max_lead
        self._overload = OVERLOAD * spec.driver.torque_limit
        self._led_ticks = math.ceil(LED_TIME / spec.period) + 1
        self._stall_ticks = math.ceil(STALL_TIME / spec.period) + 1
        self._drag_ticks = math.ceil(DRAG_TIME / spec.period) + 1
        self.start(0.0, fed_forward=False)

    def start(self, angle: float, *, fed_forward: bool) -> None:
        self._slop = self._play + (min(self._sag, UNLISTED_SAG) if fed_forward else self._sag)
        # Part of a known motor's load only keeps it turning [s/rad].
        self._drag = self._lag / (2 * self._sag) if fed_forward else 0.0
        self.stall_lead = min(STALL_LEAD + self._slop, self._highest_lead)
        # Oldest first.
        self._angles = deque([angle] * self._drag_ticks, self._drag_ticks)
        self._setpoints = self._angles.copy()
        self._loads = deque([0.0] * self._stall_ticks, self._stall_ticks)
        self._when_it_moved: tuple[float, float] | None = None  # Its setpoint and load then.

    def check(
        self, angle: float, setpoint: float, load: float | None, elapsed: float
    ) -> Fault | None:
        """Take a reading that came `elapsed` [s] after the last, and say what is wrong."""
        travel = angle - self._angles[-1]
        change = abs(travel)
        self._angles.append(angle)
        self._setpoints.append(setpoint)
        self._loads.append(0.0 if load is None else abs(load - self._drag * travel / elapsed))
        if load is not None and (change or not self._when_it_moved):
            self._when_it_moved = setpoint, load
        if change > JUMP + self._top_speed * elapsed:
            return Fault(Cause.ENCODER_JUMP, self.name, f"{change:.3g} rad in one tick")
        return self._wrong_way() or self._stall(load) or self._overloaded()

    def trailing(self) -> bool:
        """Whether it is so far from its setpoint that it must be moving, or pushing."""
        return abs(self._setpoints[-1] - self._angles[-1]) > self.stall_lead

    def still(self) -> bool:
        """Whether it has just stood still for two ticks."""
        return self._motion(3) <= STALL_MOTION

    def held_up(self, sag: float) -> bool:
        """Whether it strains, still and off its setpoint, on the side away from its `sag`."""
        offset = self._angles[-1] - self._setpoints[-1]
        sags_there = offset * sag > 0 and abs(sag) > NO_SAG
        off = abs(offset) > SLIGHT_LEAD + self._play and not sags_there
        return off and self._loads[-1] > IDLE_LOAD and self.still()

    def _motion(self, ticks: int) -> float:
        angles = list(self._angles)[-ticks:]
        return max(angles) - min(angles)

    def _wrong_way(self) -> Fault | None:
        angle = self._angles[-1]
        if angle < self._setpoints[-1]:
            astray = min(self._setpoints) - angle
            fled = self._angles[0] - angle
        else:
            astray = angle - max(self._setpoints)
            fled = angle - self._angles[0]
        # No setpoint leads by more than the cap, wherever earlier ones lay.
        off = abs(angle - self._setpoints[-1])
        outrun = off - self._max_lead
        # The lead cap stops a reversed joint early, so one that only ever fled counts sooner.
        if max(astray, outrun) > WRONG_WAY + self._slop or min(astray, fled) > FLED + self._slop:
            return Fault(Cause.WRONG_WAY, self.name, f"{off:.3g} rad off")
        return None

    def _stall(self, load: float | None) -> Fault | None:
        if not self.trailing() or self._motion(self._stall_ticks) > STALL_MOTION:
            return None
        angle = self._angles[-1]
        setpoints = list(self._setpoints)[-self._led_ticks :]
        lead = max(min(setpoints) - angle, angle - max(setpoints))
        if lead <= self.stall_lead:
            return None
        frozen = self._motion(self._led_ticks) == 0 and self._effortless(load)
        cause = Cause.ENCODER_FROZEN if frozen else Cause.STALL
        return Fault(cause, self.name, f"{lead:.3g} rad behind")

    def _effortless(self, load: float | None) -> bool:
        """Whether its setpoint has gone ahead since it last moved, and its load has not kept up."""
        if load is None or not self._when_it_moved or abs(load) >= self._overload:
            return False
        setpoint, earlier_load = self._when_it_moved
        advance = self._setpoints[-1] - setpoint
        return (load - earlier_load) * advance < LEAST_STIFFNESS * advance * advance

    def _overloaded(self) -> Fault | None:
        if (least := min(self._loads)) >= self._overload:
            return Fault(Cause.OVERLOAD, self.name, f"{least:.3g} of its stall torque")
        return None
