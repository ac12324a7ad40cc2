"""Targets from another program: one `x y z` a line, of which the newest wins."""

import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress

from .arrays import Floats
from .errors import InputError
from .following import Follower

CHUNK = 1 << 20  # [bytes]
MAX_LINE = 1000  # [bytes]
LINES_CHECKED = 50  # Of those that arrive together, older ones are passed over unread.
MAX_WARNINGS = 20


def parse_line(line: bytes) -> list[float] | None:
    """The target in a line [m], or None for a blank, a comment or a header. Raises InputError."""
    text = line.decode("utf-8-sig", "replace").strip()
    bare = text.lower().replace('"', "").lstrip("[( ").rstrip("]),; ")
    cells = re.split(r"\s*[,;]\s*|\s+", bare)
    if not text or text.startswith("#") or cells == ["x", "y", "z"]:
        return None
    with suppress(ValueError):
        if len(cells) == 3 and len(line) <= MAX_LINE:
            return [float(cell) for cell in cells]
    raise InputError(f"{text[:60]!r} is not three numbers x y z.")


class TargetStream:
    """Feeds `follower` from a file descriptor, on a thread of its own, until the stream ends.

    A bad line makes the arm hold until the next good one, and `warn` is told why.
    """

    def __init__(self, descriptor: int, follower: Follower, warn: Callable[[str], object]) -> None:
        self.lines = self.refused = 0
        self.last: Floats | None = None  # The newest target that was accepted [m].
        self._descriptor, self._follower, self._warn = descriptor, follower, warn
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._read, name="targets", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _read(self) -> None:
        rest = b""
        try:
            while (chunk := os.read(self._descriptor, CHUNK)) and not self._closed.is_set():
                *older, rest = (rest + chunk).rsplit(b"\n", LINES_CHECKED)
                if older:
                    self.lines += older[0].count(b"\n")
                    self._take([older[0].rpartition(b"\n")[2], *older[1:]])
                rest = rest[: MAX_LINE + 1]
                # However fast lines come, they get only a share of the control thread's time.
                self._closed.wait(self._follower.loop.spec.period / 4)
            if rest and not self._closed.is_set():
                self._take([rest])
        except OSError as error:
            self._refuse(f"Cannot read the targets: {error.strerror}.")
        finally:
            self._follower.finish()

    def _take(self, lines: list[bytes]) -> None:
        newest, number = None, 0
        for line in lines:
            self.lines += 1
            try:
                if point := parse_line(line):
                    newest, number = point, self.lines
            except InputError as error:
                newest = None
                self._refuse(f"Line {self.lines}: {error}")
        try:
            if newest:
                self._follower.retarget(newest)
                self.last = self._follower.target
        except InputError as error:
            self._refuse(f"Line {number}: {error}")

    def _refuse(self, reason: str) -> None:
        self._follower.hold()
        self.refused += 1
        if self.refused <= MAX_WARNINGS:
            more = " Further bad lines are only counted." * (self.refused == MAX_WARNINGS)
            self._warn(f"{reason} Holding until a good line comes.{more}")
