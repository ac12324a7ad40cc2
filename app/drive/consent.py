"""Asking the person beside the arm before it moves."""

import os

from ...controller.errors import InputError
from ...controller.printable import printable

SIMULATED_PORTS = ("pybullet", "batched", "mock")


def ask(question: str) -> str:
    """Ask on the terminal, never on standard input, which may be carrying targets."""
    source, sink = ("CONIN$", "CONOUT$") if os.name == "nt" else ("/dev/tty", "/dev/tty")
    try:
        with open(source) as keyboard, open(sink, "w") as screen:  # noqa: PTH123
            print(printable(question), end=" ", file=screen, flush=True)
            return keyboard.readline().strip()
    except OSError as error:
        raise InputError(
            "This needs an answer and there is no terminal to ask on. "
            "Run it in a terminal or, once the arm is clear, pass --yes."
        ) from error


def confirm_motion(port: str, what: str, *, yes: bool) -> None:
    """Raise InputError unless `what` may happen on `port`. Simulated arms need no consent."""
    if yes or port in SIMULATED_PORTS:
        return
    question = f"{what} on {port}. Stand clear, with the power switch in reach. Go ahead? [y/N]"
    if ask(question).lower() not in ("y", "yes"):
        raise InputError("Not confirmed; nothing moved.")
