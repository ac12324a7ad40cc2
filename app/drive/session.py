"""A recorded, supervised run on a port: what every command that moves an arm goes through."""

import itertools
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...controller.arm import Arm
from ...controller.clock import VirtualClock
from ...controller.loop import Loop
from ...controller.recording.recorder import Recorder
from ...controller.tick import Listener

RECORDINGS = Path("runs", "recordings")

_numbers = itertools.count(1)


def new_recording_path() -> Path:
    return RECORDINGS / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{next(_numbers)}.mcap"


def recorder_for(arm: Arm, path: str | Path | None = None, **facts: str) -> Recorder:
    """For `path`, or a new file in runs/recordings. Raises InputError if it cannot be written."""
    patient = isinstance(arm.clock, VirtualClock)  # A simulator can outrun the writing.
    return Recorder(path or new_recording_path(), arm.spec, patient=patient, **facts)


@contextmanager
def recorded_loop(
    arm: Arm,
    path: str | Path | None = None,
    *,
    listeners: Iterable[Listener] = (),
    stop: threading.Event | None = None,
    **facts: str,
) -> Iterator[Loop]:
    """Enable `arm` under a `Loop` that records to `path`, or to a new file in runs/recordings.

    `facts`, such as the port and the policy, go into the recording.
    """
    with (
        recorder_for(arm, path, **facts) as recorder,
        Loop(arm, listeners=[recorder, *listeners], stop=stop) as loop,
    ):
        yield loop
