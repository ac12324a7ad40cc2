"""STS3215 servos, register by register, with the habits that catch drivers out.

- A servo boots with torque off, its goal 0 and its caps at full; torque alone drives it to 0.
- Writing a goal switches torque on. A goal outside the position limits is clamped in silence.
- Writing 128 to torque enable moves the homing offset so that the position reads 2048.
- While the lock is set, EEPROM writes take effect but are lost at the next restart.
- A servo counts whole turns, limp or not, and does not show them. Goals are absolute in that
  count. A new offset keeps it; a restart or the instruction CLEAR_TURNS clears it.
- A stalled servo trips when its duty, after the cap, stays high. The next goal clears the trip.
- Load is the duty, and is negative while the servo drives towards higher counts.
- There is no watchdog.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...controller.drivers.bus import feetech as sts
from ...controller.drivers.bus.dialect import PING, Register
from ...controller.drivers.encoders import COUNT, TURN
from ..physics.dc_drive import DcDrive
from ..plant import Plant
from .bus import BusDevice, MockServo, covers
from .kit import GRIPPER_ID, MIN_VOLTS, Kit, default_kit, has_gripper

RECENTRE = 128
VOLTAGE_FLAG, ENCODER_FLAG, HEAT_FLAG, OVERLOAD_FLAG = 1, 2, 4, 32
STS3215 = 777
STS3250 = 2825
STS3215_TORQUE = 2.9  # At stall [N·m].
STRONGEST_STS3215 = 4.0  # A joint that needs more gets a larger servo, scaled to suit it [N·m].
ACCELERATION_UNIT = 100 * COUNT  # [rad/s²]
DEFAULT_ACCELERATION = 50  # What register 41 means by 0.
DEFAULT_SPEED = 3400  # What the speed cap means by 0 [counts/s].
MAX_CURRENT = Register(28, 2)  # [6.5 mA]
LEROBOT_GRIPPER = {sts.MAX_TORQUE: 500, MAX_CURRENT: 250, sts.OVERLOAD_TORQUE: 25}


class FeetechDevice(BusDevice):
    """The servos of `kit`, which move `plant` as DC motors and set its supply.

    `spare` defaults to the gripper's id on an SO-101, and to none on other arms.
    """

    dialect, eeprom_size = sts.FEETECH, sts.TORQUE.address
    temperature = sts.TEMPERATURE
    voltage = sts.VOLTAGE

    def __init__(
        self, plant: Plant, spare: Sequence[int] | None = None, kit: Kit | None = None
    ) -> None:
        spec = plant.spec
        self.kit = kit or default_kit(spec)
        torque = np.ones(len(spec.joints)) * spec.servo.torque
        self._strength = np.where(torque > STRONGEST_STS3215, torque / STS3215_TORQUE, 1.0)
        self._motors = DcDrive(spec, self.kit.motor, self._strength)
        self._offsets: dict[int, int] = {}  # Under which each joint's turns were last counted.
        self._spare_counts = TURN / 2
        plant.fit(self._motors)
        plant.voltage = plant.nominal_voltage = self.kit.volts
        if spare is None:
            spare = [GRIPPER_ID] if has_gripper(spec) else []
        super().__init__(plant, spare)

    def hide_turns(self, joint: int, turns: int = 1) -> None:
        """Add to the count of one joint's servo, as turning it past the seam while limp does."""
        servo = self.servos[self.plant.spec.ids[joint]]
        servo.turns -= turns
        if self.plant.powered[joint]:
            self._motors.shift(joint, -self._sign[joint] * turns * math.tau)
            self._pursue_goal(servo)

    def _factory(self) -> dict[Register, int]:
        return {
            sts.FIRMWARE_MAJOR: 3,
            sts.FIRMWARE_MINOR: 10,
            sts.MODEL: STS3215,
            sts.REPLY_LEVEL: 1,
            sts.MAX_POSITION: TURN - 1,
            sts.MAX_TEMPERATURE: 70,
            sts.MAX_VOLTAGE: round(self.kit.max_volts * 10),
            sts.MIN_VOLTAGE: round(MIN_VOLTS * 10),
            sts.MAX_TORQUE: 1000,
            sts.PHASE: 12,
            sts.SHUTDOWN: 44,
            sts.GAIN: self.kit.gain,
            MAX_CURRENT: 310,
            sts.PROTECTED_TORQUE: 20,
            sts.OVERLOAD_TIME: 200,
            sts.OVERLOAD_TORQUE: 80,
        }

    def _install(self, servo: MockServo, joint: int, offset: int) -> int:
        servo[sts.OFFSET] = min(max(offset, -sts.MAX_OFFSET), sts.MAX_OFFSET)
        if self._strength[joint] > 1:
            servo[sts.MODEL] = STS3250
        self._store_calibration(servo)
        if servo[sts.MAX_POSITION] - servo[sts.MIN_POSITION] < TURN - 1:
            self._move_stops(joint, servo[sts.MIN_POSITION], servo[sts.MAX_POSITION])
        return servo[sts.OFFSET]

    def _move_stops(self, joint: int, lowest: int, highest: int) -> None:
        """LeRobot's range was swept from stop to stop, so that is where the stops are."""
        stops = self.plant.supports.stops
        ends = self._sign[joint] * (np.array([lowest, highest]) - self._zero[joint]) * COUNT
        stops[:, joint] = np.sort(ends)
        self.plant.place(np.clip(self.plant.angles, stops[0], stops[1]))

    def _install_spare(self, servo: MockServo) -> None:
        for register, value in LEROBOT_GRIPPER.items():
            servo[register] = value
        self._store_calibration(servo)
        middle = (servo[sts.MIN_POSITION] + servo[sts.MAX_POSITION] + 1) // 2
        self._spare_counts = middle + servo[sts.OFFSET]

    def _store_calibration(self, servo: MockServo) -> None:
        if stored := self.kit.stored.get(servo[sts.ID]):
            servo[sts.OFFSET] = stored.offset
            servo[sts.MIN_POSITION] = stored.lowest
            servo[sts.MAX_POSITION] = stored.highest

    def _counts(self, servo: MockServo) -> float:
        return self._spare_counts if servo.joint is None else super()._counts(servo)

    def _boot(self, servo: MockServo) -> None:
        servo[sts.LOCK] = 1
        servo[sts.TORQUE_CAP] = servo[sts.MAX_TORQUE]
        servo[sts.MAX_ACCELERATION] = self.kit.max_acceleration
        self._clear_turns(servo)
        self._clear_trip(servo)
        self._latch_acceleration(servo)
        self._apply_settings(servo)

    def _run_until(self, now: float) -> None:
        if now > self._now:  # A test may have set registers directly.
            for servo in self.servos.values():
                self._apply_settings(servo)
        super()._run_until(now)

    def _apply_settings(self, servo: MockServo) -> None:
        if (joint := servo.joint) is None:
            return
        motors = self._motors
        table = servo.table  # Single bytes need no decoding, and this runs on every exchange.
        motors.gain[joint] = table[sts.GAIN.address]
        motors.overload_duty[joint] = table[sts.OVERLOAD_TORQUE.address] / 100
        motors.overload_time[joint] = table[sts.OVERLOAD_TIME.address] / 100
        motors.protected_duty[joint] = table[sts.PROTECTED_TORQUE.address] / 100
        motors.duty_cap[joint] = servo[sts.TORQUE_CAP] / 1000
        motors.speed_cap[joint] = (servo[sts.SPEED_CAP] or DEFAULT_SPEED) * COUNT
        if (offset := servo[sts.OFFSET]) != self._offsets[joint]:
            hidden = self._shaft_turns(servo, self._offsets[joint]) - servo.turns
            servo.turns = self._shaft_turns(servo, offset) - hidden
            self._offsets[joint] = offset

    def _latch_acceleration(self, servo: MockServo) -> None:
        """Register 85 takes effect only with the next write to register 41."""
        if servo.joint is not None:
            asked = servo[sts.ACCELERATION] or DEFAULT_ACCELERATION
            allowed = min(asked, servo[sts.MAX_ACCELERATION])
            self._motors.acceleration[servo.joint] = allowed * ACCELERATION_UNIT

    def _shaft_turns(self, servo: MockServo, offset: int) -> int:
        """The whole turns that the position register leaves out under `offset`."""
        return (round(self._counts(servo)) - offset) // TURN

    def _clear_turns(self, servo: MockServo) -> None:
        servo.turns = self._shaft_turns(servo, servo[sts.OFFSET])
        if servo.joint is not None:
            self._offsets[servo.joint] = servo[sts.OFFSET]

    def _clear_trip(self, servo: MockServo) -> None:
        servo.table[sts.ERRORS.address] &= ~OVERLOAD_FLAG
        if servo.joint is not None:
            self._motors.tripped[servo.joint] = False

    def _measure(self, servo: MockServo, counts: int, load: float, temperature: int) -> None:
        voltage = round(self.plant.voltage * 10)
        tripped = servo.joint is not None and bool(self._motors.tripped[servo.joint])
        flags = OVERLOAD_FLAG * tripped
        flags |= ENCODER_FLAG * self._blind(servo)
        flags |= HEAT_FLAG * (temperature > servo[sts.MAX_TEMPERATURE])
        flags |= VOLTAGE_FLAG * (not servo[sts.MIN_VOLTAGE] <= voltage <= servo[sts.MAX_VOLTAGE])
        if flags & servo[sts.SHUTDOWN] & ~OVERLOAD_FLAG:
            self._power(servo, on=False)
        servo[sts.POSITION] = (counts - servo[sts.OFFSET]) % TURN
        servo[sts.LOAD] = round(-1000 * load)
        servo[sts.ERRORS] = flags

    def _write(self, servo: MockServo, address: int, data: bytes) -> int:
        end = address + len(data)
        ordinary = sts.ID.address <= address and end <= sts.POSITION.address
        if not ordinary and Register(address, len(data)) != sts.MAX_ACCELERATION:
            return 0
        was_on = servo[sts.TORQUE]
        servo.table[address:end] = data
        if address < self.eeprom_size and not servo[sts.LOCK]:
            end = min(end, self.eeprom_size)
            servo.saved[address:end] = servo.table[address:end]
        if servo[sts.TORQUE] == RECENTRE:
            offset = round(self._counts(servo)) % TURN - TURN // 2
            servo.preset(sts.OFFSET, max(offset, -2047))
            servo[sts.TORQUE] = was_on
        if covers(address, data, sts.ACCELERATION):
            self._latch_acceleration(servo)
        self._apply_settings(servo)
        new_goal = covers(address, data, sts.GOAL)
        if new_goal:
            self._clear_trip(servo)
        on = new_goal or bool(servo[sts.TORQUE])
        self._power(servo, on=on)
        if on:
            self._pursue_goal(servo)
        return 0

    def _pursue_goal(self, servo: MockServo) -> None:
        goal = min(max(servo[sts.GOAL], servo[sts.MIN_POSITION]), servo[sts.MAX_POSITION])
        self._drive(servo, goal + servo[sts.OFFSET] + servo.turns * TURN)

    def _answer_other(self, servo: MockServo, instruction: int) -> bytes:
        if instruction == sts.CLEAR_TURNS:
            self._clear_turns(servo)
            self._power(servo, on=False)
        return self._status(servo, b"") if instruction in (PING, sts.CLEAR_TURNS) else b""

    def _acknowledges(self, servo: MockServo) -> bool:
        return bool(servo[sts.REPLY_LEVEL])

    def _flags(self, servo: MockServo) -> int:
        return servo.table[sts.ERRORS.address]
