"""A byte pipe with deadlines: what a serial driver needs from a port."""

import errno
import os
import select
from contextlib import suppress
from typing import Protocol

import serial

from .clock import Clock, RealClock
from .errors import Cause, Fault, InputError, SafetyStop

WRITE_TIMEOUT = 0.1  # [s]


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
            if self._descriptor is not None:
                # pyserial follows every write with a wait; only a full buffer needs one.
                with suppress(BlockingIOError):
                    data = data[os.write(self._descriptor, data) :]
            if data:
                self._serial.write(data)
        except OSError as error:
            raise SafetyStop(Fault(Cause.LINK_LOST, detail=str(error))) from error

    def read(self, count: int, deadline: float) -> bytes:
        try:
            if self._descriptor is not None:
                return self._read_descriptor(self._descriptor, count, deadline)
            self._serial.timeout = max(deadline - self.clock.now(), 0.0)
            return self._serial.read(count)
        except OSError as error:
            raise SafetyStop(Fault(Cause.LINK_LOST, detail=str(error))) from error

    def _read_descriptor(self, descriptor: int, count: int, deadline: float) -> bytes:
        # Setting pyserial's time-out reconfigures the port, which costs more than the read.
        data = b""
        while len(data) < count:
            if not select.select([descriptor], [], [], max(deadline - self.clock.now(), 0.0))[0]:
                break
            if not (part := os.read(descriptor, count - len(data))):
                raise OSError("the device has gone")
            data += part
        return data

    def close(self) -> None:
        self._descriptor = None  # The next file opened may get its number.
        self._serial.close()


def _explain(error: Exception) -> str:
    busy = "it is busy; close the other program that has it open"
    return {
        errno.ENOENT: "it does not exist; `armlet scan` lists the ports",
        errno.EACCES: "permission denied; on Linux, join the dialout group and log in again",
        errno.EBUSY: busy,
        errno.EAGAIN: busy,
    }.get(getattr(error, "errno", None) or 0, str(error))
