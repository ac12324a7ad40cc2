"""ROBOTIS's Dynamixel protocol 2.0 and the X series' registers."""

import math
import struct
from collections.abc import Callable

from ...errors import Cause
from ..encoders import TURN
from .dialect import Dialect, Poller, Reader, Register, Sample, Settings

MODEL, FIRMWARE, ID, BAUD = Register(0, 2), Register(6), Register(7), Register(8)
RETURN_DELAY, DRIVE_MODE, MODE = Register(9), Register(10), Register(11)
OFFSET, MAX_TEMPERATURE = Register(20, 4, signed=True), Register(31)
MAX_VOLTAGE, MIN_VOLTAGE, MAX_PWM = Register(32, 2), Register(34, 2), Register(36, 2)
MAX_POSITION, MIN_POSITION, SHUTDOWN = Register(48, 4), Register(52, 4), Register(63)
TORQUE, REPLY_LEVEL, ERRORS = Register(64), Register(68), Register(70)
WATCHDOG, PWM_CAP = Register(98, signed=True), Register(100, 2, signed=True)
ACCELERATION, SPEED_CAP, GOAL = Register(108, 4), Register(112, 4), Register(116, 4, signed=True)
PWM, POSITION = Register(124, 2, signed=True), Register(132, 4, signed=True)
VOLTAGE, TEMPERATURE = Register(144, 2), Register(146)

# From goal position to temperature. PWM stands for load, since current has a unit per model.
STATE = struct.Struct("<i4xh6xi8xHB")
STATE_SPANS = tuple(
    Register(start, TEMPERATURE.address + 1 - start) for start in (116, 112, 108, 104, 102, 100)
)
TORQUE_SPANS = (TORQUE, Register(TORQUE.address, 2))
ALERT = 0x80
POSITION_MODE, EXTENDED_MODE = 3, 4
EXTENDED_RANGE = 1_048_575  # [counts]
MAX_OFFSET = 1024  # Position mode ignores a larger one [counts].
TIME_BASED_PROFILE = 0b100
SPEED_UNIT = 0.229 * 2 * math.pi / 60  # [rad/s]
WATCHDOG_UNIT = 0.02  # [s]
MODELS = {
    **{1190: "XL330-M077", 1200: "XL330-M288", 1060: "XL430-W250", 1020: "XM430-W350"},
    **{1030: "XM430-W210", 1120: "XM540-W270", 30: "MX-28", 311: "MX-64", 321: "MX-106"},
}
X_SERIES = range(1000, 1400)


def _crc_of_byte(byte: int) -> int:
    crc = byte << 8
    for _ in range(8):
        crc = (crc << 1 ^ (0x8005 if crc & 0x8000 else 0)) & 0xFFFF
    return crc


CRC_TABLE = tuple(map(_crc_of_byte, range(256)))


