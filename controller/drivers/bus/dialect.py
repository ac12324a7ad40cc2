"""What the servo buses share, and what each maker's dialect must supply. Units are the servos'."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...arrays import Floats
from ...errors import Cause

PING, READ, WRITE, REBOOT, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x08, 0x82, 0x83
BROADCAST = 0xFE


class Register(NamedTuple):
    """A little-endian number in a servo's table. With `sign_bit` it is sign and magnitude."""

    address: int
    size: int = 1
    sign_bit: int | None = None
    signed: bool = False  # Two's complement.

    def encode(self, value: int) -> bytes:
        if self.sign_bit is not None:
            high, low = divmod(abs(value), 1 << self.sign_bit)
            value = (2 * high + (value < 0)) << self.sign_bit | low
        return value.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, data: bytes | bytearray) -> int:
        value = int.from_bytes(data, "little", signed=self.signed)
        return value if self.sign_bit is None else sign_magnitude(value, self.sign_bit)


def sign_magnitude(value: int, sign_bit: int) -> int:
    """Bits above the sign carry the magnitude on, as bit 12 of Feetech's homing offset does."""
    high, low = divmod(value, 1 << sign_bit)
    magnitude = high >> 1 << sign_bit | low
    return -magnitude if high & 1 else magnitude


class Settings(NamedTuple):
    """What one servo keeps over a power cycle."""

    model: int
    firmware: str
    offset: int  # The homing offset, which positions already include [counts].
    lowest: int  # The goals that it accepts [counts].
    highest: int
    voltage: tuple[float, float]  # The supply that it accepts [V].
    return_delay: float  # [s]
    problem: str | None  # Why it cannot be driven as it is set, and the way out.


class MotorFigures(NamedTuple):
    """What one servo's registers say of it, under the names and units of the arm file's [servo]."""

    torque: float
    sag: float
    delay: float
    lag: float
    acceleration: float


class Sample(NamedTuple):
    """One poll of a bus. Each field has one value per servo."""

    position: Sequence[int]  # [counts]
    goal: Sequence[int]  # [counts]
    load: Sequence[int]  # In `Dialect.full_load`ths.
    voltage: Sequence[int]  # [0.1 V]
    temperature: Sequence[int]  # [°C]
    torque: Sequence[int]  # 0 is off.
    errors: Sequence[int]  # Bits, as in `Dialect.error_bits`.
    caps: Sequence[tuple[int, ...]]  # The values of `Dialect.caps`, where a poll shows them.


# Reads one register from every servo.
Reader = Callable[[Register], list[int]]
# Reads one of several overlapping spans from every servo; each reply is the error byte, then data.
Poller = Callable[[Sequence[Register]], list[bytes]]


class Dialect(ABC):
    """One maker's framing and register table. A frame's body is its instruction and parameters."""

    name: str
    header: bytes
    width: int  # Bytes in an address, a count, a frame's length and its check.
    status_mark: bytes  # What a reply's body has before its error byte.
    bauds: tuple[int, ...]  # Likeliest first.
    full_load: int
    load_sign: int = 1  # Of the load, while a servo drives towards higher counts.
    error_bits: dict[int, tuple[Cause, str]]
    model: Register
    id: Register
    torque: Register
    goal: Register
    watchdog: Register | None
    lock: Register | None  # While set, EEPROM writes are not saved.
    torque_cap: Register  # In `full_load`ths.
    # The instruction that makes a limp servo forget turns that its position does not show.
    clear_turns: int | None = None
    ramp: dict[Register, int]  # Volatile values for its steepest ramp, which a servo may trim.
    quickest: dict[Register, int]  # EEPROM values for 1 Mbaud and no return delay, baud last.

    def frame(self, servo: int, body: bytes) -> bytes:
        body = self.stuff(body)
        length = (len(body) + self.width).to_bytes(self.width, "little")
        start = b"%b%c%b%b" % (self.header, servo, length, body)
        return start + self.check(start)

    def parse(self, data: bytes) -> tuple[list[tuple[int, bytes]], bytes]:
        """Return (id, body) of each sound frame in `data`, and the end that may yet become one."""
        frames, header, width, total = [], self.header, self.width, len(data)
        lead = len(header) + 1 + width
        keep: int | None = None
        start = used = 0
        while (start := data.find(header, start)) >= 0:
            body = start + lead
            end = body + int.from_bytes(data[body - width : body], "little")
            stop = end - width
            if end > total:
                # The length may be what is damaged, so look on for sound frames behind it.
                keep = start if keep is None else keep
            elif stop > body and self.check(data[start:stop]) == data[stop:end]:
                frames.append((data[body - width - 1], self.unstuff(data[body:stop])))
                start = used = end
                keep = None
                continue
            start += 1
        return frames, data[max(used, total - len(header) + 1) if keep is None else keep :]

    def span(self, register: Register) -> bytes:
        """The address and count that start a read or a sync instruction."""
        address, size, *_ = register
        return address.to_bytes(self.width, "little") + size.to_bytes(self.width, "little")

    def stuff(self, body: bytes) -> bytes:
        return body

    def unstuff(self, body: bytes) -> bytes:
        return body

    def powered_position(self, position: int, settings: Settings) -> int:
        """What a servo that reads `position` with torque off will read with torque on."""
        return position

    def gains(self, read: Reader, unloaded: Sequence[bool]) -> dict[Register, list[int]]:
        """The gains to run each servo with, given which of them gravity never loads."""
        return {}

    def motors(self, read: Reader) -> list[MotorFigures | None]:
        """Each servo's motor, or None where its registers do not tell."""
        return [None for _ in read(self.model)]

    def overload_protection(self, trip: Floats, remaining: Floats) -> dict[Register, list[int]]:
        """Settings by which each servo, blocked at the load `trip`, eases to `remaining`."""
        return {}

    @abstractmethod
    def check(self, start: bytes) -> bytes:
        """The bytes that end a frame which begins with `start`."""

    @abstractmethod
    def model_name(self, model: int) -> str: ...

    @abstractmethod
    def settings(self, read: Reader) -> list[Settings]: ...

    @abstractmethod
    def sample(self, poll: Poller, read: Reader, trusted: list[int] | None) -> Sample:
        """Servos that show the `trusted` goals and no error may be taken to have torque on."""

    @abstractmethod
    def seam_cure(
        self, read: Callable[[Register], int], settings: Settings, first: float, last: float
    ) -> tuple[dict[Register, int], int]:
        """EEPROM values that let one servo travel from `first` to `last` [counts], if it cannot.

        Also returns how much they add to its positions [counts].
        """

    @abstractmethod
    def caps(self, read: Reader, torque: float, speed: float) -> dict[Register, int]:
        """Volatile registers that cap a share of the stall `torque` and the `speed` [rad/s]."""
