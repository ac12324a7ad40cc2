"""An arm of Feetech or Dynamixel servos on a serial adapter. The host keeps the setpoint."""

from contextlib import suppress
from operator import sub

import numpy as np

from ...arm import Reading
from ...arrays import Flags, Floats, Ints
from ...description.spec import ArmSpec
from ...errors import Cause, Fault, InputError, SafetyStop
from ...geometry.kinematics import Chain
from ...safety.limits import JointLimits
from ...servos.feedforward import Feedforward
from ...servos.model import Figures
from ..encoders import COUNT, Encoders
from ..link import Link
from .dialect import Sample
from .dynamixel import WATCHDOG_UNIT
from .servos import ServoBus
from .tuning import Tuning

SPEED_HEADROOM = 2.5  # The servos' speed cap, over the setpoint's top speed.
WATCHDOG_TIME = 0.5  # [s]
SAG = 0.06  # A stopped servo further than this from its goal was not holding it [rad].
MAX_NUDGE = 20  # How far outside its own limits a servo may be when enabled [counts].
GOAL_TRIES = 4
THOROUGH_EVERY = 4  # Samples between those that take nothing on trust.
MAX_CHANGE = 8  # Of temperature [°C] or voltage [0.1 V] between samples, before it is doubted.
SATURATED = 0.95  # Of the torque cap.
FORGETTING_TIME = 0.1  # After clearing turns, for the old count to leave a servo's ramp [s].
BLINK = 0.015  # How long a servo that runs away is left limp, for it to start afresh [s].


