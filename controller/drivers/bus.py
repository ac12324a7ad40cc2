"""An arm of Feetech or Dynamixel servos on a serial adapter. The host keeps the setpoint."""

import math
from collections.abc import Sequence
from contextlib import suppress
from operator import sub

import numpy as np

from ..arm import Reading
from ..arrays import Floats, Ints
from ..errors import Cause, Fault, InputError, SafetyStop
from ..limits import JointLimits
from ..link import Link
from ..spec import ArmSpec
from .bus_dialect import COUNT, Sample
from .bus_servos import ServoBus
from .dynamixel import WATCHDOG_UNIT

SPEED_HEADROOM = 2.5  # The servos' speed cap, over the setpoint's top speed.
WATCHDOG_TIME = 0.5  # [s]
SAG = 0.06  # A stopped servo further than this from its goal was not holding it [rad].
MAX_NUDGE = 20  # How far outside its own limits a servo may be when enabled [counts].
GOAL_TRIES = 4
THOROUGH_EVERY = 4  # Samples between those that take nothing on trust.
MAX_CHANGE = 8  # Of temperature [°C] or voltage [0.1 V] between samples, before it is doubted.


class BusArm:
    """A calibrated `spec` on `link`. See `Arm` for each method.

    Opening it writes nothing, and raises InputError if a servo is silent or set up wrongly.
    No method writes to a servo's EEPROM.
    """

    def __init__(self, spec: ArmSpec, link: Link) -> None:
        self.spec, self.clock = spec, link.clock
        calibrations = [joint.calibration for joint in spec.joints if joint.calibration]
        if not spec.calibrated:
            raise InputError(f"Arm {spec.name} is not calibrated; run `armlet calibrate`.")
        self._zero = np.array([calibration.zero for calibration in calibrations])
        self._scale = np.array([calibration.sign * COUNT for calibration in calibrations])
        self._turn_start = (spec.column("lower") + spec.column("upper")) / 2 - math.pi
        top_speed = SPEED_HEADROOM * spec.control.max_step * spec.control.rate
        self._speed = min(top_speed, float(np.max(spec.servo.speed)))

        self.bus = bus = ServoBus(spec, link)
        bus.require_drivable()
        for name, known, settings in zip(spec.names, calibrations, bus.settings, strict=True):
            if known.offset not in (None, settings.offset):
                raise InputError(
                    f"The servo of joint {name} has homing offset {settings.offset}, and had "
                    f"{known.offset} when calibrated, so its zero has moved. Calibrate again."
                )
        self._load_unit = np.sign(self._scale) / bus.dialect.full_load
        self._caps = bus.dialect.caps(bus.read, spec.driver.torque_limit, self._speed)
        self._limits = JointLimits(spec)
        self._origin = self._zero  # `_zero`, in the turn that the servos count goals in.
        self._goals: list[int] = []  # As last sent.
        self._armed = False  # This object has set the caps and keeps the setpoint.
        self._halted = False  # By a fault. Only `enable` clears it.
        self._watched = False  # By the servos' watchdog, where they have one.
        self._samples = 0
        self._require_speed()
        self._setpoint = self._angles = self._to_angles(self._sample.position)

    def _require_speed(self) -> None:
        self._sample: Sample = self.bus.sample()
        for _ in range(5):
            self._time: float = self.clock.now()
            self.bus.sample(list(self._sample.goal))
            if (took := self.clock.now() - self._time) < self.spec.period:
                return
        raise InputError(
            f"Reading the servos takes {took * 1e3:.0f} ms, and a tick lasts "
            f"{self.spec.period * 1e3:.0f} ms. `armlet doctor` says how to speed up the bus."
        )

    def _to_angles(self, counts: Sequence[int] | Floats) -> Floats:
        turned = (counts - self._zero) * self._scale - self._turn_start
        return turned % (2 * math.pi) + self._turn_start

    def read(self) -> Reading:
        try:
            sample, stop = self._checked_sample()
        except SafetyStop:
            self._armed, self._halted = False, True
            raise
        faults = self.bus.faults(sample) if any(sample.errors) else ()
        if stop:
            self._armed, self._halted = False, True
            faults += (stop,)
        table = np.array((sample.position, sample.load, sample.voltage, sample.temperature), float)
        self._angles = angles = self._to_angles(table[0])
        load, voltage, temperature = table[1] * self._load_unit, table[2] * 0.1, table[3]
        if not self._armed:
            goals = self._to_angles(sample.goal)
            near = np.abs(goals - angles) <= self.spec.control.max_lead + SAG
            self._setpoint = np.where(near & np.array(sample.torque, dtype=bool), goals, angles)
        enabled = all(sample.torque) and not self._halted
        return Reading(
            self._time, angles, self._setpoint, enabled, load, temperature, voltage, faults
        )

    def _checked_sample(self) -> tuple[Sample, Fault | None]:
        """Sample until the servos hold the goals last sent; else say why they do not."""
        for _ in range(GOAL_TRIES):
            sample = self._plausible_sample()
            if not self._armed:
                return sample, None
            if fault := self._reset(sample):
                return sample, fault
            if list(sample.goal) == self._goals:
                return sample, None
            self._send(self._goals)
        if any(self._tripped()):
            detail = f"the servos' watchdog stopped them after {WATCHDOG_TIME} s of silence"
            return sample, Fault(Cause.DEADLINES, detail=detail)
        joint = np.argmax(np.not_equal(sample.goal, self._goals))
        return sample, Fault(Cause.DEVICE_ERROR, self.spec.names[joint], "it takes no goals")

    def _plausible_sample(self) -> Sample:
        """Feetech's checksum passes some damage, so a surprise must show twice."""
        last, before = self._sample, self._time
        self._time = self.clock.now()
        self._samples += 1
        trusting = self._armed and self._samples % THOROUGH_EVERY
        new = self.bus.sample(self._goals if trusting else None)
        travel = (self._speed * (self._time - before) + SAG / 2) / COUNT
        if (
            new[-3:] != last[-3:]  # Torque, errors and caps.
            or max(map(abs, map(sub, new.position, last.position))) > travel
            or max(map(abs, map(sub, new.temperature, last.temperature))) > MAX_CHANGE
            or max(map(abs, map(sub, new.voltage, last.voltage))) > MAX_CHANGE
        ):
            self._time = self.clock.now()
            new = self.bus.sample()
        self._sample = new
        return new

    def _reset(self, sample: Sample) -> Fault | None:
        if not all(sample.torque):
            name = self.spec.names[sample.torque.index(0)]
            return Fault(Cause.DEVICE_RESET, name, "its torque is off")
        # A Feetech servo that restarts just before a goal arrives is switched on again by it.
        caps = tuple(self._caps.values())
        for joint, found in enumerate(sample.caps):
            if found != caps:
                name = self.spec.names[joint]
                return Fault(Cause.DEVICE_RESET, name, "it has lost its torque and speed caps")
        return None

    def _tripped(self) -> list[bool]:
        watchdog = self.bus.dialect.watchdog
        values = self.bus.read(watchdog) if watchdog else [0] * len(self.bus.ids)
        return [value < 0 for value in values]

    def _set_watchdog(self, seconds: float) -> None:
        if watchdog := self.bus.dialect.watchdog:
            self.bus.write_all(watchdog, round(seconds / WATCHDOG_UNIT))
        self._watched = seconds > 0

    def _send(self, goals: list[int]) -> None:
        self._goals = goals
        self.bus.sync_write(self.bus.dialect.goal, dict(zip(self.bus.ids, goals, strict=True)))

    def enable(self) -> None:
        if self._armed:
            self.read()
        if self._armed:
            return
        bus, tripped = self.bus, self._tripped()
        goals = self._resting_goals(tripped)  # Any refusal comes before the first write.
        self._set_watchdog(0)  # Once tripped, it refuses the writes below.
        if any(tripped):
            self._send(goals)  # At once, since clearing it may resume the old goal.
        for register, value in 2 * [*bus.dialect.ramp.items()]:  # Twice, as it is not read back.
            bus.sync_write(register, dict.fromkeys(bus.ids, value))
        for register, value in self._caps.items():
            bus.write_all(register, value)
        # The goal goes first, or torque would drive to a stale one. On Feetech it arms the servo.
        goals = self._resting_goals(tripped)
        bus.write(bus.dialect.goal, dict(zip(bus.ids, goals, strict=True)))
        off = zip(bus.ids, self._sample.torque, strict=True)
        bus.write(bus.dialect.torque, {servo: 1 for servo, torque in off if not torque})
        self._adopt(self._resting_goals([False] * len(goals)))
        self._set_watchdog(WATCHDOG_TIME)
        self._armed, self._halted = True, False
        self.read()

    def _resting_goals(self, tripped: Sequence[bool]) -> list[int]:
        """Goals that move nothing: its own for a servo that holds, else where it is."""
        sample, goals = self._plausible_sample(), []
        for index, settings in enumerate(self.bus.settings):
            position, goal = sample.position[index], sample.goal[index]
            lead = SAG if tripped[index] else self.spec.control.max_lead + SAG
            if not sample.torque[index]:
                goal = self.bus.dialect.powered_position(position, settings)
            elif abs(goal - position) * COUNT > lead:
                goal = position
            goals.append(min(max(goal, settings.lowest), settings.highest))
            if abs(goals[-1] - goal) > MAX_NUDGE:
                raise InputError(
                    f"Joint {self.spec.names[index]} is at {goal} counts, outside the limits in "
                    f"its servo ({settings.lowest} to {settings.highest}), and would jump. "
                    "Turn it by hand towards the middle of its travel."
                )
        return goals

    def _adopt(self, goals: list[int]) -> None:
        """Make `goals` the setpoint, and keep later ones where the servos accept them."""
        self._goals, self._setpoint = goals, self._to_angles(goals)
        self._origin = goals - self._setpoint / self._scale
        accepted = np.array([(each.lowest, each.highest) for each in self.bus.settings]).T
        ends = (accepted - self._origin) * self._scale
        self._limits.lower = np.maximum(self.spec.column("lower"), ends.min(axis=0))
        self._limits.upper = np.minimum(self.spec.column("upper"), ends.max(axis=0))

    def step(self, action: Ints, size: float) -> None:
        if not self._armed or self.clock.now() - self._time > 1.5 * self.spec.period:
            holding = self.read().enabled
            if holding and not self._armed:
                self.enable()  # Torque was left on by an earlier run; take it over.
        setpoint = self._limits.stepped(self._setpoint, self._angles, action, size)
        if self._armed:
            self._setpoint = setpoint
            goals = list(map(round, (self._origin + setpoint / self._scale).tolist()))
            if goals != self._goals:
                if not self._watched:
                    self._set_watchdog(WATCHDOG_TIME)
                self._send(goals)

    def hold(self, *, relax: bool = False) -> None:
        self.read()  # Mends a goal that was lost or damaged on its way.
        if relax:
            self._relax()
        # A pause may follow, and a watchdog that trips locks out the next goals.
        if self._armed and self._watched:
            self._set_watchdog(0)

    def _relax(self) -> None:
        sample, bus = self._sample, self.bus
        goals = [
            min(max(position, settings.lowest), settings.highest)
            for position, settings in zip(sample.position, bus.settings, strict=True)
        ]
        if self._armed:
            self._adopt(goals)
        # A goal would switch a Feetech servo on, and a tripped watchdog refuses one.
        rows = zip(bus.ids, goals, sample.torque, self._tripped(), strict=True)
        bus.write(bus.dialect.goal, {key: goal for key, goal, on, off in rows if on and not off})

    def release(self) -> None:
        self._armed = self._halted = False
        self.bus.write_all(self.bus.dialect.torque, 0)
        self._set_watchdog(0)

    def close(self) -> None:
        with suppress(SafetyStop):
            if self._armed and self._watched:
                self._set_watchdog(0)
        self._armed = False
        self.bus.link.close()
