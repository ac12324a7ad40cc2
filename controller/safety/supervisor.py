"""The supervisor: watches every reading and latches a stop at the first sign of trouble."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from enum import Enum

import numpy as np

from ..arm import Reading
from ..arrays import Flags, Floats
from ..description.spec import ArmSpec
from ..errors import Cause, Fault, SafetyStop
from ..servos.model import Figures
from .joint_watch import JointWatch

STALE_TIME = 0.1  # A reading may be this old [s], or two ticks if that is longer.
LASTING = 0.25  # Heat and voltage read oddly now and then, so they count only after this [s].
MISSED_TICKS = 5  # Overruns in a row.
MISSED_TIME = 0.5  # A single overrun this long is enough [s].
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


class Supervisor:
    def __init__(self, spec: ArmSpec) -> None:
        self.spec = spec
        self.state = State.IDLE
        self.fault: Fault | None = None  # The first, with those of other joints in its `also`.
        figures = Figures.of(spec)
        self._joints = [JointWatch(spec, figures, index) for index in range(len(spec.joints))]
        self._joint_faults: list[Fault] = []
        self._odd_since: dict[tuple[Cause, str | None], float] = {}  # [s]
        self._last_time = math.inf  # Of a reading whose motion was judged [s].
        self._overruns = 0

    def start(self, reading: Reading) -> None:
        """Begin to judge motion, from the first reading after torque came on."""
        self._raise_if_stopped()
        self.state = State.RUNNING
        for joint, angle in zip(self._joints, reading.angles.tolist(), strict=True):
            joint.start(angle, fed_forward=reading.feedforward is not None)
        self._last_time = math.inf

    def stop(self, fault: Fault) -> SafetyStop:
        """Latch `fault`, unless another came first, and return the error to raise."""
        self.state = State.STOPPED
        first = self.fault or fault
        others = {each.joint: each for each in reversed(self._joint_faults)}
        others.pop(first.joint, None)
        self.fault = replace(first, also=tuple(others.values()))
        return SafetyStop(self.fault)

    def check(self, reading: Reading, now: float, lateness: float = 0.0) -> None:
        """Raise SafetyStop if anything is wrong, or ever was. `lateness` is the tick's [s]."""
        self._raise_if_stopped()
        motion = self.watch(reading) if self.state is State.RUNNING else None
        fault = self._health(reading) or self._timing(reading, now, lateness)
        if self.state is State.RUNNING and not reading.enabled:
            fault = fault or Fault(Cause.DEVICE_RESET)
        if fault := fault or motion:
            raise self.stop(fault)

    def watch(self, reading: Reading) -> Fault | None:
        """Judge the joints' motion, also after a stop, and return the fault that explains most."""
        elapsed = max(reading.time - self._last_time, self.spec.period)
        self._last_time = reading.time
        loads = [None] * len(self._joints) if reading.load is None else reading.load.tolist()
        rows = zip(
            self._joints, reading.angles.tolist(), reading.setpoint.tolist(), loads, strict=True
        )
        faults = [
            fault
            for joint, angle, setpoint, load in rows
            if (fault := joint.check(angle, setpoint, load, elapsed))
        ]
        reported = [fault for fault in reading.faults if fault.joint]
        self._joint_faults += [
            fault for fault in reported + faults if fault.cause is not Cause.VOLTAGE
        ]
        return min(faults, key=lambda fault: PRECEDENCE.index(fault.cause), default=None)

    @property
    def uncertain(self) -> bool:
        """Whether the last reading had an odd heat or voltage that has yet to last."""
        return bool(self._odd_since)

    def led(self, reading: Reading) -> Flags:
        """Which joints are so far from their setpoint that they must be moving, or pushing."""
        return np.abs(reading.setpoint - reading.angles) > [j.stall_lead for j in self._joints]

    def blamed_for(self, causes: Collection[Cause]) -> Flags:
        """Which joints have had a fault with one of these `causes`."""
        names = {fault.joint for fault in self._joint_faults if fault.cause in causes}
        return np.array([joint.name in names for joint in self._joints])

    # These three are `JointWatch`'s, for every joint, as of the last reading.

    def trailing(self) -> Flags:
        return np.array([joint.trailing() for joint in self._joints])

    def still(self) -> Flags:
        return np.array([joint.still() for joint in self._joints])

    def held_up(self, sag: Floats) -> Flags:
        return np.array(list(map(JointWatch.held_up, self._joints, sag.tolist())))

    def _raise_if_stopped(self) -> None:
        if self.fault:
            raise SafetyStop(self.fault)

    def _health(self, reading: Reading) -> Fault | None:
        for fault in reading.faults:
            if fault.cause is not Cause.VOLTAGE:
                return fault
        return self._not_finite(reading) or self._lasting(reading)

    def _not_finite(self, reading: Reading) -> Fault | None:
        parts = reading.angles, reading.setpoint, reading.load, reading.temperature, reading.voltage
        for part in parts:
            if part is not None and not math.isfinite(sum(part.tolist())):
                joint = int(np.argmax(np.abs(part)))  # Not-a-number counts as the greatest.
                detail = f"{part[joint]:.3g} in its reading"
                return Fault(Cause.NOT_FINITE, self._joints[joint].name, detail)
        return None

    def _lasting(self, reading: Reading) -> Fault | None:
        earlier = self._odd_since
        self._odd_since = {}
        for fault in self._oddities(reading):
            key = fault.cause, fault.joint
            self._odd_since[key] = since = earlier.get(key, reading.time)
            if reading.time - since >= LASTING - self.spec.period / 2:
                return fault
        return None

    def _oddities(self, reading: Reading) -> Iterator[Fault]:
        driver = self.spec.driver
        lowest, highest = driver.voltage
        heats = [] if reading.temperature is None else reading.temperature.tolist()
        for joint, heat in zip(self._joints, heats, strict=False):
            if heat > driver.max_temperature:
                yield Fault(Cause.HEAT, joint.name, f"{heat:.3g} °C")
        voltages = [] if reading.voltage is None else reading.voltage.tolist()
        for joint, voltage in zip(self._joints, voltages, strict=False):
            if not lowest <= voltage <= highest:
                yield Fault(Cause.VOLTAGE, joint.name, f"{voltage:.3g} V")
        yield from reading.faults

    def _timing(self, reading: Reading, now: float, lateness: float) -> Fault | None:
        self._overruns = self._overruns + 1 if lateness > self.spec.period else 0
        if self._overruns >= MISSED_TICKS or lateness > MISSED_TIME:
            return Fault(Cause.DEADLINES, detail=f"{lateness * 1000:.0f} ms late")
        if not (age := now - reading.time) <= max(STALE_TIME, 2 * self.spec.period):
            return Fault(Cause.ENCODER_STALE, detail=f"{age * 1000:.0f} ms old")
        return None
