"""What every mock serial device offers. A device does no I/O, so any transport can carry it."""

from typing import Protocol

from ..plant import Plant


class Device(Protocol):
    plant: Plant

    def exchange(self, data: bytes, now: float) -> bytes:
        """Run up to `now` [s], take `data` from the host (maybe none), and return any reply."""

    def reboot(self, now: float) -> bytes:
        """Lose power for a moment, as in a brown-out, and return whatever booting prints."""
