"""The core on a Raspberry Pi Pico's pins. docs/firmware.md has the wiring."""

import gc
import sys

import micropython
import uselect
import utime
from machine import ADC, I2C, PWM, WDT, Pin

from .core import Core
from .protocol import NO_COUNT, TIME_MASK

SERVO_PINS = (0, 1, 2, 3, 4, 5, 6, 7)
JUMPER_PIN = 13
ESTOP_PIN = 14
POWER_PIN = 15
SDA_PIN = 16
SCL_PIN = 17
MUX_RESET_PIN = 18
SUPPLY_PIN = 26
SUPPLY_FULL_SCALE = 18_810  # 3.3 V through 47 kΩ over 10 kΩ [mV].

MUX_ADDRESS = 0x70
ENCODER_ADDRESS = 0x36
ENCODER_STATUS = 0x0B  # The raw angle follows it, high byte first.
MAGNET_PRESENT = 0x20
ENCODER_TRIES = 3

HARDWARE_WATCHDOG = 400  # Under the 500 ms for which a USB write can block [ms].
IDLE_WAIT = 4  # [ms]
MAX_READ = 128  # Bytes between two polls of the core, so that a flood cannot starve it.


class PicoBoard:
    """See `Board` for each method."""

    channels = len(SERVO_PINS)

    def __init__(self) -> None:
        self._power = Pin(POWER_PIN, Pin.OUT, value=0)
        self._estop = Pin(ESTOP_PIN, Pin.IN, Pin.PULL_UP)
        self._servos = [PWM(Pin(pin), freq=50, duty_u16=0) for pin in SERVO_PINS]
        self._supply = ADC(Pin(SUPPLY_PIN))
        self._mux_reset = Pin(MUX_RESET_PIN, Pin.OUT, value=1)
        # The default time-out of 50 ms would let one stuck encoder trip the hardware watchdog.
        self._bus = I2C(0, sda=Pin(SDA_PIN), scl=Pin(SCL_PIN), freq=400_000, timeout=1000)
        self._selects = [bytes([1 << channel]) for channel in range(self.channels)]
        self._registers = bytearray(3)

    def read_encoders(self, count: int) -> list[int]:
        return [self._read_encoder(channel) for channel in range(count)]

    def _read_encoder(self, channel: int) -> int:
        registers = self._registers
        for _ in range(ENCODER_TRIES):
            try:
                self._bus.writeto(MUX_ADDRESS, self._selects[channel])
                self._bus.readfrom_mem_into(ENCODER_ADDRESS, ENCODER_STATUS, registers)
            except OSError:
                # Resetting the multiplexer frees a bus that one branch is holding low.
                self._mux_reset.value(0)
                self._mux_reset.value(1)
                continue
            # The angle has 12 bits, so more than that is noise on the bus.
            if registers[0] & MAGNET_PRESENT and registers[1] < 16:
                return registers[1] << 8 | registers[2]
        return NO_COUNT

    def write_pulses(self, pulses: list[int]) -> None:
        for channel, pulse in enumerate(pulses):
            self._servos[channel].duty_ns(pulse)

    def switch_power(self, on: bool) -> None:
        self._power.value(on)

    def estop_pressed(self) -> bool:
        return bool(self._estop.value())

    def read_supply(self) -> int:
        return (self._supply.read_u16() >> 4) * SUPPLY_FULL_SCALE >> 12


def main() -> None:
    """Serve the host for ever. With the jumper fitted, return to the REPL, servos unpowered."""
    board = PicoBoard()
    jumper = Pin(JUMPER_PIN, Pin.IN, Pin.PULL_UP)
    utime.sleep_ms(1)  # For the pull-ups to charge their wires.
    if not jumper.value():
        return
    micropython.kbd_intr(-1)  # Or a byte 0x03 in a frame would interrupt the program.
    try:
        _serve(board)
    finally:
        # An exception would leave the pulses running with nothing watching them.
        board.switch_power(False)
        board.write_pulses([0] * board.channels)
        micropython.kbd_intr(3)


def _serve(board: PicoBoard) -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    readable, writable = uselect.poll(), uselect.poll()
    readable.register(sys.stdin, uselect.POLLIN)
    writable.register(sys.stdout, uselect.POLLOUT)
    core = Core(board, utime.ticks_us() & TIME_MASK)
    watchdog = WDT(timeout=HARDWARE_WATCHDOG)
    untidy = False
    while True:
        watchdog.feed()
        data = b""
        # A longer read would block until all of it had come.
        while len(data) < MAX_READ and readable.poll(0 if data else IDLE_WAIT):
            data += source.read(1)
        reply = core.poll(data, utime.ticks_us() & TIME_MASK)
        if reply and writable.poll(0):
            sink.write(reply)
        if untidy and not data:
            gc.collect()  # Between the host's ticks, while there is little to collect.
        untidy = bool(data)