class Dynamixel(Dialect):
    name = "dynamixel"
    header, width, status_mark = b"\xff\xff\xfd\x00", 2, b"\x55"
    bauds = (1_000_000, 57_600, 115_200, 2_000_000, 3_000_000, 4_000_000, 9600)
    full_load = 885
    error_bits = {  # noqa: RUF012
        0: (Cause.VOLTAGE, "voltage"),
        2: (Cause.HEAT, "heat"),
        3: (Cause.ENCODER_STALE, "encoder"),
        4: (Cause.DEVICE_ERROR, "electrical"),
        5: (Cause.OVERLOAD, "overload"),
    }
    model, id, torque, goal, watchdog, lock = MODEL, ID, TORQUE, GOAL, WATCHDOG, None
    torque_cap = PWM_CAP
    ramp = {ACCELERATION: 0}  # noqa: RUF012
    quickest = {RETURN_DELAY: 0, BAUD: 3}  # noqa: RUF012

    def check(self, start: bytes) -> bytes:
        crc = 0
        for byte in start:
            crc = (crc & 0xFF) << 8 ^ CRC_TABLE[crc >> 8 ^ byte]
        return crc.to_bytes(2, "little")

    def stuff(self, body: bytes) -> bytes:
        return body.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")

    def unstuff(self, body: bytes) -> bytes:
        return body.replace(b"\xff\xff\xfd\xfd", b"\xff\xff\xfd")

    def model_name(self, model: int) -> str:
        return MODELS.get(model, f"model {model}")

    def powered_position(self, position: int, settings: Settings) -> int:
        if settings.highest == EXTENDED_RANGE:
            return position
        offset = _offset_in_force(settings)
        return (position - offset) % TURN + offset

    def settings(self, read: Reader) -> list[Settings]:
        models = read(MODEL)
        registers = (FIRMWARE, OFFSET, MIN_POSITION, MAX_POSITION, MIN_VOLTAGE, MAX_VOLTAGE)
        rows = zip(models, *map(read, (*registers, RETURN_DELAY, MODE, DRIVE_MODE)), strict=True)
        return [
            Settings(
                *(model, str(firmware), offset),
                -EXTENDED_RANGE if mode == EXTENDED_MODE else lowest,
                EXTENDED_RANGE if mode == EXTENDED_MODE else highest,
                voltage=(low / 10, high / 10),
                return_delay=delay * 2e-6,
                problem=_problem(model, firmware, mode, drive),
            )
            for model, firmware, offset, lowest, highest, low, high, delay, mode, drive in rows
        ]

    def sample(self, poll: Poller, read: Reader, trusted: list[int] | None) -> Sample:
        replies = poll(STATE_SPANS)
        states = [STATE.unpack(reply[-STATE.size :]) for reply in replies]
        goal, load, position, voltage, heat = zip(*states, strict=True)
        errors, torque = [reply[0] & ALERT for reply in replies], [1] * len(replies)
        # Torque enable lies far from the rest. A restart changes the goal; a shutdown alerts.
        if any(errors) or list(goal) != trusted:
            torque = [reply[1] for reply in poll(TORQUE_SPANS)]
        if any(errors):
            errors = [bits or alert for bits, alert in zip(read(ERRORS), errors, strict=True)]
        return Sample(position, goal, load, voltage, heat, torque, errors, caps=())

    def seam_cure(
        self, read: Callable[[Register], int], settings: Settings, first: float, last: float
    ) -> tuple[dict[Register, int], int]:
        offset = _offset_in_force(settings)
        one_turn = all((first - each) // TURN == (last - each) // TURN for each in (0, offset))
        if one_turn or settings.highest == EXTENDED_RANGE:
            return {}, 0
        # An offset moves the numbers but not the seam. Extended position control has no seam.
        return {OFFSET: offset, MODE: EXTENDED_MODE}, 0

    def caps(self, read: Reader, torque: float, speed: float) -> dict[Register, int]:
        # A speed of 0 would mean no cap.
        return {
            PWM_CAP: min(max(round(torque * self.full_load), 1), *read(MAX_PWM)),
            SPEED_CAP: max(round(speed / SPEED_UNIT), 1),
        }


def _offset_in_force(settings: Settings) -> int:
    return settings.offset if abs(settings.offset) <= MAX_OFFSET else 0


def _problem(model: int, firmware: int, mode: int, drive_mode: int) -> str | None:
    if model not in X_SERIES and model not in MODELS:
        return f"is model {model}, not of the X or MX series, which armlet drives"
    if firmware < 38:
        return f"has firmware {firmware}, with no bus watchdog; update it with Dynamixel Wizard"
    if mode not in (POSITION_MODE, EXTENDED_MODE):
        return f"is in operating mode {mode}; set position control (3) with Dynamixel Wizard"
    if drive_mode & TIME_BASED_PROFILE:
        return (
            "has a time-based profile, under which its speed cannot be capped; "
            "choose the velocity-based one in Drive Mode with Dynamixel Wizard"
        )
    return None


DYNAMIXEL = Dynamixel()
