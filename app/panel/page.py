"""The panel's own process: serves the page, and passes Go and Stop to the control process."""

import logging
import math
import os
import sys
import time
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np

from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.recording.recorder import TickMessage
from .controls import Controls, controls_html
from .messages import Message, PanelStatus, Ready, Setup, Stop, receive, send
from .server import LocalServer
from .view import ArmView

TABLE_PERIOD = 0.2  # Figures that change faster cannot be read [s].
LAST_WORDS = 0.3  # Lets the final status reach the page [s].
MOVES = ("◀", "·", "▶")
STYLE = """<style>
.armlet { margin: 0 0.6em 0.6em; font-size: 13px; overflow-wrap: anywhere }
.armlet.status { padding: 0.5em 0.7em; border-radius: 4px; min-height: 5.6em; background: #eef0f3 }
.armlet.moving { background: #fff0d6 } .armlet.good { background: #d9f5e4 }
.armlet.bad { background: #ffdede }
.armlet table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
.armlet th, .armlet td { text-align: right; padding: 1px 3px; white-space: nowrap }
.armlet tr > :first-child { text-align: left; white-space: normal }
.armlet th { color: #666; font-weight: 500 }
</style>"""


def joint_table(spec: ArmSpec, tick: TickMessage) -> str:
    """Each joint's angle and move, and whatever the device reports of its health, as HTML."""

    def cells(values: list[float | None], form: str, scale: float = 1) -> list[str]:
        return ["?" if value is None else format(value * scale, form) for value in values]

    lags = [
        None if angle is None or setpoint is None else abs(setpoint - angle)
        for angle, setpoint in zip(tick.angles, tick.setpoint, strict=True)
    ]
    columns = {
        "Joint": [escape(name) for name in spec.names],
        "Angle °": cells(tick.angles, "z.1f", math.degrees(1)),
        "Move": [MOVES[action] for action in tick.sent],
        "Lag °": cells(lags, ".1f", math.degrees(1)),
    }
    health = (
        ("Load", tick.load, "z.0%"),
        ("°C", tick.temperature, ".0f"),
        ("V", tick.voltage, ".1f"),
    )
    columns |= {title: cells(values, form) for title, values, form in health if values}
    head = "".join(f"<th>{title}</th>" for title in columns)
    rows = (
        "".join(f"<td>{cell}</td>" for cell in row) for row in zip(*columns.values(), strict=True)
    )
    return f"<div class=armlet><table><tr>{head}<tr>{'<tr>'.join(rows)}</table></div>"


class PanelPage:
    """The scene, the status and the joints. Stop, Go and the target belong to `Controls`."""

    def __init__(self, server: LocalServer, setup: Setup, tell: Callable[[Message], None]) -> None:
        self._server = server
        self._spec = setup.spec
        self._tell = tell
        self._scene = ArmView(server, setup.spec)
        self._tabled = 0.0
        self._headline = ""
        gui = server.gui
        gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        gui.main_panel.dock_right()
        gui.set_panel_label(f"{setup.spec.name} on {setup.port}")
        gui.add_html(STYLE)
        self._status = gui.add_html("")
        self._joints = gui.add_html("")
        workspace = gui.add_checkbox("Show workspace", True)

        async def toggle(_: Any) -> None:
            self._scene.workspace.visible = workspace.value

        workspace.on_update(toggle)
        server.on_client_disconnect(self._closed)
        server.serve_controls = Controls(setup, self._scene, tell).serve

    async def _closed(self, _: Any) -> None:
        self._tell(Stop("A page was closed."))

    def show(self, status: PanelStatus) -> None:
        tick, now = status.tick, time.monotonic()
        place = ""
        if np.isfinite(angles := np.array(tick.angles, dtype=float)).all():
            with self._server.atomic():
                tip = self._scene.show(angles, tick.target)
            place = "Tip at " + ", ".join(f"{value:z.3f}" for value in tip) + " m"
            if tick.target and status.mood == "moving":
                place += f", {math.dist(tip, tick.target) * 1000:.0f} mm to go"
        if now - self._tabled > TABLE_PERIOD or status.headline != self._headline:
            self._tabled, self._headline = now, status.headline
            self._joints.content = joint_table(self._spec, tick)
            self._status.content = (
                f"<div class='armlet status {status.mood}' role=status>"
                f"<b>{escape(status.headline)}</b><br>{place}</div>"
            )


def main() -> None:
    # Standard output is the pipe to the control process, and viser prints banners there.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    messages = receive(sys.stdin.buffer)
    if not isinstance(setup := next(messages, None), Setup):
        return
    try:
        server = LocalServer(setup.http_port, controls_html())
    except InputError as error:
        send(pipe, Stop(str(error)))
        return
    page = PanelPage(server, setup, lambda message: send(pipe, message))
    send(pipe, Ready(f"http://localhost:{server.get_port()}"))
    for message in messages:
        if isinstance(message, PanelStatus):
            page.show(message)
    time.sleep(LAST_WORDS)


if __name__ == "__main__":
    main()
