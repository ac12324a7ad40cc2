"""The firmware's own core, wired to a simulated arm in place of pins."""

import math

import numpy as np

from ...firmware.core import SAMPLE_EVERY, Core
from ...firmware.protocol import COUNTS, NO_COUNT, TIME_MASK
from ..plant import Plant

BOOT_TEXT = b'MicroPython on Raspberry Pi Pico with RP2040\r\nType "help()".\r\n'
TAP_POLL = 0.005  # [s]


class PlantBoard:
    """The firmware's `Board` over `plant`, whose arm file holds the true calibration."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self.channels = len(plant.spec.joints)
        self.now = 0.0  # [s]
        true = [joint.calibration for joint in plant.spec.joints if joint.calibration]
        self._zero = np.array([each.zero for each in true])
        self._scale = np.array([each.sign for each in true]) * COUNTS / math.tau
        self._pulse_zero = np.array([each.pulse_zero for each in true]) * 1000
        self._slope = np.array([each.pulse_slope for each in true]) * 1000
        self._shortest, self._longest = np.array([each.pulse_range for each in true]).T * 1000
        self._pulses = [0] * self.channels
        self._power = False

    def read_encoders(self, count: int) -> list[int]:
        self.plant.advance(self.now)
        counts = np.rint(self._zero + self._scale * self.plant.encoders()).astype(int) % COUNTS
        counts[self.plant.blind] = NO_COUNT
        return counts[:count].tolist()

    def write_pulses(self, pulses: list[int]) -> None:
        if pulses != self._pulses:
            self._pulses = pulses.copy()
            self._drive()

    def switch_power(self, on: bool) -> None:
        if on != self._power:
            self._power = on
            self._drive()

    def estop_pressed(self) -> bool:
        return self.plant.estop

    def read_supply(self) -> int:
        return min(round(self.plant.voltmeter() * 1000), 0xFFFF)

    def _drive(self) -> None:
        plant, pulses = self.plant, np.array(self._pulses)
        plant.advance(self.now)
        plant.powered[:] = (pulses > 0) & self._power
        # A servo ignores whatever lies beyond its own range.
        pulses = np.minimum(np.maximum(pulses, self._shortest), self._longest)
        plant.goal = np.where(plant.powered, (pulses - self._pulse_zero) / self._slope, plant.goal)


class PicoDevice:
    """A Pico that runs the firmware. See `Device` for each method."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self.board = PlantBoard(plant)
        self.core = Core(self.board, 0)
        self._started = False

    def exchange(self, data: bytes, now: float) -> bytes:
        # A real board polls all the time, but between requests acts only this often.
        while self._started:
            due = self.board.now + (TAP_POLL if self.core.tapping else SAMPLE_EVERY / 1e6)
            if due >= now:
                break
            self._poll(b"", due)
        self._started = True
        return self._poll(data, now)

    def reboot(self, now: float) -> bytes:
        self.exchange(b"", now)
        self.core = Core(self.board, _ticks(now))
        return BOOT_TEXT

    def _poll(self, data: bytes, now: float) -> bytes:
        self.board.now = now
        return self.core.poll(data, _ticks(now))


def _ticks(seconds: float) -> int:
    return round(seconds * 1e6) & TIME_MASK
