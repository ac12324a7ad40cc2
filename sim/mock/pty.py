"""A mock device behind a pseudo-terminal, which hosts open like any serial port."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Event

from ...controller.drivers.descriptors import wait_ready
from ...controller.errors import InputError
from .device import Device
from .wire import Wire

IDLE_POLL = 0.02  # [s]


class PtyServer:
    """Serves `device` at `path` in real time, to one host after another."""

    def __init__(self, device: Device, faults: Iterable[str] = (), seed: int = 0) -> None:
        if os.name != "posix":
            raise InputError("This system has no pseudo-terminals; use --port mock instead.")
        import tty

        self.wire = Wire(device, faults, seed)
        # Keeping the host's end open too stops the port from hanging up between hosts.
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.path = os.ttyname(self._theirs)

    def serve(self, stop: Event, meanwhile: Callable[[float], None] | None = None) -> None:
        """Run until `stop` is set, calling `meanwhile` with the time [s] between exchanges."""
        wire = self.wire
        while not stop.is_set():
            wait = min(max(wire.next_event() - time.monotonic(), 0.0), IDLE_POLL)
            if wait_ready(self._ours, wait):
                with suppress(BlockingIOError):  # A host that opens the port flushes it.
                    wire.write(os.read(self._ours, 4096), time.monotonic())
            else:
                wire.idle(time.monotonic())
            if reply := wire.read(time.monotonic()):
                with suppress(BlockingIOError):  # A real port also drops what nobody reads.
                    os.write(self._ours, reply)
            if meanwhile:
                meanwhile(time.monotonic())

    def close(self) -> None:
        os.close(self._ours)
        os.close(self._theirs)
