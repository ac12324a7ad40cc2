"""Lines from standard input, for a server that must never wait for them."""

import errno
import os
import signal
import time
from collections import deque
from threading import Thread

RETRY = 0.5  # [s]


class TypedLines:
    """Starts reading at once. Make it in the main thread, on a POSIX system.

    An input that is closed, or is another job's terminal, just gives no lines.
    """

    def __init__(self) -> None:
        self._lines: deque[str] = deque()
        # Reading the terminal from the background would suspend the process. Now it only fails.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        Thread(target=self._collect, daemon=True).start()

    def next_line(self) -> str | None:
        """The oldest line that has not been taken yet."""
        return self._lines.popleft() if self._lines else None

    def _collect(self) -> None:
        pending = b""
        while data := _read():
            *lines, pending = (pending + data).split(b"\n")
            self._lines.extend(line.decode("utf-8-sig", "replace") for line in lines)
        self._lines.append(pending.decode("utf-8-sig", "replace"))


def _read() -> bytes:
    """Wait for input; empty at its end. `sys.stdin` would hold a lock that exiting needs."""
    while True:
        try:
            return os.read(0, 4096)
        except OSError as error:
            # A job in the background may yet be brought to the front.
            if error.errno not in (errno.EIO, errno.EAGAIN):
                return b""
        time.sleep(RETRY)
