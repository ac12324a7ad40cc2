"""Raw pulses, with which a host measures servos that have no calibration or limits yet."""

import struct

from . import protocol as wire
from .board import Board

PULSE_SPEED = 400  # [ns/ms]: under 1 rad/s on common servos.
MAX_PULSE_CHANGE = 20_000  # [ns]
MOVED_COUNTS = 8  # A joint that turns this far is following its pulses.
SHAKEN_COUNTS = 32  # A joint may turn this far merely because another shakes it.
TAP_TIME = 400_000  # The longest tap [µs].


def _apart(count: int, other: int, distance: int) -> bool:
    """Whether two counts are at least `distance` apart, the short way round."""
    return distance <= (count - other) % wire.COUNTS <= wire.COUNTS - distance


class RawPulses:
    """One spell of raw pulses, from an unpowered arm. A `tap` has a single pulse."""

    def __init__(self, board: Board, *, tap: bool) -> None:
        self.board = board
        self.tap = tap
        self.pulses = [0] * board.channels  # [ns]
        self.followed = [0] * board.channels  # The last pulse that moved each joint [ns].
        self._rest_counts = board.read_encoders(board.channels)
        self._counts = self._rest_counts
        self._followed_counts = list(self._rest_counts)

    def sample(self) -> None:
        """Read the encoders, and note which joints are following their pulses."""
        self._counts = self.board.read_encoders(self.board.channels)
        for channel, count in enumerate(self._counts):
            before = self._followed_counts[channel]
            if count != wire.NO_COUNT and _apart(count, before, MOVED_COUNTS):
                self._followed_counts[channel] = count
                self.followed[channel] = self.pulses[channel]

    def set_pulse(self, payload: bytes, rested: int) -> bool:
        """Take a channel's pulse, `rested` [µs] after the last one; return whether it is allowed.

        Once a channel has a pulse, that may change only slowly.
        """
        if len(payload) != struct.calcsize(wire.CHANNEL_PULSE):
            return False
        channel, pulse = struct.unpack(wire.CHANNEL_PULSE, payload)
        if channel >= self.board.channels or not wire.SHORTEST_PULSE <= pulse <= wire.LONGEST_PULSE:
            return False
        self.sample()
        if self._counts[channel] == wire.NO_COUNT:
            return False
        allowed = min(PULSE_SPEED * (rested // 1000), MAX_PULSE_CHANGE)
        if not self.pulses[channel]:
            self.followed[channel] = pulse
        elif abs(pulse - self.pulses[channel]) > allowed:
            return False
        self.pulses[channel] = pulse
        return True

    def _left_rest(self, channel: int, distance: int) -> bool:
        count = self._counts[channel]
        if count == wire.NO_COUNT:
            return self.pulses[channel] != 0  # A driven joint may be anywhere.
        return _apart(count, self._rest_counts[channel], distance)

    def tap_is_over(self, rested: int) -> bool:
        """Whether the tap, `rested` [µs] old, has shown which way its pulse sends the joint."""
        self.sample()
        for channel, pulse in enumerate(self.pulses):
            # If another joint moves, two cables are swapped.
            if self._left_rest(channel, MOVED_COUNTS if pulse else SHAKEN_COUNTS):
                return True
        return rested >= TAP_TIME

    def at_rest(self) -> bool:
        """Whether the arm is where it lay unpowered, so that it cannot fall."""
        self.sample()
        channels = range(self.board.channels)
        return not any(self._left_rest(channel, SHAKEN_COUNTS) for channel in channels)
