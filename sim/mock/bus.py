"""Servos on a half-duplex bus, each a table of registers, wired to a plant's joints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...controller.drivers.bus.dialect import (
    BROADCAST,
    READ,
    SYNC_READ,
    SYNC_WRITE,
    WRITE,
    Dialect,
    Register,
)
from ...controller.drivers.encoders import COUNT, TURN
from ..plant import Plant

FRAME_GAP = 0.004  # Half a frame is forgotten after this much silence [s].


@dataclass
class MockServo:
    """One servo's memory. A spare one (a gripper) has no joint and never turns."""

    joint: int | None
    table: bytearray = field(default_factory=lambda: bytearray(256))
    saved: bytearray = field(default_factory=bytearray)  # The EEPROM: what a restart loads.
    turns: int = 0  # Whole turns of the shaft that the servo's own count leaves out.
    strained_since: float | None = None

    def __getitem__(self, register: Register) -> int:
        return register.decode(self.table[register.address : register.address + register.size])

    def __setitem__(self, register: Register, value: int) -> None:
        self.table[register.address : register.address + register.size] = register.encode(value)

    def preset(self, register: Register, value: int) -> None:
        """Set an EEPROM register, as another program might have before."""
        self[register] = value
        self.saved[register.address : register.address + register.size] = register.encode(value)


