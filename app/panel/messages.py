"""What the control process and the panel's process tell each other, as JSON lines on pipes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Literal

import msgspec
from msgspec import Struct

from ...controller.description.spec import ArmSpec, Point
from ...controller.recording.recorder import TickMessage

Mood = Literal["idle", "moving", "good", "bad"]


class Setup(Struct, tag=True):
    """The first message to the panel."""

    spec: ArmSpec
    port: str  # Of the arm, in words.
    http_port: int
    steerable: bool  # False when targets come from a list or a stream.
    marker: Point  # Where the target to drag starts [m].


class PanelStatus(Struct, tag=True):
    tick: TickMessage
    headline: str
    mood: Mood


class Ready(Struct, tag=True):
    url: str


class Go(Struct, tag=True):
    target: Point


class Stop(Struct, tag=True):
    reason: str


Message = Setup | PanelStatus | Ready | Go | Stop


def send(pipe: IO[bytes], message: Message) -> None:
    """Write one message. If the other side has gone, its `receive` is what reports that."""
    with suppress(OSError, ValueError):
        pipe.write(msgspec.json.encode(message) + b"\n")
        pipe.flush()


def receive(pipe: IO[bytes]) -> Iterator[Message]:
    """Each message, until the other side closes the pipe or dies in the middle of one."""
    with suppress(msgspec.DecodeError):
        yield from map(msgspec.json.Decoder(Message).decode, pipe)
