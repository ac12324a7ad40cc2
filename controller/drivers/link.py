"""A byte pipe with deadlines: what a serial driver needs from a port."""

import errno
import os
import time
from contextlib import suppress
from typing import Protocol

import serial

from ..clock import Clock, RealClock
from ..errors import Cause, Fault, InputError, SafetyStop
from .descriptors import wait_ready

WRITE_TIMEOUT = 0.1  # [s]
POLL_PERIOD = 0.0002  # Where there is no descriptor to wait on: URLs, and Windows [s].


class Link(Protocol):
    """`write` and `read` raise SafetyStop when the port has gone."""

    clock: Clock

    def write(self, data: bytes) -> None: ...

    def read(self, count: int, deadline: float) -> bytes:
        """Block until `count` bytes have come or the clock reaches `deadline`; return what came.

        A deadline in the past returns what is already waiting.
        """

    def close(self) -> None: ...


class SerialLink:
    """A serial port or pyserial URL, opened exclusively."""

    def __init__(self, port: str, baud: int) -> None:
        self.clock: Clock = RealClock()
        try:
            self._serial = serial.serial_for_url(
                port, baud, exclusive=True, timeout=0, write_timeout=WRITE_TIMEOUT
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot open port {port}: {_explain(error)}.") from error
        plain = os.name == "posix" and type(self._serial) is serial.Serial
        self._descriptor: int | None = self._serial.fileno() if plain else None

    def write(self, data: bytes) -> None:
        try:
            if self._descriptor is None:
                self._serial.write(data)
            else:
                self._write_descriptor(self._descriptor, data)
        except OSError as error:
            raise SafetyStop(Fault(Cause.LINK_LOST, detail=str(error))) from error

    def _write_descriptor(self, descriptor: int, data: bytes) -> None:
        # pyserial follows every write with a wait; only a full buffer needs one.
        deadline = self.clock.now() + WRITE_TIMEOUT
        while True:
            with suppress(BlockingIOError):
                data = data[os.write(descriptor, data) :]
            if not data:
                return
            left = deadline - self.clock.now()
            if left <= 0 or not wait_ready(descriptor, left, writing=True):
                raise OSError("the device takes no more data")

    def read(self, count: int, deadline: float) -> bytes:
        # pyserial's time-out stays at 0. Setting it reconfigures the port, which costs more than
        # the read, and on Windows can damage a write in flight.
        try:
            if self._descriptor is None:
                return self._read_polling(count, deadline)
            return self._read_descriptor(self._descriptor, count, deadline)
        except OSError as error:
            raise SafetyStop(Fault(Cause.LINK_LOST, detail=str(error))) from error

    def _read_polling(self, count: int, deadline: float) -> bytes:
        data = b""
        while len(data) < count:
            # The time comes first, so that a paused host still reads what came meanwhile.
            late = self.clock.now() >= deadline
            if part := self._serial.read(count - len(data)):
                data += part
            elif late:
                break
            else:
                time.sleep(POLL_PERIOD)
        return data

    def _read_descriptor(self, descriptor: int, count: int, deadline: float) -> bytes:
        data = b""
        while len(data) < count and wait_ready(descriptor, deadline - self.clock.now()):
            if not (part := os.read(descriptor, count - len(data))):
                raise OSError("the device has gone")
            data += part
        return data

    def close(self) -> None:
        self._descriptor = None  # The next file opened may get its number.
        self._serial.close()


def _explain(error: Exception) -> str:
    if "out of range in select" in str(error):
        return "pyserial cannot use this URL while the program has over 1,024 files open"
    busy = "it is busy; close the other program that has it open"
    return {
        errno.ENOENT: "it does not exist; `armlet scan` lists the ports",
        errno.EACCES: "permission denied; on Linux, join the dialout group and log in again",
        errno.EBUSY: busy,
        errno.EAGAIN: busy,
    }.get(getattr(error, "errno", None) or 0, str(error))