class BusArm:
    """A calibrated `spec` on `link`. See `Arm` for each method.

    Opening it writes nothing, and raises InputError if a servo is silent or set up wrongly.
    No method saves anything in a servo.
    """

    def __init__(self, spec: ArmSpec, link: Link) -> None:
        self.clock = link.clock
        calibrations = [joint.calibration for joint in spec.joints if joint.calibration]
        if not spec.calibrated:
            raise InputError(f"Arm {spec.name} is not calibrated; run `armlet calibrate`.")
        self._encoders = Encoders.of(spec)
        self._scale = self._encoders.scale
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
        self._tuning = Tuning(spec, bus, self._speed)
        self.spec = spec = self._tuning.spec
        self._chain = Chain(spec)
        # A sag that is only the arm file's guess is no reason to aim elsewhere.
        self._feeds_forward = bool(self._tuning.known.any())
        self._feedforward = Feedforward(self._chain, Figures.of(spec).sag * self._feeds_forward)
        self._offset: Floats = np.zeros(len(spec.joints))  # The goals less the setpoint [rad].
        self._accepted = np.array([(each.lowest, each.highest) for each in bus.settings]).T
        self._load_unit = bus.dialect.load_sign * np.sign(self._scale) / bus.dialect.full_load
        self._limits = JointLimits(spec)
        self._origin = self._encoders.zero  # In the turn that the servos count goals in.
        self._goals: list[int] = []  # As last sent.
        self._armed = False  # This object has set the caps and keeps the setpoint.
        self._halted = False  # By a fault. Only `enable` clears it.
        self._watched = False  # By the servos' watchdog, where they have one.
        self._samples = 0
        self._require_speed()
        self._setpoint = self._angles = self._encoders.angles(self._sample.position)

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

    def read(self) -> Reading:
        try:
            sample, stop = self._checked_sample()
        except SafetyStop:
            self._armed, self._halted = False, True
            raise
        faults = self.bus.faults(sample) if any(sample.errors) else ()
        if not (self._armed or self._halted) and self.bus.dialect.clear_turns is not None:
            # Such a servo tripped while nobody drove it, and `enable` gives it a fresh start.
            faults = tuple(fault for fault in faults if fault.cause is not Cause.OVERLOAD)
        if stop:
            self._armed, self._halted = False, True
            faults += (stop,)
        table = np.array((sample.position, sample.load, sample.voltage, sample.temperature), float)
        self._angles = angles = self._encoders.angles(table[0])
        load, voltage, temperature = table[1] * self._load_unit, table[2] * 0.1, table[3]
        if not self._armed:
            self._infer_setpoint(sample, self._holding(sample, self.spec.control.max_lead + SAG))
        enabled = all(sample.torque) and not self._halted
        return Reading(
            time=self._time,
            angles=angles,
            setpoint=self._setpoint,
            enabled=enabled,
            load=load,
            temperature=temperature,
            voltage=voltage,
            faults=faults,
            feedforward=self._offset if self._feeds_forward else None,
        )

    def _holding(self, sample: Sample, lead: Floats | float) -> Flags:
        """Which servos are on, and within `lead` [rad] of where their goal would rest them."""
        angles = self._encoders.angles(sample.position)
        resting = self._encoders.angles(sample.goal) - self._feedforward.offset(angles)
        return np.array(sample.torque, dtype=bool) & (np.abs(resting - angles) <= lead)

    def _infer_setpoint(self, sample: Sample, holding: Flags) -> None:
        """Take the setpoint from the goals of the `holding` servos, and the others' angles."""
        goals = self._encoders.angles(sample.goal)
        angles = self._encoders.angles(sample.position)
        self._setpoint = self._feedforward.setpoint(goals, angles, holding)
        self._offset = (goals - self._setpoint) * holding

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
        for joint, found in enumerate(sample.caps):
            if found != tuple(self._tuning.caps[joint].values()):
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
            self._tuning.restore_caps()
            return
        bus = self.bus
        tripped = self._tripped()
        sample = self._plausible_sample()
        lead = np.where(tripped, SAG, self.spec.control.max_lead + SAG)
        holding = self._holding(sample, lead) & ~self._running_away(sample)
        goals = self._resting_goals(holding)  # Any refusal comes before the first write.
        self._set_watchdog(0)  # Once tripped, it refuses the writes below.
        if any(tripped):
            self._send(goals)  # At once, since clearing it may resume the old goal.
        limp = ~np.array(sample.torque, dtype=bool)
        self._clear_turns(limp, FORGETTING_TIME)
        self._tuning.apply()
        self._clear_turns(~holding & ~limp, BLINK)
        # The goal goes first, or torque would drive to a stale one. On Feetech it arms the servo.
        bus.write(bus.dialect.goal, dict(zip(bus.ids, self._resting_goals(holding), strict=True)))
        off = zip(bus.ids, self._sample.torque, strict=True)
        bus.write(bus.dialect.torque, {servo: 1 for servo, torque in off if not torque})
        self._adopt(holding)
        self._set_watchdog(WATCHDOG_TIME)
        self._armed = True
        self._halted = False
        self._aim(~holding)
        self.read()

    def _running_away(self, sample: Sample) -> Flags:
        """Which servos push as hard as they may, perhaps after a goal a hidden turn away."""
        if self.bus.dialect.clear_turns is None:
            return np.zeros(len(sample.load), dtype=bool)
        caps = np.array([torque_cap for torque_cap, _ in sample.caps])
        faults = self.bus.faults(sample)
        overloaded = {fault.joint for fault in faults if fault.cause is Cause.OVERLOAD}
        tripped = [name in overloaded for name in self.spec.names]
        return (np.abs(sample.load) >= SATURATED * caps) | np.array(tripped)

    def _clear_turns(self, joints: Flags, pause: float) -> None:
        """Leave `joints` limp for `pause` [s], with no hidden turns. Goals would include them."""
        if joints.any() and self.bus.dialect.clear_turns is not None:
            self.bus.clear_turns(np.compress(joints, self.bus.ids).tolist())
            self.clock.sleep_until(self.clock.now() + pause)

    def _resting_goals(self, holding: Flags) -> list[int]:
        """Goals that move nothing: its own for a servo that is `holding`, else where it is."""
        sample, goals = self._plausible_sample(), []
        for index, settings in enumerate(self.bus.settings):
            goal = sample.goal[index] if holding[index] else sample.position[index]
            if not sample.torque[index]:
                goal = self.bus.dialect.powered_position(goal, settings)
            goals.append(min(max(goal, settings.lowest), settings.highest))
            # One that is on is not refused: it may be pushing against its stop.
            if abs(goals[-1] - goal) > MAX_NUDGE and not sample.torque[index]:
                raise InputError(
                    f"Joint {self.spec.names[index]} is at {goal} counts, outside the limits in "
                    f"its servo ({settings.lowest} to {settings.highest}), and would jump. "
                    "Turn it by hand towards the middle of its travel."
                )
        return goals

    def _adopt(self, holding: Flags) -> None:
        """Take over the servos' goals, and keep later ones where the servos accept them."""
        sample = self._plausible_sample()
        self._goals = list(sample.goal)
        goals = self._encoders.angles(sample.goal)
        self._setpoint = self._feedforward.setpoint(goals, goals, holding)
        self._origin = sample.goal - goals / self._scale
        ends = (self._accepted - self._origin) * self._scale
        self._limits.lower = np.maximum(self.spec.column("lower"), ends.min(axis=0))
        self._limits.upper = np.minimum(self.spec.column("upper"), ends.max(axis=0))

    def _aim(self, joints: Flags | bool = True) -> None:
        """Send `joints` the goals that rest them on the setpoint."""
        goal = self._setpoint + self._feedforward.offset(self._setpoint)
        counts = (self._origin + goal / self._scale).clip(*self._accepted)
        counts = np.where(joints, counts, self._goals)
        self._offset = (counts - self._origin) * self._scale - self._setpoint
        goals = list(map(round, counts.tolist()))
        if goals != self._goals:
            if not self._watched:
                self._set_watchdog(WATCHDOG_TIME)
            self._send(goals)

    def step(self, action: Ints, size: float) -> None:
        if not self._armed or self.clock.now() - self._time > 1.5 * self.spec.period:
            holding = self.read().enabled
            if holding and not self._armed:
                self.enable()  # Torque was left on by an earlier run; take it over.
        # A joint that lies on something rests at its goal, and that may go up to the limit too.
        goal = self._setpoint + self._offset
        extent = np.maximum(self._setpoint, goal), np.minimum(self._setpoint, goal)
        setpoint = self._limits.stepped(self._setpoint, self._angles, action, size, extent)
        if self._armed and (setpoint != self._setpoint).any():
            self._setpoint = setpoint
            self._aim()

    def hold(self, *, relax: bool | Flags = False) -> None:
        self.read()  # Mends a goal that was lost or damaged on its way.
        if np.any(relax):
            self._relax(relax & self._taking_goals())
        # A pause may follow, and a watchdog that trips locks out the next goals.
        if self._armed and self._watched:
            self._set_watchdog(0)

    def _relax(self, joints: Flags) -> None:
        """Rest `joints` where the last sample found them."""
        sample = self._sample
        offset = self._feedforward.offset(self._angles)
        self._setpoint = np.where(joints, self._angles, self._setpoint)
        self._offset = np.where(joints, offset, self._offset)
        goals = np.rint(sample.position + offset / self._scale).clip(*self._accepted)
        self._goals = np.where(joints, goals, sample.goal).astype(int).tolist()
        rows = zip(self.bus.ids, self._goals, joints, strict=True)
        self.bus.write(self.bus.dialect.goal, {key: goal for key, goal, chosen in rows if chosen})

    def weaken(self, joints: Flags) -> None:
        self.read()
        joints = joints & self._taking_goals()
        runaways = joints & self._running_away(self._sample)
        poses = np.array([self._setpoint, self._angles])
        gravity = np.abs(self._chain.gravity_torque(self._chain.frames(poses))).max(axis=0)
        self._tuning.weaken(joints, gravity)
        # Such a servo steers by the angle that it reports, so that is the one goal to stop it.
        self._clear_turns(runaways, BLINK)
        self._relax(runaways)

    def _taking_goals(self) -> Flags:
        """A goal would switch a limp Feetech servo on, and a tripped watchdog refuses one."""
        return np.array(self._sample.torque, dtype=bool) & ~np.array(self._tripped())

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
