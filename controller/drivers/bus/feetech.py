"""Feetech's STS and SMS servos: framing and registers."""

import math
import statistics
import struct
from collections.abc import Callable, Sequence

from ...arrays import Floats
from ...errors import Cause
from ..encoders import COUNT, TURN
from . import sts3215
from .dialect import (
    Dialect,
    MotorFigures,
    Poller,
    Reader,
    Register,
    Sample,
    Settings,
    sign_magnitude,
)

FIRMWARE_MAJOR, FIRMWARE_MINOR, MODEL = Register(0), Register(1), Register(3, 2)
ID, BAUD, RETURN_DELAY, REPLY_LEVEL = Register(5), Register(6), Register(7), Register(8)
MIN_POSITION, MAX_POSITION = Register(9, 2), Register(11, 2)
MAX_TEMPERATURE, MAX_VOLTAGE, MIN_VOLTAGE = Register(13), Register(14), Register(15)
MAX_TORQUE, PHASE, SHUTDOWN = Register(16, 2), Register(18), Register(19)
GAIN = Register(21)
OFFSET, MODE = Register(31, 2, sign_bit=11), Register(33)
PROTECTED_TORQUE = Register(34)  # The duty left after an overload trip [%].
OVERLOAD_TIME = Register(35)  # [10 ms]
OVERLOAD_TORQUE = Register(36)  # The duty above which a still servo's overload timer runs [%].
TORQUE, ACCELERATION, GOAL = Register(40), Register(41), Register(42, 2, sign_bit=15)
GOAL_TIME, SPEED_CAP, TORQUE_CAP = Register(44, 2), Register(46, 2), Register(48, 2)
LOCK, POSITION, LOAD = Register(55), Register(56, 2, sign_bit=15), Register(60, 2, sign_bit=10)
VOLTAGE, TEMPERATURE, ERRORS = Register(62), Register(63), Register(65)
MAX_ACCELERATION = Register(85)
CLEAR_TURNS = 0x0A  # An instruction, which also switches torque off.

# The error byte, then everything from torque enable to temperature: one read shows it all.
STATE = struct.Struct("<BBxH2xHH6xH2xHBB")
STATE_SPANS = tuple(Register(TORQUE.address, STATE.size - 1 + spare) for spare in range(6))
MAX_OFFSET = 2047  # [counts]
LEAST_GAIN = 4
# A stiffer joint can rattle in its gears' play for ever, above all if no weight presses on them.
MOST_GAIN = 32
MOST_UNLOADED_GAIN = 16
MULTI_TURN = 0x10  # A bit of the phase: positions go on past 0 and 4095.
MODELS = {777: "STS3215", 2825: "STS3250", 11272: "SM8512BL"}
SERIES = (8, 9)  # A model's low byte: SMS and STS. The SCS series has another table.


