"""The control side of the browser panel.

The page is served by another process, so that no amount of browser traffic competes with the
control thread. All it can send back is "go there" and "stop", and "go" is checked again here.
"""

import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from types import TracebackType
from typing import Self

from ...controller.errors import Cause, Fault, InputError, SafetyStop, require
from ...controller.loop import Loop
from ...controller.motion.following import Follower
from ...controller.recording.recorder import TickMessage
from ...controller.tick import Tick
from .messages import Go, Mood, PanelStatus, Ready, Setup, Stop, receive, send

REFRESH = 0.05  # [s]
CLOSE_TIMEOUT = 3.0  # [s]


class Panel:
    """A loop listener that serves the page inside a `with` block; see `url`.

    `stop` is the loop's own stop flag.
    """

    def __init__(self, setup: Setup, stop: threading.Event) -> None:
        if find_spec("viser") is None:
            require("viser", "ui")
        self._setup, self._end = setup, stop
        self._tick: Tick | None = None
        self._follower: Follower | None = None
        self._lost = False
        self._started, self._closing = threading.Event(), threading.Event()
        self._holding = (
            f"Holding. {'Place the target, then press' if setup.steerable else 'Press'} Go."
        )
        self._threads = [
            threading.Thread(target=work, name="panel", daemon=True)
            for work in (self._publish, self._obey)
        ]

    def __call__(self, tick: Tick) -> None:
        self._tick = tick

    def __enter__(self) -> Self:
        # In a session of its own it outlives Ctrl-C long enough to show why the run ended.
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.page"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        self._pipe, self._messages = process.stdin, receive(process.stdout)
        send(self._pipe, self._setup)
        if not isinstance(ready := next(self._messages, None), Ready):
            process.kill()
            process.communicate()
            cause = ready.reason if isinstance(ready, Stop) else "its process ended"
            raise InputError(f"The panel did not start: {cause}.")
        self.url = ready.url
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._closing.set()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_TIMEOUT)
        self._process.kill()
        self._process.wait()
        for thread in self._threads:
            thread.join()

    def steer(self, follower: Follower) -> None:
        """Go where the page says until the loop is stopped.

        Ctrl-C while the arm is at rest is how this ends, and raises nothing.
        """
        self._follower = follower
        try:
            follower.run()
        except SafetyStop as stop:
            if self._lost:
                raise SafetyStop(Fault(Cause.INTERRUPTED, detail="the panel died")) from stop
            moving = follower.target is not None and follower.outcome is None
            if moving or stop.fault.cause is not Cause.INTERRUPTED:
                raise

    def await_go(self, loop: Loop) -> None:
        """Hold until Go is pressed. From then on Stop, or closing the page, stops `loop`."""
        while not self._started.is_set():
            loop.tick(lambda _: (loop.stay, 0.0))

    def _obey(self) -> None:
        try:
            for message in self._messages:
                if isinstance(message, Go):
                    self._go(message)
                elif isinstance(message, Stop):
                    self._stop(message.reason)
        finally:
            # With the panel gone, so is its Stop button.
            self._lost = not self._closing.is_set()
            self._end.set()

    def _go(self, message: Go) -> None:
        if self._follower is not None:
            self._follower.hold()  # Each Go is a fresh start, never a moving target.
            try:
                self._follower.retarget(message.target)
            except InputError as error:
                self._holding = f"Holding. {error}"
        elif not self._setup.steerable:
            self._started.set()

    def _stop(self, reason: str) -> None:
        if self._follower is not None:
            self._follower.hold()
            self._holding = f"{reason} Holding until the next Go."
        elif self._started.is_set():
            self._end.set()

    def _publish(self) -> None:
        closing, sent = False, None
        with suppress(OSError), self._pipe:
            while not closing:
                closing = self._closing.wait(REFRESH)
                if (tick := self._tick) is not None and (tick is not sent or closing):
                    send(
                        self._pipe,
                        PanelStatus(TickMessage.of(tick), *self._headline(tick, closing)),
                    )
                    sent = tick

    def _headline(self, tick: Tick, ended: bool) -> tuple[str, Mood]:
        if tick.fault and tick.fault.cause is not Cause.INTERRUPTED:
            return f"Stopped: {tick.fault}", "bad"
        if tick.fault or ended:
            return "The run has ended. The arm is holding.", "idle"
        follower = self._follower
        if follower is not None and follower.target is not None and (outcome := follower.outcome):
            off = f"{outcome.error * 1000:.1f} mm off"
            if outcome.reached:
                return f"Reached, {off}.", "good"
            return f"Missed, {off}: {outcome.reason}. Holding.", "bad"
        if tick.target is not None or self._started.is_set():
            return (f"Held back: {tick.blocked}." if tick.blocked else "Moving."), "moving"
        return self._holding, "idle"
