"""Single key presses from the person beside the arm, read from the terminal itself."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

from ...controller.drivers.descriptors import wait_ready
from ...controller.errors import InputError
from ...controller.printable import printable, printable_lines

ENTER, LEFT, RIGHT, UP, DOWN = "enter", "left", "right", "up", "down"
NAMES = {"\n": ENTER, "\r": ENTER, " ": ENTER}
ARROWS = {"A": UP, "B": DOWN, "C": RIGHT, "D": LEFT}
KEY = re.compile(r"\x1b[\[O][\d;]*.|.", re.DOTALL)


class Keyboard(Protocol):
    def keys(self, timeout: float) -> list[str]:
        """Every key pressed since the last call, waiting up to `timeout` [s] for one."""

    def say(self, text: str) -> None:
        """Print a line."""

    def show(self, text: str) -> None:
        """Replace the status line. Never blocks."""


def key_names(typed: str) -> list[str]:
    """Each key as a name from above or a lower-case character. Other special keys are ""."""
    return [
        ARROWS.get(key[-1], "") if len(key) > 1 else NAMES.get(key, key.lower())
        for key in KEY.findall(typed)
    ]


if sys.platform == "win32":
    import msvcrt
    import time

    WINDOWS_ARROWS = {"H": UP, "P": DOWN, "M": RIGHT, "K": LEFT}

    class _Terminal:
        def keys(self, timeout: float) -> list[str]:
            time.sleep(timeout)
            keys = []
            while msvcrt.kbhit():
                typed = msvcrt.getwch()
                special = typed in "\0\xe0"
                keys += [WINDOWS_ARROWS.get(msvcrt.getwch(), "")] if special else key_names(typed)
            return keys

        def say(self, text: str) -> None:
            print(f"\r{printable_lines(text):79}", file=sys.stderr)

        def show(self, text: str) -> None:
            print(f"\r{printable(text)[:79]:79}", end="", file=sys.stderr)

    @contextmanager
    def _open_terminal() -> Iterator[Keyboard]:
        if not sys.stdin.isatty():
            raise OSError
        yield _Terminal()

else:
    import termios
    import tty

    class _Terminal:
        def __init__(self, descriptor: int) -> None:
            self._descriptor = descriptor

        def keys(self, timeout: float) -> list[str]:
            if not wait_ready(self._descriptor, timeout):
                return []
            with suppress(OSError):
                if typed := os.read(self._descriptor, 4096):
                    return key_names(typed.decode(errors="replace"))
            return ["q"]  # The terminal has gone.

        def say(self, text: str) -> None:
            self._write(f"{printable_lines(text)}\n")

        def show(self, text: str) -> None:
            self._write(printable(text)[:79])

        def _write(self, text: str) -> None:
            # A paused terminal loses the text, which is better than holding up the arm's loop.
            with suppress(OSError):
                os.write(self._descriptor, f"\r\x1b[K{text}".encode())

    @contextmanager
    def _open_terminal() -> Iterator[Keyboard]:
        descriptor = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
        try:
            before = termios.tcgetattr(descriptor)
            tty.setcbreak(descriptor)
            try:
                yield (terminal := _Terminal(descriptor))
            finally:
                terminal.show("")
                with suppress(termios.error):
                    termios.tcsetattr(descriptor, termios.TCSANOW, before)
                    termios.tcflush(descriptor, termios.TCIFLUSH)  # Or the shell gets them.
        finally:
            os.close(descriptor)


@contextmanager
def open_keyboard(purpose: str) -> Iterator[Keyboard]:
    """The terminal, or InputError saying that `purpose` needs one."""
    with ExitStack() as stack:
        try:
            keyboard = stack.enter_context(_open_terminal())
        except OSError as error:
            raise InputError(f"{purpose} needs a terminal, and there is none.") from error
        yield keyboard
