"""XL430-like Dynamixel servos, register by register, with the habits that catch drivers out.

- EEPROM writes are refused while torque is on.
- With torque off the position counts whole turns; in position mode it folds at torque-on.
- Torque-on drives to the goal register, however stale. A goal outside the limits is refused,
  which a sync write does not show.
- The bus watchdog stops the servo, reads −1, and refuses goals until 0 is written to it.
- Heat and overload switch torque off until a reboot, and set the alert bit in every reply.
- In a sync read, no servo answers after a silent one.

Speed and torque caps are stored, but motion follows the arm file's servo figures.
"""

from ...controller.drivers.bus import dynamixel as x
from ...controller.drivers.bus.dialect import PING, REBOOT, Register
from ...controller.drivers.encoders import COUNT, TURN
from .bus import BusDevice, MockServo, covers

INSTRUCTION_ERROR, RANGE_ERROR, LIMIT_ERROR, ACCESS_ERROR = 2, 4, 6, 7
VOLTAGE_FLAG, HEAT_FLAG, ENCODER_FLAG, OVERLOAD_FLAG = 1, 4, 8, 32
GOAL_VALUES = Register(x.PWM_CAP.address, 20)


class DynamixelDevice(BusDevice):
    dialect, eeprom_size = x.DYNAMIXEL, x.TORQUE.address
    temperature = x.TEMPERATURE
    voltage = x.VOLTAGE
    _waits_its_turn = True
    _fed = 0.0  # When the last instruction came [s].

    def _factory(self) -> dict[Register, int]:
        return {
            **{x.MODEL: 1060, x.FIRMWARE: 46, x.BAUD: 3, x.RETURN_DELAY: 250, x.SHUTDOWN: 52},
            **{x.MODE: x.POSITION_MODE, x.MAX_TEMPERATURE: 72, x.MAX_VOLTAGE: 140},
            **{x.MIN_VOLTAGE: 35, x.MAX_PWM: 885, x.MAX_POSITION: 4095},
        }

    def _install(self, servo: MockServo, joint: int, offset: int) -> int:
        servo[x.OFFSET], limits = offset, self.plant.spec.joints[joint]
        ends = [self._zero[joint] + self._sign[joint] * limits.lower / COUNT]
        ends += [self._zero[joint] + self._sign[joint] * limits.upper / COUNT]
        if any((ends[0] - seam) // TURN != (ends[1] - seam) // TURN for seam in (0, offset)):
            servo[x.MODE] = x.EXTENDED_MODE  # As calibrating would have left it.
        return -self._shift(servo)

    def _install_spare(self, servo: MockServo) -> None:
        """It stays as it left the factory."""

    def _boot(self, servo: MockServo) -> None:
        servo[x.REPLY_LEVEL], servo[x.PWM_CAP] = 2, servo[x.MAX_PWM]
        self._fold(servo)
        servo[x.GOAL] = round(self._counts(servo)) + self._shift(servo)

    def _fold(self, servo: MockServo) -> None:
        servo.turns = round(self._counts(servo)) // TURN

    def _shift(self, servo: MockServo) -> int:
        """The position register, less the shaft's counts."""
        offset = servo[x.OFFSET]
        ignored = servo[x.MODE] == x.POSITION_MODE and abs(offset) > x.MAX_OFFSET
        return (0 if ignored else offset) - servo.turns * TURN

    def _run_until(self, now: float) -> None:
        for servo in self.servos.values():
            ticks = servo[x.WATCHDOG]
            due = self._fed + ticks * x.WATCHDOG_UNIT
            if ticks > 0 and servo[x.TORQUE] and now > due:
                self.plant.advance(due)
                servo[x.WATCHDOG] = -1
                if servo.joint is not None:  # Its ramp stops; the sag that it had remains.
                    motor = self.plant.simulator.servos.motor[0, servo.joint]
                    self.plant.goal[servo.joint] = motor
        super()._run_until(now)

    def _obey(self, number: int, instruction: int, parameters: bytes) -> bytes:
        self._fed = self._now
        return super()._obey(number, instruction, parameters)

    def _measure(self, servo: MockServo, counts: int, load: float, temperature: int) -> None:
        cap, voltage = abs(servo[x.PWM_CAP]) / 885, round(self.plant.voltage * 10)
        load = min(max(load, -cap), cap)
        flags = servo[x.ERRORS] | OVERLOAD_FLAG * self._strained(servo, load)
        flags |= ENCODER_FLAG * self._blind(servo)
        flags |= HEAT_FLAG * (temperature > servo[x.MAX_TEMPERATURE])
        flags |= VOLTAGE_FLAG * (not servo[x.MIN_VOLTAGE] <= voltage <= servo[x.MAX_VOLTAGE])
        if flags & servo[x.SHUTDOWN]:
            self._power(servo, on=False)
        servo[x.POSITION], servo[x.PWM] = counts + self._shift(servo), int(load * 885)
        servo[x.ERRORS] = flags

    def _strained(self, servo: MockServo, load: float) -> bool:
        """Whether the servo has pushed with over 80% of its torque for 2 s."""
        if abs(load) <= 0.8:
            servo.strained_since = None
        elif servo.strained_since is None:
            servo.strained_since = self._now
        return servo.strained_since is not None and self._now - servo.strained_since > 2

    def _write(self, servo: MockServo, address: int, data: bytes) -> int:
        end, was_on = address + len(data), servo[x.TORQUE]
        in_eeprom = address < self.eeprom_size
        if address < x.ID.address or end > x.GOAL.address + x.GOAL.size or (in_eeprom and was_on):
            return ACCESS_ERROR
        if servo[x.WATCHDOG] < 0 and covers(address, data, GOAL_VALUES):
            return RANGE_ERROR
        before = servo.table[:]
        servo.table[address:end] = data
        limited = covers(address, data, x.GOAL) and servo[x.MODE] == x.POSITION_MODE
        if abs(servo[x.PWM_CAP]) > servo[x.MAX_PWM] or (
            limited and not servo[x.MIN_POSITION] <= servo[x.GOAL] <= servo[x.MAX_POSITION]
        ):
            servo.table[:] = before
            return LIMIT_ERROR
        servo.saved = servo.table[: self.eeprom_size]
        on = bool(servo[x.TORQUE]) and not servo[x.ERRORS] & servo[x.SHUTDOWN]
        if on and not was_on and servo[x.MODE] == x.POSITION_MODE:
            self._fold(servo)
        self._power(servo, on=on)
        if on and servo[x.WATCHDOG] >= 0:
            self._drive(servo, servo[x.GOAL] - self._shift(servo))
        return 0

    def _answer_other(self, servo: MockServo, instruction: int) -> bytes:
        if instruction == PING:
            return self._status(servo, x.MODEL.encode(servo[x.MODEL]) + bytes([servo[x.FIRMWARE]]))
        if instruction == REBOOT:
            self._restart([servo])
        return self._status(servo, b"", 0 if instruction == REBOOT else INSTRUCTION_ERROR)

    def _acknowledges(self, servo: MockServo) -> bool:
        return servo[x.REPLY_LEVEL] == 2

    def _flags(self, servo: MockServo) -> int:
        return x.ALERT if servo.table[x.ERRORS.address] else 0
