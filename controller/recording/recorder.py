"""Recordings: every tick of a run, as JSON messages in an MCAP file.

The file has no chunks and is flushed as it grows, so all but the last moments survive `kill -9`.
"""

import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import msgspec
import numpy as np
from mcap.writer import IndexType, Writer
from numpy.typing import ArrayLike

from ..description.spec import ArmSpec
from ..errors import InputError
from ..printable import printable
from ..tick import Tick

RECORDING_FORMAT = 1
TOPIC = "/armlet/tick"
METADATA_NAME = "armlet"
FLUSH_PERIOD = 0.25  # [s]
BACKLOG = 20_000  # Ticks kept while the disk is slow; older ones are dropped.
CLOSE_TIMEOUT = 5.0  # [s]


def _listed(values: ArrayLike | None) -> Any:
    return None if values is None else np.asarray(values, dtype=float).tolist()


class TickMessage(msgspec.Struct, omit_defaults=True):
    """A `Tick` as stored. Units are those of `Tick` and `Reading`."""

    index: int
    time: float
    lateness: float
    sample_time: float
    angles: list[float | None]  # JSON has no NaN, so a broken reading is null.
    setpoint: list[float | None]
    observed: list[float]
    asked: list[int]
    asked_size: float
    sent: list[int]
    sent_size: float
    target: list[float] | None = None
    load: list[float | None] | None = None
    temperature: list[float | None] | None = None
    voltage: list[float | None] | None = None
    feedforward: list[float] | None = None
    blocked: str | None = None
    fault: str | None = None

    @classmethod
    def of(cls, tick: Tick) -> "TickMessage":
        reading = tick.reading
        return cls(
            index=tick.index,
            time=float(tick.time),
            lateness=float(tick.lateness),
            sample_time=float(reading.time),
            angles=reading.angles.tolist(),
            setpoint=reading.setpoint.tolist(),
            observed=tick.observed.tolist(),
            asked=tick.asked.tolist(),
            asked_size=float(tick.asked_size),
            sent=tick.sent.tolist(),
            sent_size=tick.sent_size,
            target=_listed(tick.target),
            load=_listed(reading.load),
            temperature=_listed(reading.temperature),
            voltage=_listed(reading.voltage),
            feedforward=_listed(reading.feedforward),
            blocked=tick.blocked,
            fault=str(tick.fault) if tick.fault else None,
        )


class Recorder:
    """A loop listener that writes from a thread of its own. It never replaces a file.

    If writing fails, on a full disk say, it says so once and the run goes on; see `error`.
    A `patient` one holds the loop up rather than drop a tick, which only simulated time allows.
    """

    def __init__(
        self, path: str | Path, spec: ArmSpec, *, patient: bool = False, **facts: str
    ) -> None:
        self.path = path = Path(path)
        self.error: Exception | None = None
        self._patient = patient
        self._dropped = 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb")
        except OSError as error:
            raise InputError(f"Cannot start the recording {path}: {error.strerror}.") from error
        arm = msgspec.json.encode(spec).decode()
        self._facts = {"format": str(RECORDING_FORMAT), "arm": arm, **facts}
        self._waiting: deque[Tick] = deque(maxlen=BACKLOG)
        self._ticked = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write, name="recorder", daemon=True)

    def __call__(self, tick: Tick) -> None:
        self._ticked = True
        while self._patient and len(self._waiting) >= BACKLOG and self._thread.is_alive():
            time.sleep(FLUSH_PERIOD)
        if len(self._waiting) >= BACKLOG:
            self._dropped += 1
        self._waiting.append(tick)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT)
        if self._thread.is_alive():
            _warn(f"the recording {self.path} may be cut short: the disk is too slow.")
        elif self._dropped and not self.error:
            _warn(f"the recording {self.path} lacks {self._dropped} ticks: the disk was too slow.")
        # A run that was refused must not take up the name that the next try will want.
        if isinstance(error, InputError) and not self._ticked:
            with suppress(OSError):
                self.path.unlink()

    def _write(self) -> None:
        try:
            with self._file as file:
                writer = Writer(file, use_chunking=False, index_types=IndexType.METADATA)
                writer.start(library="armlet")
                writer.add_metadata(METADATA_NAME, self._facts)
                schema = msgspec.json.encode(_schema())
                channel = writer.register_channel(
                    TOPIC, "json", writer.register_schema("armlet.Tick", "jsonschema", schema)
                )
                epoch, closing = None, False
                while not closing:
                    file.flush()
                    closing = self._closing.wait(FLUSH_PERIOD)
                    while self._waiting:
                        tick = self._waiting.popleft()
                        epoch = epoch or time.time() - tick.time
                        stamp = int((epoch + tick.time) * 1e9)
                        data = msgspec.json.encode(TickMessage.of(tick))
                        writer.add_message(channel, stamp, data, stamp, tick.index % 2**32)
                writer.finish()  # type: ignore[no-untyped-call]
        except Exception as error:  # Nobody else would hear of it from this thread.
            self.error = error
            cause = getattr(error, "strerror", None) or repr(error)
            _warn(f"recording to {self.path} stopped: {cause}.")


def _warn(message: str) -> None:
    with suppress(OSError):
        print("armlet:", printable(message), file=sys.stderr)


def _schema() -> dict[str, object]:
    return msgspec.json.schema(TickMessage)["$defs"]["TickMessage"]
