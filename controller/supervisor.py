"""The supervisor: watches every reading and latches a stop at the first sign of trouble."""

import math
from collections import deque
from enum import Enum

import numpy as np

from .arm import Reading
from .arrays import Flags
from .errors import Cause, Fault, SafetyStop
from .servo import Figures
from .spec import ArmSpec

STALL_TIME = 0.3  # A joint that is led and does not move for this long has stalled [s].
STALL_LEAD = 0.07  # Led: further from its setpoint than this, plus its play and sag [rad].
SLIGHT_LEAD = 0.02  # Never less than this, which a dead band alone can cause [rad].
STALL_MOTION = 0.012  # Does not move: by no more than this [rad].
IDLE_LOAD = 0.1  # A stalled servo pushes harder than this; if not, the encoder is at fault.
OVERLOAD = 0.9  # Of the torque limit, throughout STALL_TIME.
DRAG_TIME = 1.0  # The slowest servo has caught up with any setpoint older than this [s].
WRONG_WAY = 0.12  # Beyond every setpoint of the last DRAG_TIME, plus play and sag [rad].
FLED = 0.02  # Or this far, having moved away from its setpoint over that time [rad].
JUMP = 0.1  # Beyond what the servo's top speed explains [rad].
STALE_TIME = 0.1  # A reading may be this old [s], or two ticks if that is longer.
MISSED_TICKS = 5  # Overruns in a row.
MISSED_TIME = 0.5  # Or a single one this long [s].
# When joints differ in what is wrong, the cause that best explains the others is reported.
PRECEDENCE = (
    Cause.ENCODER_JUMP,
    Cause.WRONG_WAY,
    Cause.ENCODER_FROZEN,
    Cause.STALL,
    Cause.OVERLOAD,
)


class State(Enum):
    IDLE = "idle"  # Watching an arm that has not been enabled.
    RUNNING = "running"
    STOPPED = "stopped"  # Final: only a new loop enables the arm again.


class _Joint:
    """Judges one joint's motion. On a handful of values, plain floats are faster than arrays."""

    def __init__(self, spec: ArmSpec, figures: Figures, index: int) -> None:
        self._name = spec.names[index]
        self._top_speed = float(figures.speed[index])
        # Sag is allowed for up to half the stall torque.
        slop = figures.backlash + figures.dead_band + figures.sag * figures.torque / 2
        self._slop = float(slop[index])
        # The lead is capped, so a higher threshold than this would never be met.
        highest = 0.8 * spec.control.max_lead - spec.control.max_step
        self.stall_lead = min(STALL_LEAD + self._slop, max(highest, SLIGHT_LEAD))
        self._overload = OVERLOAD * spec.driver.torque_limit
        self._stall_ticks = math.ceil(STALL_TIME / spec.period) + 1
        self._drag_ticks = math.ceil(DRAG_TIME / spec.period) + 1

    def start(self, angle: float) -> None:
        # Oldest first.
        self._angles = deque([angle] * self._drag_ticks, self._drag_ticks)
        self._setpoints = self._angles.copy()
        self._loads = deque([0.0] * self._stall_ticks, self._stall_ticks)

    def check(
        self, angle: float, setpoint: float, load: float | None, elapsed: float
    ) -> Fault | None:
        change = abs(angle - self._angles[-1])
        self._angles.append(angle)
        self._setpoints.append(setpoint)
        self._loads.append(abs(load or 0.0))
        if change > JUMP + self._top_speed * elapsed:
            return Fault(Cause.ENCODER_JUMP, self._name, f"{change:.3g} rad in one tick")
        if angle < setpoint:
            astray, fled = min(self._setpoints) - angle, self._angles[0] - angle
        else:
            astray, fled = angle - max(self._setpoints), angle - self._angles[0]
        # The lead cap stops a reversed joint early, so one that only ever fled counts sooner.
        if astray > WRONG_WAY + self._slop or min(astray, fled) > FLED + self._slop:
            return Fault(Cause.WRONG_WAY, self._name, f"{astray:.3g} rad off")
        stuck = change <= STALL_MOTION and abs(setpoint - angle) > self.stall_lead
        if stuck and (fault := self._stall(senses_load=load is not None)):
            return fault
        if (least := min(self._loads)) >= self._overload:
            return Fault(Cause.OVERLOAD, self._name, f"{least:.3g} of its stall torque")
        return None

    def _stall(self, senses_load: bool) -> Fault | None:
        angles = list(self._angles)[-self._stall_ticks :]
        setpoints = list(self._setpoints)[-self._stall_ticks :]
        lead = max(min(setpoints) - max(angles), min(angles) - max(setpoints))
        if lead <= self.stall_lead or (motion := max(angles) - min(angles)) > STALL_MOTION:
            return None
        idle = senses_load and max(self._loads) < IDLE_LOAD and motion == 0
        cause = Cause.ENCODER_FROZEN if idle else Cause.STALL
        return Fault(cause, self._name, f"{lead:.3g} rad behind")


