"""Stop, Go and the target's fields: a bar above viser's page, with a websocket of its own.

viser's widgets will not do. Their values live on the server, which rewrites them in mid-word,
and they sit in a panel that folds away. Here the text lives in the browser, and Go carries it.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from ...controller.description.spec import Point
from ...controller.errors import InputError
from ...controller.geometry.workspace import check_targets
from ..reports.arm_drawing import AMBER, RED
from .messages import Go, Message, Setup, Stop
from .view import ArmView

ANSWER_PERIOD = 0.05  # [s]
FAR = 100.0  # No `Point` lies further out [m].
# Narrower than `float`, which also reads "nan" and "1_0".
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)

Fields = tuple[str, str, str]  # The text of x, y and z.


class Entry(Struct, tag=True):
    """What a page's fields show, after a keystroke or as Go is pressed."""

    fields: Fields
    serial: int
    go: bool


class Halt(Struct, tag=True):
    """Stop or Esc was pressed."""


class JudgedEntry(Struct):
    """The target and the verdict on it, as of the page's entry number `serial`."""

    fields: Fields
    serial: int
    steerable: bool
    verdict: str
    refused: bool


def controls_html() -> str:
    """The bar and its script, for the end of the page's body."""
    templates = files(__package__) / "templates"
    bar = (templates / "controls.html").read_text("utf-8")
    script = (templates / "controls.js").read_text("utf-8")
    return f'{bar}<script type="module">{script}</script>'


def read_coordinate(axis: str, text: str) -> float:
    """The number [m] in the field for `axis`, or InputError. A comma is a decimal comma."""
    number = text.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    if not number:
        raise InputError(f"{axis} is empty. Type a number of metres, such as -0.1.")
    if not NUMBER.fullmatch(number):
        raise InputError(f'{axis} is "{text}", which is not a number. Type metres, such as -0.1.')
    return float(number)


def read_point(fields: Fields) -> Point:
    """The point [m] that `fields` spell, or InputError."""
    x, y, z = map(read_coordinate, "xyz", fields)
    return x, y, z


class Controls:
    """Serves each page's bar, and keeps the marker in step with it.

    Its coroutines all run on viser's event loop, in the order of their events.
    """

    def __init__(self, setup: Setup, scene: ArmView, tell: Callable[[Message], None]) -> None:
        self._setup = setup
        self._scene = scene
        self._tell = tell
        x, y, z = setup.marker
        self._fields = (str(x), str(y), str(z))
        self._serials: dict[ServerConnection, int] = {}
        scene.handle.position = setup.marker
        scene.handle.visible = setup.steerable
        scene.handle.on_update(self._dragged)

    async def serve(self, page: ServerConnection) -> None:
        """Obey one page until it is lost, and then stop the arm."""
        self._serials[page] = 0
        answering = asyncio.create_task(self._answer(page))
        decoder = msgspec.json.Decoder(Entry | Halt)
        try:
            async for text in page:
                message = decoder.decode(text)
                if isinstance(message, Entry):
                    self._serials[page] = message.serial
                    self._enter(message)
                else:
                    self._tell(Stop("Stopped."))
        finally:
            self._tell(Stop("A page was closed."))
            answering.cancel()
            del self._serials[page]

    def _enter(self, entry: Entry) -> None:
        self._fields = entry.fields
        try:
            point = read_point(entry.fields)
        except InputError:
            return  # The page is told why in its next answer.
        # The control process checks the target; this only keeps the message well formed.
        if np.abs(point).max() < FAR:
            if entry.go:
                self._tell(Go(point))
            self._scene.handle.position = point

    async def _dragged(self, _: Any) -> None:
        x, y, z = (f"{value:z.3f}" for value in self._scene.handle.position)
        self._fields = (x, y, z)

    async def _answer(self, page: ServerConnection) -> None:
        """Judge only the newest target, on another thread, so that no check delays a Stop."""
        answered = None
        with suppress(ConnectionClosed):
            while True:
                newest = (self._fields, self._serials[page])
                if newest != answered:
                    verdict, refused = await asyncio.to_thread(self._judge, self._fields)
                    self._scene.marker.color = RED if refused else AMBER
                    answer = JudgedEntry(*newest, self._setup.steerable, verdict, refused)
                    await page.send(msgspec.json.encode(answer).decode())
                    answered = newest
                await asyncio.sleep(ANSWER_PERIOD)

    def _judge(self, fields: Fields) -> tuple[str, bool]:
        """The verdict on `fields`, and whether it is a refusal."""
        if not self._setup.steerable:
            return "", False
        try:
            check_targets(self._setup.spec, np.array([read_point(fields)]))
        except InputError as error:
            return str(error), True
        return "Within reach.", False