class BusDevice(ABC):
    """A servo for each joint of `plant`, and for each id in `spare`. See `Device`.

    Each starts as the calibration in `plant.spec` says, homing offset included.
    """

    dialect: Dialect
    eeprom_size: int
    temperature: Register
    voltage: Register

    def __init__(self, plant: Plant, spare: Sequence[int] = ()) -> None:
        self.plant = plant
        calibrations = [joint.calibration for joint in plant.spec.joints]
        self._zero = np.array([each.zero if each else TURN / 2 for each in calibrations], float)
        self._sign = np.array([each.sign if each else 1 for each in calibrations])
        self._pending, self._heard, self._now = b"", 0.0, 0.0
        self.servos: dict[int, MockServo] = {}  # By the id that each had at first.
        for joint, number in [*enumerate(plant.spec.ids), *((None, number) for number in spare)]:
            servo = self.servos[number] = MockServo(joint)
            for register, value in (self._factory() | {self.dialect.id: number}).items():
                servo[register] = value
            if joint is None:
                self._install_spare(servo)
            else:
                known = calibrations[joint]
                self._zero[joint] += self._install(servo, joint, (known and known.offset) or 0)
            servo.saved = servo.table[: self.eeprom_size]
        self._restart()

    def exchange(self, data: bytes, now: float) -> bytes:
        self._run_until(now)
        if not data:
            return b""
        pending = self._pending if now - self._heard <= FRAME_GAP else b""
        frames, self._pending = self.dialect.parse(pending + data)
        self._heard = now
        return b"".join([self._obey(number, body[0], body[1:]) for number, body in frames])

    def reboot(self, now: float) -> bytes:
        self._run_until(now)
        self._restart()
        return b""

    def _run_until(self, now: float) -> None:
        self.plant.advance(now)
        self._now = now

    def _restart(self, servos: Sequence[MockServo] = ()) -> None:
        for servo in servos or self.servos.values():
            servo.table[:] = servo.saved.ljust(len(servo.table), b"\0")
            servo.strained_since = None
            self._boot(servo)
            self._power(servo, on=False)

    def _obey(self, number: int, instruction: int, parameters: bytes) -> bytes:
        width = self.dialect.width
        present = {servo[self.dialect.id]: servo for servo in self.servos.values()}
        address = int.from_bytes(parameters[:width], "little")
        count = int.from_bytes(parameters[width : 2 * width], "little")
        rest = parameters[2 * width :]
        if instruction in (READ, SYNC_READ):
            self._sense()
        if number == BROADCAST and instruction == SYNC_READ:
            replies = []
            for each in rest:
                if each in present:
                    replies.append(self._answer_read(present[each], address, count))
                elif self._waits_its_turn:
                    break
            return b"".join(replies)
        if number == BROADCAST and instruction == SYNC_WRITE:
            for start in range(0, len(rest) - count, count + 1):
                if servo := present.get(rest[start]):
                    self._write(servo, address, rest[start + 1 : start + 1 + count])
            return b""
        replies = []
        for each, servo in sorted(present.items()):
            if number == each and instruction == READ:
                replies.append(self._answer_read(servo, address, count))
            elif number in (each, BROADCAST) and instruction == WRITE:
                error = self._write(servo, address, parameters[width:])
                if number == each and self._acknowledges(servo):
                    replies.append(self._status(servo, b"", error))
            elif number in (each, BROADCAST):
                replies.append(self._answer_other(servo, instruction))
        return b"".join(replies)

    def _answer_read(self, servo: MockServo, address: int, count: int) -> bytes:
        return self._status(servo, servo.table[address : address + min(count, 250)])

    def _status(self, servo: MockServo, data: bytes | bytearray, error: int = 0) -> bytes:
        body = self.dialect.status_mark + bytes([error | self._flags(servo)]) + data
        return self.dialect.frame(servo[self.dialect.id], body)

    def _sense(self) -> None:
        plant = self.plant
        counts = np.rint(self._zero + self._sign * plant.encoders() / COUNT).tolist()
        loads = (self._sign * plant.load()).tolist()
        heats = plant.temperature.tolist()
        heats_read = plant.thermometers()
        voltage_read = min(round(plant.voltmeter() * 10), 255)
        for servo in self.servos.values():
            if (joint := servo.joint) is None:
                heat_read = plant.ROOM_TEMPERATURE
                self._measure(servo, round(self._counts(servo)), 0.0, int(heat_read))
            else:
                heat_read = heats_read[joint]
                self._measure(servo, int(counts[joint]), loads[joint], int(heats[joint]))
            # A servo's protection acts on the truth, so an odd reading trips nothing.
            servo[self.temperature] = min(int(heat_read), 255)
            servo[self.voltage] = voltage_read

    def _counts(self, servo: MockServo) -> float:
        """Where the shaft truly is, with no homing offset and no wrapping."""
        if (joint := servo.joint) is None:
            return TURN / 2
        return float(self._zero[joint] + self._sign[joint] * self.plant.angles[joint] / COUNT)

    def _power(self, servo: MockServo, *, on: bool) -> None:
        servo[self.dialect.torque] = on
        if servo.joint is not None:
            self.plant.powered[servo.joint] = on

    def _drive(self, servo: MockServo, counts: float) -> None:
        """Send the shaft to `counts`, measured as `_counts` does."""
        if (joint := servo.joint) is not None:
            self.plant.goal[joint] = self._sign[joint] * (counts - self._zero[joint]) * COUNT

    def _blind(self, servo: MockServo) -> bool:
        return servo.joint is not None and bool(self.plant.blind[servo.joint])

    # In a sync read, a servo stays silent unless the one listed before it has answered.
    _waits_its_turn = False

    @abstractmethod
    def _factory(self) -> dict[Register, int]:
        """The EEPROM of a new servo."""

    @abstractmethod
    def _install(self, servo: MockServo, joint: int, offset: int) -> int:
        """Set a servo up for its joint. Returns the shaft's counts, less its position register."""

    @abstractmethod
    def _install_spare(self, servo: MockServo) -> None:
        """Set up a servo that has no joint."""

    @abstractmethod
    def _boot(self, servo: MockServo) -> None:
        """Set the volatile registers as at power-on."""

    @abstractmethod
    def _measure(self, servo: MockServo, counts: int, load: float, temperature: int) -> None:
        """Report position, load and errors, and trip any protection."""

    @abstractmethod
    def _write(self, servo: MockServo, address: int, data: bytes) -> int:
        """Take a write and return its error code."""

    @abstractmethod
    def _answer_other(self, servo: MockServo, instruction: int) -> bytes: ...

    @abstractmethod
    def _acknowledges(self, servo: MockServo) -> bool: ...

    @abstractmethod
    def _flags(self, servo: MockServo) -> int:
        """The bits of the error byte that every reply carries."""


def covers(address: int, data: bytes, register: Register) -> bool:
    """Whether writing `data` at `address` touches `register`."""
    return address < register.address + register.size and register.address < address + len(data)
