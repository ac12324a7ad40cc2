"""STS3215 servos, register by register, with the habits that catch drivers out.

- A servo boots with torque off, its goal 0 and its caps at full; torque alone drives it to 0.
- Writing a goal switches torque on. A goal outside the position limits is clamped in silence.
- Writing 128 to torque enable moves the homing offset so that the position reads 2048.
- While the lock is set, EEPROM writes take effect but are lost at the next restart.
- A joint never crosses the 0/4095 seam under power: it goes the long way round.
- There is no watchdog.
"""

from ...controller.drivers import feetech as sts
from ...controller.drivers.bus_dialect import PING, TURN, Register
from .bus import BusDevice, Servo, covers

RECENTRE = 128
VOLTAGE_FLAG, ENCODER_FLAG, HEAT_FLAG, OVERLOAD_FLAG = 1, 2, 4, 32


class FeetechDevice(BusDevice):
    dialect, eeprom_size = sts.FEETECH, sts.TORQUE.address

    def _factory(self) -> dict[Register, int]:
        return {
            **{sts.FIRMWARE_MAJOR: 3, sts.FIRMWARE_MINOR: 10, sts.MODEL: 777, sts.REPLY_LEVEL: 1},
            **{sts.MAX_POSITION: 4095, sts.MAX_TEMPERATURE: 70, sts.MAX_VOLTAGE: 140},
            **{sts.MIN_VOLTAGE: 40, sts.MAX_TORQUE: 1000, sts.PHASE: 12, sts.SHUTDOWN: 44},
        }

    def _install(self, servo: Servo, joint: int, offset: int) -> int:
        servo[sts.OFFSET] = min(max(offset, -sts.MAX_OFFSET), sts.MAX_OFFSET)
        return servo[sts.OFFSET]

    def _boot(self, servo: Servo) -> None:
        servo[sts.LOCK], servo[sts.TORQUE_CAP] = 1, servo[sts.MAX_TORQUE]

    def _measure(self, servo: Servo, counts: int, load: float, temperature: int) -> None:
        cap, voltage = servo[sts.TORQUE_CAP] / 1000, min(round(self.plant.voltage * 10), 255)
        load = min(max(load, -cap), cap)
        flags = OVERLOAD_FLAG * self._strained(servo, load)
        flags |= ENCODER_FLAG * self._blind(servo)
        flags |= HEAT_FLAG * (temperature > servo[sts.MAX_TEMPERATURE])
        flags |= VOLTAGE_FLAG * (not servo[sts.MIN_VOLTAGE] <= voltage <= servo[sts.MAX_VOLTAGE])
        if flags & OVERLOAD_FLAG:
            load = min(max(load, -0.2), 0.2)
        if flags & servo[sts.SHUTDOWN] & ~OVERLOAD_FLAG:
            self._power(servo, on=False)
        servo[sts.POSITION], servo[sts.LOAD] = (counts - servo[sts.OFFSET]) % TURN, int(load * 1000)
        servo[sts.VOLTAGE], servo[sts.TEMPERATURE], servo[sts.ERRORS] = voltage, temperature, flags

    def _write(self, servo: Servo, address: int, data: bytes) -> int:
        if address < sts.ID.address or address + len(data) > sts.POSITION.address:
            return 0
        was_on = servo[sts.TORQUE]
        servo.table[address : address + len(data)] = data
        if address < self.eeprom_size and not servo[sts.LOCK]:
            end = min(address + len(data), self.eeprom_size)
            servo.saved[address:end] = servo.table[address:end]
        if servo[sts.TORQUE] == RECENTRE:
            offset = round(self._counts(servo)) % TURN - TURN // 2
            servo.preset(sts.OFFSET, max(offset, -2047))
            servo[sts.TORQUE] = was_on
        on = covers(address, data, sts.GOAL) or bool(servo[sts.TORQUE])
        self._power(servo, on=on)
        if on:
            offset = servo[sts.OFFSET]
            goal = min(max(servo[sts.GOAL], servo[sts.MIN_POSITION]), servo[sts.MAX_POSITION])
            self._drive(servo, goal + offset + round(self._counts(servo) - offset) // TURN * TURN)
        return 0

    def _answer_other(self, servo: Servo, instruction: int) -> bytes:
        return self._status(servo, b"") if instruction == PING else b""

    def _acknowledges(self, servo: Servo) -> bool:
        return bool(servo[sts.REPLY_LEVEL])

    def _flags(self, servo: Servo) -> int:
        return servo.table[sts.ERRORS.address]
