"""TensorBoard scalars, written as they come: no thread or queue that a crash could strand."""

import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from .run_folder import Scalars


class ScalarLog:
    """A new event file in `folder`. TensorBoard drops what earlier ones hold past `steps`."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._file = EventsWriter(str(folder.resolve() / "events"), f".{time.time_ns()}")
        self._write(steps + 1, session_log=SessionLog(status=SessionLog.START))

    def _write(self, steps: float, **content: object) -> None:
        self._file.write_event(Event(wall_time=time.time(), step=int(steps), **content))

    def add(self, row: Scalars) -> None:
        for name in sorted(row.keys() - {"steps"}):
            self._write(row["steps"], summary=scalar(name, row[name]))
        self._file.flush()

    def close(self) -> None:
        self._file.close()
