"""Targets from another program: one `x y z` a line, of which the newest wins."""

import os
import threading
from collections.abc import Callable

from ..arrays import Floats
from ..errors import InputError
from ..motion.following import Follower
from .rows import TargetParser
from .target import Target

CHUNK = 1 << 20  # [bytes]
MAX_LINE = 1000  # [bytes]
LINES_CHECKED = 50  # Of those that arrive together, older ones are read only for a header.
MAX_WARNINGS = 20


def _may_name_axes(line: bytes) -> bool:
    lower = line.lower()
    return b"z" in lower and b"y" in lower and b"x" in lower


class TargetStream:
    """Feeds `follower` from a file descriptor, on a thread of its own, until the stream ends.

    A bad line makes the arm hold until the next good one, and `warn` is told why.
    """

    def __init__(self, descriptor: int, follower: Follower, warn: Callable[[str], object]) -> None:
        self.lines = self.refused = 0
        self.last: Floats | None = None  # The newest target that was accepted [m].
        self._descriptor, self._follower, self._warn = descriptor, follower, warn
        self._closed = threading.Event()
        self._parser = TargetParser(titles=False)

    def start(self) -> None:
        threading.Thread(target=self._read, name="targets", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _read(self) -> None:
        rest = b""
        try:
            while (chunk := os.read(self._descriptor, CHUNK)) and not self._closed.is_set():
                *lines, rest = (rest + chunk).split(b"\n")
                self._take(lines)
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
        newest = None
        number = 0
        outdated = self.lines + len(lines) - LINES_CHECKED
        for line in lines:
            self.lines += 1
            if LINES_CHECKED < self.lines <= outdated and not _may_name_axes(line):
                newest = None
                continue
            try:
                if len(line) > MAX_LINE:
                    raise InputError(f"it is over {MAX_LINE:,} bytes long.")
                if target := self._parser.parse(line.decode("utf-8-sig", "replace"), self.lines):
                    if target != Target(target.point):
                        raise InputError("a stream takes only x, y and z. Give a job as a file.")
                    newest = target.point
                    number = self.lines
            except InputError as error:
                newest = None
                self._refuse(f"Line {self.lines}: {error}")
        try:
            if newest:
                self._follower.retarget(newest, retry=False)
                self.last = self._follower.target
        except InputError as error:
            self._refuse(f"Line {number}: {error}")

    def _refuse(self, reason: str) -> None:
        self._follower.hold()
        self.refused += 1
        if self.refused <= MAX_WARNINGS:
            more = " Further bad lines are only counted." * (self.refused == MAX_WARNINGS)
            self._warn(f"{reason} Holding until a good line comes.{more}")
