"""The supervisor: watches every reading and latches a stop at the first sign of trouble."""

import math
from enum import Enum

import numpy as np

from .arm import Reading
from .arrays import Flags, Floats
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


class State(Enum):
    IDLE = "idle"  # Watching an arm that has not been enabled.
    RUNNING = "running"
    STOPPED = "stopped"  # Final: only a new loop enables the arm again.


class Supervisor:
    def __init__(self, spec: ArmSpec) -> None:
        self.spec = spec
        self.state = State.IDLE
        self.fault: Fault | None = None
        figures = Figures.of(spec)
        self._top_speed = figures.speed
        # Sag is allowed for up to half the stall torque.
        self._slop = figures.backlash + figures.dead_band + figures.sag * figures.torque / 2
        # The lead is capped, so a higher threshold than this would never be met.
        highest = 0.8 * spec.control.max_lead - spec.control.max_step
        self._stall_lead = np.minimum(STALL_LEAD + self._slop, max(highest, SLIGHT_LEAD))
        self._stall_ticks = math.ceil(STALL_TIME / spec.period) + 1
        self._history = np.zeros((math.ceil(DRAG_TIME / spec.period) + 1, 3, len(spec.joints)))
        self._last: Reading | None = None
        self._overruns = 0

    def start(self, reading: Reading) -> None:
        """Begin to judge motion, from the first reading after torque came on."""
        self._raise_if_stopped()
        self.state = State.RUNNING
        # Newest first: angles, setpoints and loads.
        self._history[:] = reading.angles, reading.angles, np.zeros_like(reading.angles)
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

    def _blame(self, cause: Cause, guilty: Flags, values: Floats, unit: str) -> Fault | None:
        if not guilty.any():
            return None
        joint = int(guilty.argmax())
        return Fault(cause, self.spec.names[joint], f"{values[joint]:.3g} {unit}")

    def _health(self, reading: Reading) -> Fault | None:
        if reading.faults:
            return reading.faults[0]
        total = reading.angles + reading.setpoint
        for values in (reading.load, reading.temperature, reading.voltage):
            total = total if values is None else total + 0 * values
        fault = self._blame(Cause.NOT_FINITE, ~np.isfinite(total), total, "in its reading")
        driver, heat, volts = self.spec.driver, reading.temperature, reading.voltage
        if heat is not None:
            fault = fault or self._blame(Cause.HEAT, heat > driver.max_temperature, heat, "°C")
        if volts is not None:
            outside = (volts < driver.voltage[0]) | (volts > driver.voltage[1])
            fault = fault or self._blame(Cause.VOLTAGE, outside, volts, "V")
        return fault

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
        history, angles = self._history, reading.angles
        change = np.abs(angles - history[0, 0])
        elapsed = reading.time - self._last.time if self._last else 0.0
        jumped = change > JUMP + self._top_speed * max(elapsed, self.spec.period)
        history[1:] = history[:-1]
        history[0, 0], history[0, 1] = angles, reading.setpoint
        history[0, 2] = 0.0 if reading.load is None else np.abs(reading.load)
        astray = np.maximum(history[:, 1].min(axis=0) - angles, angles - history[:, 1].max(axis=0))
        # The lead cap stops a reversed joint early, so one that only ever fled counts sooner.
        fled = (history[-1, 0] - angles) * np.sign(reading.setpoint - angles)
        wrong = (astray > WRONG_WAY + self._slop) | (np.minimum(astray, fled) > FLED + self._slop)
        return (
            self._blame(Cause.ENCODER_JUMP, jumped, change, "rad in one tick")
            or self._blame(Cause.WRONG_WAY, wrong, astray, "rad off")
            or self._stall(reading)
        )

    def _stall(self, reading: Reading) -> Fault | None:
        recent = self._history[: self._stall_ticks]
        least, most = recent.min(axis=0), recent.max(axis=0)
        lead = np.maximum(least[1] - most[0], least[0] - most[1])
        stalled = (lead > self._stall_lead) & (most[0] - least[0] <= STALL_MOTION)
        if reading.load is not None:
            idle = stalled & (most[2] < IDLE_LOAD) & (most[0] == least[0])
            if fault := self._blame(Cause.ENCODER_FROZEN, idle, lead, "rad behind"):
                return fault
        strained = least[2] >= OVERLOAD * self.spec.driver.torque_limit
        return self._blame(Cause.STALL, stalled, lead, "rad behind") or self._blame(
            Cause.OVERLOAD, strained, least[2], "of its stall torque"
        )
