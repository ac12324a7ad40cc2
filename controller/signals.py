"""Turning Ctrl-C, Ctrl-Z, SIGTERM and SIGHUP into an orderly stop."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGTSTP", "SIGQUIT")


@contextmanager
def stop_on_signals(stop: threading.Event, names: Sequence[str] = NAMES) -> Iterator[None]:
    """Set `stop` on any of those signals, so that none lands in the middle of a packet.

    Python delivers signals only to the main thread; in any other this does nothing.
    """
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if in_main and hasattr(signal, name)]
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
