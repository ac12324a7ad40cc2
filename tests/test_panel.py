import math
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import msgspec
import numpy as np
import pytest

from armlet.app.ports import open_port
from armlet.app.running import Pacer
from armlet.app.views.panel import Panel
from armlet.app.views.panel_messages import Setup
from armlet.app.views.panel_page import joint_table
from armlet.controller.arm import STAY
from armlet.controller.errors import SafetyStop
from armlet.controller.following import Follower
from armlet.controller.loop import Loop
from armlet.controller.policy import load_policy
from armlet.controller.reacher import Reacher
from armlet.controller.recorder import TickMessage

PATIENCE = 90  # [s]
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-unsafe-swiftshader"
)


@contextmanager
def steered(spec, steerable=True):
    """A panel on the mock port, whose loop runs in real time on another thread."""
    ticks, stop = [], threading.Event()
    setup = Setup(spec, "mock", 0, steerable, (0.2, 0.0, 0.1))
    with (
        open_port("mock", spec) as (arm, plant),
        Panel(setup, stop) as panel,
        ThreadPoolExecutor(1) as pool,
    ):

        def drive():
            listeners = [lambda tick: ticks.append((time.time(), tick)), panel, Pacer(spec.period)]
            with Loop(arm, listeners=listeners, stop=stop) as loop:
                reacher = Reacher(loop, load_policy("desk7"), tolerance=0.005)
                if steerable:
                    panel.steer(Follower(reacher, PATIENCE))
                else:
                    panel.await_go(loop)
                    reacher.reach((0.05, -0.3, 0.3), PATIENCE)

        run = pool.submit(drive)
        try:
            yield SimpleNamespace(panel=panel, plant=plant, ticks=ticks, run=run)
        finally:
            stop.set()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def moves(rig, since=0.0):
    """When each command that moved a joint was sent [s]."""
    return [when for when, tick in rig.ticks if when > since and (tick.sent != STAY).any()]


def wait_ticks(rig, count):
    goal = len(rig.ticks) + count
    until(lambda: len(rig.ticks) >= goal)


@pytest.fixture(scope="module")
def port(desk7):
    with Panel(Setup(desk7, "mock", 0, True, (0.2, 0, 0.1)), threading.Event()) as panel:
        yield urlsplit(panel.url).port


def get(port, path="/", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    connection.close()
    return response


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:8080", "http://localhost:8080", 101),
        ("127.0.0.1:9000", "http://127.0.0.1:9000", 101),
        ("localhost:8080", "http://localhost:3000", 403),
        ("localhost:8080", "https://site.invalid", 403),
        ("localhost:8080", "null", 403),
        ("localhost:8080", None, 403),
        ("site.invalid:8080", "http://site.invalid:8080", 403),
        ("localhost.site.invalid", "http://localhost.site.invalid", 403),
    ],
)
def test_only_its_own_page_gets_a_websocket(port, host, origin, status):
    headers = {"Host": host, "Upgrade": "websocket", "Connection": "Upgrade"}
    headers |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Version": "13"}
    assert get(port, **headers, **({"Origin": origin} if origin else {})).status == status


def test_the_page_cannot_be_framed_or_pointed_elsewhere(port):
    page = get(port)
    assert (page.status, page.getheader("Content-Security-Policy")) == (
        200,
        "frame-ancestors 'none'",
    )
    assert get(port, "/?websocket=ws://site.invalid").status == 403
    assert get(port, Host="site.invalid").status == 403


def test_it_listens_on_one_loopback_address(port):
    # Linux routes all of 127/8 to this machine, so a listener on every address would hold this.
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.2", 0))
        except OSError:
            pytest.skip("this system has one loopback address")
    with socket.socket() as probe:
        probe.bind(("127.0.0.2", port))
        assert probe.getsockname()[1] == port


def test_the_run_stops_if_the_panel_dies(desk7):
    with steered(desk7) as rig:
        wait_ticks(rig, 2)
        rig.panel._process.kill()
        with pytest.raises(SafetyStop, match="the panel died"):
            rig.run.result(PATIENCE)
        assert not moves(rig)


def test_the_joint_table_shows_names_as_text_and_only_what_is_known(desk7):
    spec = msgspec.structs.replace(
        desk7, joints=(msgspec.structs.replace(desk7.joints[0], name="<i>a"),)
    )
    tick = TickMessage(0, 0, 0, 0, [math.pi / 2], [None], [0], [2], 0.1, [0], 0.1, load=[0.25])
    table = joint_table(spec, tick)
    assert "<td>&lt;i&gt;a</td><td>90.0</td><td>◀</td><td>?</td><td>25%</td></table>" in table
    assert "°C" not in table


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS.split())
        page = browser.new_page(viewport={"width": 640, "height": 480})
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()


@pytest.fixture
def slow_arm(desk7):
    """Its moves last long enough for a browser with no GPU to interrupt them."""
    control = msgspec.structs.replace(desk7.control, max_step=0.008)
    return msgspec.structs.replace(desk7, control=control)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


@pytest.mark.slow
def test_reach_stop_and_close_in_a_browser(page, slow_arm):
    def place(*point):
        for field, value in zip(page.locator("input[type=text]").all(), point, strict=True):
            field.fill(str(value))
            wait_ticks(rig, 3)

    def set_off():
        start = time.time()
        press(page, "Go")
        until(lambda: len(moves(rig, start)) > 3)

    with steered(slow_arm) as rig:
        page.goto(rig.panel.url)
        page.get_by_text("Within reach").wait_for()
        place(0.9, 0.05, 0.1)
        page.get_by_text("is out of reach").wait_for()
        assert page.get_by_role("button", name="Go", exact=True).is_disabled()
        place(0.2, 0.05, 0.1)
        page.get_by_text("Within reach").wait_for()
        assert not moves(rig)

        press(page, "Go")
        page.get_by_text("Reached").wait_for()
        assert math.dist(rig.plant.tip, (0.2, 0.05, 0.1)) < 0.006

        place(0.05, -0.3, 0.3)
        page.evaluate("addEventListener('click', () => window.clicked = Date.now() / 1000, true)")
        set_off()
        press(page, "Stop")
        page.get_by_text("Stopped.").wait_for()
        wait_ticks(rig, 10)
        clicked = page.evaluate("window.clicked")
        after = [tick.reading.setpoint for when, tick in rig.ticks if when > clicked]
        assert len(moves(rig, clicked - 0.3)) > 0
        assert not np.ptp(after[3:], axis=0).any()

        set_off()
        page.close()
        until(lambda: rig.ticks[-1][1].target is None)
        closed = time.time()
        wait_ticks(rig, 10)
        assert not moves(rig, closed)
        assert math.dist(rig.plant.tip, (0.05, -0.3, 0.3)) > 0.02


@pytest.mark.slow
def test_a_watched_run_waits_for_go_and_ends_on_escape(page, slow_arm):
    with steered(slow_arm, steerable=False) as rig:
        page.goto(rig.panel.url)
        page.get_by_text("Press Go").wait_for()
        assert not moves(rig)
        press(page, "Go")
        until(lambda: moves(rig))
        page.keyboard.press("Escape")
        with pytest.raises(SafetyStop, match="interrupted"):
            rig.run.result(PATIENCE)
