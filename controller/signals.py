"""Turning Ctrl-C, Ctrl-Z, SIGTERM and SIGHUP into an orderly stop."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGTSTP", "SIGQUIT")


@contextmanager
def stop_on_signals(
    stop: threading.Event, names: Sequence[str] = NAMES, then: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """On those signals set `stop` and call `then`, so that none lands in the middle of a packet.

    Python delivers signals only to the main thread; in any other this does nothing.
    """

    def handle(*_: object) -> None:
        stop.set()
        then()

    in_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if in_main and hasattr(signal, name)]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
