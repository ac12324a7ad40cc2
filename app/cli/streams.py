"""Standard streams that are closed, broken or narrow must not end a run or change its status."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


def discard(stream: IO[str]) -> None:
    """Send whatever `stream` holds, or is given from now on, nowhere."""
    with open(os.devnull, "wb") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), stream.fileno())


@contextmanager
def standard_streams() -> Iterator[None]:
    # A closed stream's number goes to the next file opened, which may be the arm's port.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for number, name in enumerate(("stdout", "stderr"), 1):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(number, "w", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and exit with 120.
                discard(stream)