class Supervisor:
    def __init__(self, spec: ArmSpec) -> None:
        self.spec = spec
        self.state = State.IDLE
        self.fault: Fault | None = None
        figures = Figures.of(spec)
        self._joints = [_Joint(spec, figures, index) for index in range(len(spec.joints))]
        self._stall_lead = np.array([joint.stall_lead for joint in self._joints])
        self._last: Reading | None = None
        self._overruns = 0

    def start(self, reading: Reading) -> None:
        """Begin to judge motion, from the first reading after torque came on."""
        self._raise_if_stopped()
        self.state = State.RUNNING
        for joint, angle in zip(self._joints, reading.angles.tolist(), strict=True):
            joint.start(angle)
        self._last = None

    def stop(self, fault: Fault) -> SafetyStop:
        """Latch `fault`, unless another came first, and return the error to raise."""
        self.state, self.fault = State.STOPPED, self.fault or fault
        return SafetyStop(self.fault)

    def check(self, reading: Reading, now: float, lateness: float = 0.0) -> None:
        """Raise SafetyStop if anything is wrong, or ever was. `lateness` is the tick's [s]."""
        self._raise_if_stopped()
        fault = self._health(reading) or self._timing(reading, now, lateness)
        if fault is None and self.state is State.RUNNING:
            fault = self._motion(reading)
        if fault:
            raise self.stop(fault)
        self._last = reading

    def led(self, reading: Reading) -> Flags:
        """Which joints are so far from their setpoint that they must be moving, or pushing."""
        return np.abs(reading.setpoint - reading.angles) > self._stall_lead

    def _raise_if_stopped(self) -> None:
        if self.fault:
            raise SafetyStop(self.fault)

    def _health(self, reading: Reading) -> Fault | None:
        if reading.faults:
            return reading.faults[0]
        parts = reading.angles, reading.setpoint, reading.load, reading.temperature, reading.voltage
        table: list[list[float]] = [[] if part is None else part.tolist() for part in parts]
        *_, heats, volts = table
        for values in table:
            if not math.isfinite(sum(values)):
                joint = int(np.argmax(np.abs(values)))  # Not-a-number counts as the greatest.
                return self._blame(Cause.NOT_FINITE, joint, f"{values[joint]:.3g} in its reading")
        driver = self.spec.driver
        for joint, heat in enumerate(heats):
            if heat > driver.max_temperature:
                return self._blame(Cause.HEAT, joint, f"{heat:.3g} °C")
        for joint, voltage in enumerate(volts):
            if not driver.voltage[0] <= voltage <= driver.voltage[1]:
                return self._blame(Cause.VOLTAGE, joint, f"{voltage:.3g} V")
        return None

    def _blame(self, cause: Cause, joint: int, detail: str) -> Fault:
        return Fault(cause, self.spec.names[joint], detail)

    def _timing(self, reading: Reading, now: float, lateness: float) -> Fault | None:
        self._overruns = self._overruns + 1 if lateness > self.spec.period else 0
        if self._overruns >= MISSED_TICKS or lateness > MISSED_TIME:
            return Fault(Cause.DEADLINES, detail=f"{lateness * 1000:.0f} ms late")
        if not (age := now - reading.time) <= max(STALE_TIME, 2 * self.spec.period):
            return Fault(Cause.ENCODER_STALE, detail=f"{age * 1000:.0f} ms old")
        return None

    def _motion(self, reading: Reading) -> Fault | None:
        if not reading.enabled:
            return Fault(Cause.DEVICE_RESET)
        elapsed = max(reading.time - self._last.time if self._last else 0.0, self.spec.period)
        loads = [None] * len(self._joints) if reading.load is None else reading.load.tolist()
        rows = zip(
            self._joints, reading.angles.tolist(), reading.setpoint.tolist(), loads, strict=True
        )
        faults = [
            fault
            for joint, angle, setpoint, load in rows
            if (fault := joint.check(angle, setpoint, load, elapsed))
        ]
        return min(faults, key=lambda fault: PRECEDENCE.index(fault.cause), default=None)