class Feetech(Dialect):
    name = "feetech"
    header, width, status_mark = b"\xff\xff", 1, b""
    bauds = (1_000_000, 115_200, 500_000, 250_000, 128_000, 76_800, 57_600, 38_400)
    full_load = 1000
    load_sign = -1
    error_bits = {  # noqa: RUF012
        0: (Cause.VOLTAGE, "voltage"),
        1: (Cause.ENCODER_STALE, "encoder"),
        2: (Cause.HEAT, "heat"),
        3: (Cause.OVERLOAD, "current"),
        5: (Cause.OVERLOAD, "overload"),
    }
    model, id, torque, goal, watchdog, lock = MODEL, ID, TORQUE, GOAL, None, LOCK
    torque_cap = TORQUE_CAP
    clear_turns = CLEAR_TURNS
    ramp = {GOAL_TIME: 0, ACCELERATION: 254}  # noqa: RUF012
    quickest = {BAUD: 0}  # noqa: RUF012

    def check(self, start: bytes) -> bytes:
        return b"%c" % (~sum(start[2:]) & 0xFF)

    def model_name(self, model: int) -> str:
        return MODELS.get(model, f"model {model}")

    def settings(self, read: Reader) -> list[Settings]:
        registers = (MODEL, FIRMWARE_MAJOR, FIRMWARE_MINOR, OFFSET, MIN_POSITION, MAX_POSITION)
        rows = zip(*map(read, (*registers, MIN_VOLTAGE, MAX_VOLTAGE, MODE, GAIN)), strict=True)
        return [
            Settings(
                *(model, f"{major}.{minor}", offset, lowest, highest, (low / 10, high / 10)),
                return_delay=0.0,  # The register has no effect on these servos.
                problem=_problem(model, mode, gain, lowest, highest),
            )
            for model, major, minor, offset, lowest, highest, low, high, mode, gain in rows
        ]

    def gains(self, read: Reader, unloaded: Sequence[bool]) -> dict[Register, list[int]]:
        rows = zip(read(GAIN), unloaded, strict=True)
        return {GAIN: [min(gain, MOST_UNLOADED_GAIN if free else MOST_GAIN) for gain, free in rows]}

    def motors(self, read: Reader) -> list[MotorFigures | None]:
        # One supply feeds them all, and a single reading may be odd.
        supply = statistics.median(read(VOLTAGE) + read(VOLTAGE) + read(VOLTAGE)) / 10
        rows = zip(read(MODEL), read(GAIN), read(MAX_ACCELERATION), read(MAX_VOLTAGE), strict=True)
        return [
            sts3215.motor(gain, ramp, supply, highest / 10)
            if model == sts3215.MODEL and supply
            else None
            for model, gain, ramp, highest in rows
        ]

    def overload_protection(self, trip: Floats, remaining: Floats) -> dict[Register, list[int]]:
        return {
            OVERLOAD_TORQUE: [math.floor(100 * load) for load in trip],
            PROTECTED_TORQUE: [math.floor(100 * load) for load in remaining],
        }

    def sample(self, poll: Poller, read: Reader, trusted: list[int] | None) -> Sample:
        rows = zip(*map(STATE.unpack_from, poll(STATE_SPANS)), strict=True)
        errors, torque, goal, speed_cap, torque_cap, position, load, voltage, heat = rows
        return Sample(
            [value if value < 0x8000 else sign_magnitude(value, 15) for value in position],
            goal,
            [value if value < 0x400 else sign_magnitude(value, 10) for value in load],
            *(voltage, heat, torque, errors),
            caps=list(zip(torque_cap, speed_cap, strict=True)),
        )

    def seam_cure(
        self, read: Callable[[Register], int], settings: Settings, first: float, last: float
    ) -> tuple[dict[Register, int], int]:
        if 0 <= first <= last < TURN:
            return {}, 0
        middle = round((first + last) / 2) + settings.offset
        offset = max(middle % TURN - TURN // 2, -MAX_OFFSET)
        cure = {OFFSET: offset, MIN_POSITION: 0, MAX_POSITION: TURN - 1}
        return cure | {PHASE: read(PHASE) & ~MULTI_TURN}, settings.offset - offset

    def caps(self, read: Reader, torque: float, speed: float) -> dict[Register, int]:
        # A speed of 0 would mean no cap.
        return {
            TORQUE_CAP: min(max(round(torque * self.full_load), 1), *read(MAX_TORQUE)),
            SPEED_CAP: min(max(round(speed / COUNT), 1), 0x7FFF),
        }


def _problem(model: int, mode: int, gain: int, lowest: int, highest: int) -> str | None:
    if model & 0xFF not in SERIES:
        return f"is model {model}, not of the STS or SMS series, which armlet drives"
    if mode != 0:
        return f"is in mode {mode}; set position mode (register 33 to 0) with Feetech's FD tool"
    if gain < LEAST_GAIN:
        return (
            f"has gain {gain}, too soft to hold an arm; "
            "set it (register 21) to 16 or more with Feetech's FD tool"
        )
    if lowest >= highest:
        return (
            f"has position limits {lowest} to {highest}, under which a goal may lie a turn away; "
            "set them (registers 9 and 11) to 0 and 4095 with Feetech's FD tool"
        )
    return None


FEETECH = Feetech()
