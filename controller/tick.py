"""The record of one tick, which the recorder, the panel and reports consume."""

from collections.abc import Callable

from msgspec import Struct

from .arm import Reading
from .arrays import Floats, Ints
from .errors import Fault


class Tick(Struct, frozen=True):
    """Arrays have shape (N,) and are never changed afterwards."""

    index: int
    time: float  # When the command was sent, on the arm's clock [s].
    lateness: float  # Of the tick's start [s].
    reading: Reading
    observed: Floats  # The angles shown to the policy, after lag compensation [rad].
    target: Floats | None  # [m], shape (3,)
    asked: Ints  # The policy's action,
    asked_size: float  # and its step [rad].
    sent: Ints  # What the guard let through,
    sent_size: float  # and its step [rad].
    blocked: str | None = None  # Why the two differ.
    fault: Fault | None = None  # Set on the last tick of a run that was stopped.


# Called on the control thread after each command, so it must return at once.
Listener = Callable[[Tick], None]
