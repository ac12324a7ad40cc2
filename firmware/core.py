"""The board's logic. It takes bytes and the time, and trusts neither the host nor the wire."""

import struct

from . import protocol as wire
from .board import Board
from .calibration import RawPulses
from .joint import PwmJoint

# The most that a host may ask for.
MAX_STEP = 100_000  # [µrad]
MAX_LEAD = 500_000  # [µrad]
MAX_SPEED = 6_000  # [µrad/ms]
MAX_WATCHDOG = 600_000  # [µs]

BURST = 4  # Largest steps that may be saved up, so that a late host can catch up.
SAMPLE_EVERY = 60_000  # At least this often, and whenever the host reads [µs].
TRIM_AFTER = 1_000_000  # Of a resting setpoint [µs].
TRIM_SPEED = 10  # [µrad/ms]
GIVE_UP_AFTER = 2_000_000  # Of a resting setpoint with a joint FAR from it, or a raw pulse [µs].
FAR = 150_000  # [µrad]


class Core:
    """Starts with servo power off and no joints. Call `poll` at least every few milliseconds."""

    def __init__(self, board: Board, now: int) -> None:
        self.board = board
        self.joints: list[PwmJoint] = []
        self.pulses = [0] * board.channels
        self.state = wire.OFF
        self.fault, self.fault_joint = wire.NO_FAULT, wire.NO_JOINT
        self.max_step = self.max_lead = self.speed = self.watchdog = 0
        self._calibration: RawPulses | None = None  # Only while CALIBRATING.
        self._parser = wire.Parser()
        self._sequence: int | None = None
        self._outcome = wire.DONE
        self._moving = False
        self._budget = 0  # What may be stepped now [µrad].
        # Ages [µs] stop growing at a few seconds, so the wrapping clock never confuses them.
        self._silent = self._rested = self._far_for = self._unsampled = 0
        self._now = now
        self._commands = {
            wire.CONFIGURE: self._configure,
            wire.ENABLE: self._enable,
            wire.STEP: self._step,
            wire.HOLD: self._hold,
            wire.RELAX: self._relax,
            wire.RELEASE: self._release,
            wire.PULSE: self._pulse,
            wire.TAP: self._tap,
            wire.ACKNOWLEDGE: self._acknowledge,
            wire.UNCONFIGURE: self._unconfigure,
        }
        self._release(b"")

    @property
    def tapping(self) -> bool:
        return self._calibration is not None and self._calibration.tap

    def poll(self, data: bytes, now: int) -> bytes:
        """Run up to `now` [µs, wrapping at 2^30], obey `data`, and return the replies."""
        self._pass_time(now)
        if self.board.estop_pressed():
            self._release(b"")
            self.fault, self.fault_joint = wire.ESTOP, wire.NO_JOINT
        if self._moving and self._silent > self.watchdog:
            self._stop(wire.HOST_SILENT, wire.NO_JOINT)
        if self._calibration:
            self._watch_calibration(self._calibration)
        replies = b""
        for version, kind, sequence, payload in self._parser.feed(data):
            if kind < wire.REPLY:
                replies += self._answer(version, kind, sequence, payload)
        if self._unsampled >= SAMPLE_EVERY and self.state != wire.OFF:
            self._sample()
        return replies

    def _pass_time(self, now: int) -> None:
        passed = min((now - self._now) & wire.TIME_MASK, GIVE_UP_AFTER)
        self._now = now
        self._silent = min(self._silent + passed, GIVE_UP_AFTER)
        self._rested = min(self._rested + passed, GIVE_UP_AFTER)
        self._unsampled = min(self._unsampled + passed, 2 * SAMPLE_EVERY)
        earned = min(passed, 150_000) * self.speed // 1000
        self._budget = min(self._budget + earned, BURST * self.max_step)

    def _watch_calibration(self, calibration: RawPulses) -> None:
        if calibration.tap:
            if calibration.tap_is_over(self._rested):
                self._release(b"")
        elif self._rested >= GIVE_UP_AFTER:
            self._stop(wire.HOST_SILENT, wire.NO_JOINT)
            if calibration.at_rest():
                self._release(b"")
                return
            # Cutting power would drop the arm, and the present pulses may be stalling a servo.
            self.pulses = calibration.followed
            self.board.write_pulses(self.pulses)
            self.state = wire.STOPPED
            self._calibration = None

    def _answer(self, version: int, kind: int, sequence: int, payload: bytes) -> bytes:
        last = self._sequence
        if kind == wire.HELLO or version != wire.VERSION:
            greeting = struct.pack(wire.GREETING, self.board.channels, last or 0)
            return wire.encode(wire.HELLO | wire.REPLY, sequence, greeting)
        # Only a number ahead of the last is obeyed, so a repeated or late frame does nothing.
        fresh = last is None or 0 < (sequence - last) & wire.SEQUENCE_MASK < 0x8000
        if fresh:
            self._sequence, self._silent = sequence, 0
            self._moving = self._moving and self._rested <= self.watchdog
        if kind == wire.READ:
            reply = self._status()
        elif kind == wire.READ_RAW:
            reply = self._report(self.board.read_encoders(self.board.channels) + self.pulses)
        elif fresh:
            done = kind in self._commands and self._commands[kind](payload)
            reply = self._outcome = wire.DONE if done else wire.REFUSED
        else:
            reply = self._outcome if sequence == last else wire.REFUSED
        return wire.encode(kind | wire.REPLY, sequence, reply)

    def _status(self) -> bytes:
        self._sample()
        joints = self.joints
        return self._report([j.angle for j in joints] + [j.setpoint for j in joints])

    def _report(self, values: list[int]) -> bytes:
        head = (self.state, self.fault, self.fault_joint, self.board.read_supply(), self._now)
        return struct.pack(wire.STATUS, *head) + struct.pack(f"<{len(values)}i", *values)

    def _sample(self) -> None:
        passed, self._unsampled = self._unsampled, 0
        far = False
        for index, count in enumerate(self.board.read_encoders(len(self.joints))):
            joint = self.joints[index]
            if count == wire.NO_COUNT:
                self._stop(wire.NO_ENCODER, index)
                continue
            joint.measure(count)
            far = far or abs(joint.angle - joint.setpoint) > FAR
        if self.state == wire.OFF:
            return
        self._far_for = min(self._far_for + passed, self._rested) if far else 0
        if self._far_for >= GIVE_UP_AFTER:
            # The host should have noticed by now. It may be dead, and a stalled servo burns out.
            for index, joint in enumerate(self.joints):
                if abs(joint.angle - joint.setpoint) > FAR:
                    self._stop(
                        wire.STALLED if joint.held_back(self.max_lead) else wire.ASTRAY, index
                    )
                    joint.relax(self.max_lead)
            self._drive()
        elif not far and self.state == wire.ON and self._rested >= TRIM_AFTER:
            for joint in self.joints:
                joint.correct(TRIM_SPEED * passed // 1000)
            self._drive()

    def _drive(self) -> None:
        self.pulses[: len(self.joints)] = [joint.pulse() for joint in self.joints]
        self.board.write_pulses(self.pulses)

    def _stop(self, fault: int, joint: int) -> None:
        """Keep holding, refuse steps, and remember the first reason."""
        self._moving = False
        if self.state == wire.ON:
            self.state = wire.STOPPED
        if self.fault == wire.NO_FAULT:
            self.fault, self.fault_joint = fault, joint

    # Each command returns whether it was carried out.

    def _acknowledge(self, _: bytes) -> bool:
        """Forget the fault, unless its cause is still there. A stopped arm stays stopped."""
        if not self.board.estop_pressed():
            self.fault, self.fault_joint = wire.NO_FAULT, wire.NO_JOINT
        self._far_for = 0
        self._sample()
        return True

    def _configure(self, payload: bytes) -> bool:
        count, spare = divmod(len(payload) - wire.LIMITS_SIZE, wire.JOINT_SIZE)
        if spare or not 1 <= count <= self.board.channels or self.tapping:
            return False
        step, lead, speed, watchdog = struct.unpack_from(wire.LIMITS, payload)
        starts = range(wire.LIMITS_SIZE, len(payload), wire.JOINT_SIZE)
        joints = [PwmJoint(struct.unpack_from(wire.JOINT, payload, start)) for start in starts]
        if not (
            0 < step <= MAX_STEP
            and 0 < lead <= MAX_LEAD
            and 0 < speed <= MAX_SPEED
            and 0 < watchdog <= MAX_WATCHDOG
            and all(joint.plausible() for joint in joints)
        ):
            return False
        if self.state != wire.OFF:
            # A holding arm keeps its very pulses, so a new host neither drops nor jerks it.
            held = self.pulses[:count]
            if not all(j.shortest <= held[i] <= j.longest for i, j in enumerate(joints)):
                return False
            for index, joint in enumerate(joints):
                if index < len(self.joints) and self.joints[index].figures == joint.figures:
                    joints[index] = self.joints[index]
                else:
                    joint.adopt(held[index])
        if self.state == wire.CALIBRATING:
            self.state = wire.STOPPED
            self._calibration = None
        self.joints, self._moving = joints, False
        self.max_step, self.max_lead, self.speed, self.watchdog = step, lead, speed, watchdog
        self._budget = BURST * step
        return self._acknowledge(b"")

    def _enable(self, _: bytes) -> bool:
        if not self.joints:
            return False
        self._acknowledge(b"")
        starting = self.state == wire.OFF
        for index, joint in enumerate(self.joints):
            if starting and not joint.can_start():
                self._stop(wire.OUT_OF_RANGE, index)
        if self.fault != wire.NO_FAULT:
            return False
        if starting:
            for joint in self.joints:
                joint.rest_at(joint.angle)
            self._rested = 0
            self._drive()  # Before power, or each servo would leap to its last position.
            self.board.switch_power(True)
        self.state = wire.ON
        return True

    def _step(self, payload: bytes) -> bool:
        actions = payload[4:]
        if self.state != wire.ON or len(actions) != len(self.joints) or max(actions) > 2:
            return False
        size = min(struct.unpack_from(wire.STEP_SIZE, payload)[0], self.max_step)
        if size == 0 or actions.count(b"\x01") == len(actions):
            return True
        if size > self._budget:
            return False
        self._budget -= size
        for index, joint in enumerate(self.joints):
            if actions[index] != 1:
                joint.step(size * (actions[index] - 1), self.max_lead)
        self._moving, self._rested = True, 0
        self._drive()
        return True

    def _hold(self, _: bytes) -> bool:
        self._moving = False
        return True

    def _relax(self, chosen: bytes) -> bool:
        self._moving = False
        if len(chosen) != len(self.joints):
            return False
        if self.state in (wire.ON, wire.STOPPED):
            self._sample()
            for index, joint in enumerate(self.joints):
                if chosen[index]:
                    joint.relax(self.max_lead)
            self._drive()
        return True

    def _release(self, _: bytes) -> bool:
        self.board.switch_power(False)
        self.pulses = [0] * self.board.channels
        self.board.write_pulses(self.pulses)
        self.state = wire.OFF
        self._moving = False
        self._calibration = None
        return True

    def _unconfigure(self, _: bytes) -> bool:
        """Forget the joints and their limits, so that an unpowered arm can be calibrated."""
        if self.state != wire.OFF:
            return False
        self.joints = []
        return True

    def _pulse(self, payload: bytes) -> bool:
        return self._send_raw(payload, tap=False)

    def _tap(self, payload: bytes) -> bool:
        """Power one unknown servo just long enough to see which way a pulse sends it."""
        return self.state == wire.OFF and self._send_raw(payload, tap=True)

    def _send_raw(self, payload: bytes, *, tap: bool) -> bool:
        # A raw pulse knows no limits, so it must never be a way round them, or round a stop.
        if self.joints or self.fault != wire.NO_FAULT or self.state == wire.STOPPED or self.tapping:
            return False
        calibration = self._calibration or RawPulses(self.board, tap=tap)
        if not calibration.set_pulse(payload, self._rested):
            return False
        self._calibration = calibration
        self.state = wire.CALIBRATING
        self._rested = 0
        self.pulses = list(calibration.pulses)
        self.board.write_pulses(self.pulses)
        self.board.switch_power(True)
        return True
