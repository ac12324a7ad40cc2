import io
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
from PIL import Image
from websockets.sync.client import connect

from armlet.app.drive.ports import open_port
from armlet.app.drive.running import Pacer
from armlet.app.panel.controls import Entry, read_point
from armlet.app.panel.messages import Setup
from armlet.app.panel.page import joint_table
from armlet.app.panel.steering import Panel
from armlet.controller.arm import STAY
from armlet.controller.description.spec import KeepOut
from armlet.controller.errors import InputError, SafetyStop
from armlet.controller.loop import Loop
from armlet.controller.motion.following import Follower
from armlet.controller.motion.reacher import Reacher
from armlet.controller.policy import load_policy
from armlet.controller.recording.recorder import TickMessage

PATIENCE = 90  # [s]
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-unsafe-swiftshader"
)
# viser's warning that there is no GPU covers a part of the scene.
HIDE_NOTICES = ".mantine-Notification-root { display: none !important }"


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
@pytest.mark.parametrize("path", ["/", "/controls"])
def test_only_its_own_page_gets_a_websocket(port, path, host, origin, status):
    headers = {"Host": host, "Upgrade": "websocket", "Connection": "Upgrade"}
    headers |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Version": "13"}
    assert get(port, path, **headers, **({"Origin": origin} if origin else {})).status == status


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


@pytest.mark.parametrize(
    ("text", "value"),
    [("-0.1", -0.1), ("-.2", -0.2), ("+1.", 1), ("1E-1", 0.1), ("-0,25", -0.25), (" −0.1 ", -0.1)],
)
def test_a_field_is_read_as_written(text, value):
    assert read_point(("0", text, "0")) == (0, value, 0)


@pytest.mark.parametrize(
    "text", ["", " ", "-", ".", "1e", "--1", "0.1.2", "1,000.5", "0, 1", "1_0", "nan", "5 cm"]
)
def test_an_unreadable_field_is_refused_by_name(text):
    with pytest.raises(InputError, match=r"^y is .* such as -0\.1"):
        read_point(("0", text, "0"))


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS.split())
        # Fewer pixels leave a browser with no GPU more time for the keys.
        page = browser.new_page(viewport={"width": 640, "height": 480}, device_scale_factor=0.5)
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


def visit(page, rig):
    page.goto(rig.panel.url)
    page.get_by_text("Within reach").wait_for()
    page.get_by_text("Tip at").wait_for(state="attached")


def field(page, axis):
    return page.get_by_label(f"{axis} [m]")


def shown(page):
    """The point in the fields [m]."""
    return [float(field(page, axis).input_value()) for axis in "xyz"]


def place(page, *point):
    for axis, value in zip("xyz", point, strict=True):
        field(page, axis).fill(str(value))


def target(rig):
    """Where the control loop is heading [m], or None while it holds."""
    heading = rig.ticks[-1][1].target
    return None if heading is None else list(heading)


def set_off(page, rig):
    start = time.time()
    press(page, "Go")
    until(lambda: len(moves(rig, start)) > 3)


def await_target(page, rig):
    """The target [m] of a Go just pressed. The arm is then stopped, ready for the next."""
    until(lambda: target(rig))
    sent = target(rig)
    page.keyboard.press("Escape")
    until(lambda: target(rig) is None)
    return sent


@pytest.mark.slow
def test_reach_stop_and_close_in_a_browser(page, slow_arm):
    with steered(slow_arm) as rig:
        visit(page, rig)
        place(page, 0.9, 0.05, 0.1)
        page.get_by_text("is out of reach").wait_for()
        assert page.get_by_role("button", name="Go", exact=True).is_disabled()
        place(page, 0.2, 0.05, 0.1)
        page.get_by_text("Within reach").wait_for()
        assert not moves(rig)

        press(page, "Go")
        page.get_by_text("Reached").wait_for()
        assert math.dist(rig.plant.tip, (0.2, 0.05, 0.1)) < 0.006

        place(page, 0.05, -0.3, 0.3)
        page.evaluate("addEventListener('click', () => window.clicked = Date.now() / 1000, true)")
        set_off(page, rig)
        press(page, "Stop")
        page.get_by_text("Stopped.").wait_for()
        wait_ticks(rig, 10)
        clicked = page.evaluate("window.clicked")
        after = [tick.reading.setpoint for when, tick in rig.ticks if when > clicked]
        assert len(moves(rig, clicked - 0.3)) > 0
        assert not np.ptp(after[3:], axis=0).any()

        set_off(page, rig)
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


@pytest.mark.slow
def test_go_sends_what_was_typed_key_by_key(page, slow_arm):
    with steered(slow_arm) as rig:
        visit(page, rig)
        y = field(page, "y")
        typings = {"-0.1": -0.1, "0.05": 0.05, "-.2": -0.2, "1e-1": 0.1, "-0,15": -0.15}
        for text, value in typings.items():
            y.press("ControlOrMeta+a")
            for count, key in enumerate(text, 1):
                page.keyboard.press(key)
                wait_ticks(rig, 4)  # Long enough for the server to answer.
                assert y.input_value() == text[:count]
            press(page, "Go")
            assert await_target(page, rig) == [0.2, value, 0.1]

        # With no pause at all, Go is pressed before the server has answered any key.
        y.press("ControlOrMeta+a")
        page.keyboard.type("-0.125")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        assert await_target(page, rig) == [0.2, -0.125, 0.1]


@pytest.mark.slow
def test_backspace_takes_one_character_and_a_bad_field_is_refused(page, slow_arm):
    with steered(slow_arm) as rig:
        visit(page, rig)
        y = field(page, "y")
        y.fill("-0.105")
        for left in ("-0.10", "-0.1", "-0.", "-0", "-", ""):
            page.keyboard.press("Backspace")
            wait_ticks(rig, 4)
            assert y.input_value() == left

        refusals = {"": "y is empty", "<b>1": 'y is "<b>1"', "1e999": "finite", "150": "reach"}
        for text, reason in refusals.items():
            # In one step, so that the click comes before the verdict can disable Go.
            y.evaluate(
                """(input, text) => {
                    input.value = text;
                    input.dispatchEvent(new Event("input", {bubbles: true}));
                    document.getElementById("go").click();
                }""",
                text,
            )
            page.locator("#verdict.refused", has_text=reason).wait_for()
            assert page.get_by_role("button", name="Go", exact=True).is_disabled()
        wait_ticks(rig, 10)
        assert not moves(rig)
        assert not rig.run.done()


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def find_marker(page):
    """The middle of the amber marker [px], or None until it is drawn."""
    pixels = np.array(Image.open(io.BytesIO(page.screenshot())).convert("HSV"))
    hue, saturation, _ = np.moveaxis(pixels, -1, 0)
    rows, columns = np.nonzero((hue > 15) & (hue < 32) & (saturation > 100))
    if len(rows) < 5:
        return None
    scale = page.viewport_size["width"] / hue.shape[1]
    return np.median(columns) * scale, np.median(rows) * scale


@pytest.mark.slow
def test_dragging_fills_the_fields_and_go_sends_them(page, slow_arm):
    page.set_viewport_size({"width": 900, "height": 600})
    with steered(slow_arm) as rig:
        visit(page, rig)
        place(page, 0.25, 0.05, 0.2)
        page.add_style_tag(content=HIDE_NOTICES)
        wait_ticks(rig, 10)
        until(lambda: find_marker(page))
        column, row = find_marker(page)
        # The green square beside the marker slides it in x and z.
        drag(page, (column + 22, row - 13), (column + 22, row - 35))
        until(lambda: shown(page)[2] > 0.21)
        page.evaluate(
            """document.getElementById("go").addEventListener("click", () => {
                const inputs = [...document.querySelectorAll("#target input")];
                window.pressedOn = inputs.map((input) => Number(input.value));
            })"""
        )
        press(page, "Go")
        assert await_target(page, rig) == page.evaluate("window.pressedOn")


@pytest.mark.slow
def test_another_page_never_rewrites_a_field_in_use(page, slow_arm):
    with steered(slow_arm) as rig:
        visit(page, rig)
        field(page, "y").fill("-0.")
        address = rig.panel.url.replace("http", "ws") + "/controls"
        with connect(address, origin=rig.panel.url, proxy=None, max_queue=None) as other:
            wait_ticks(rig, 10)
            other.send(msgspec.json.encode(Entry(("0.3", "0.1", "0.2"), 1, go=False)))
            wait_ticks(rig, 10)
            page.keyboard.press("1")
            press(page, "Go")
            assert await_target(page, rig) == [0.2, -0.1, 0.1]

            other.send(msgspec.json.encode(Entry(("0.3", "0.1", "0.2"), 2, go=False)))
            until(lambda: shown(page) == [0.3, 0.1, 0.2])


@pytest.mark.slow
def test_escape_stops_wherever_the_focus_is(page, slow_arm):
    page.set_viewport_size({"width": 900, "height": 600})
    with steered(slow_arm) as rig:
        visit(page, rig)
        place(page, 0.05, -0.3, 0.3)
        page.add_style_tag(content=HIDE_NOTICES)
        checkbox = page.get_by_role("checkbox").first
        canvas = page.locator("canvas").first
        for control in (checkbox, field(page, "x"), canvas):
            box = control.bounding_box()
            press(page, "Go")
            page.mouse.click(box["x"] + 5, box["y"] + 5)
            assert await_target(page, rig) == [0.05, -0.3, 0.3]
        assert not checkbox.is_checked()


def stop_is_in_view(page):
    """Whether all of Stop lies in the visible part of the window, with nothing over it."""
    return page.get_by_role("button", name="Stop").evaluate(
        """(stop) => {
            const box = stop.getBoundingClientRect();
            const view = visualViewport;
            const middle = [box.left + box.width / 2, box.top + box.height / 2];
            return box.left >= view.offsetLeft && box.right <= view.offsetLeft + view.width
                && box.top >= view.offsetTop && box.bottom <= view.offsetTop + view.height
                && box.height * view.scale >= 44 && document.elementFromPoint(...middle) === stop;
        }"""
    )


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(900, 400), (360, 640), (640, 300)])
def test_stop_stays_in_view(page, slow_arm, width, height):
    page.set_viewport_size({"width": width, "height": height})
    with steered(slow_arm) as rig:
        visit(page, rig)
        place(page, 0.05, "-0.300", 0.3)
        assert field(page, "y").evaluate("(input) => input.scrollWidth <= input.clientWidth")
        set_off(page, rig)
        page.mouse.move(width - 50, height - 20)
        page.mouse.wheel(0, 2000)
        assert stop_is_in_view(page)

        title = page.get_by_text("desk7 on mock").first
        box = title.bounding_box()
        drag(page, (box["x"] + 10, box["y"] + 5), (60, 30))
        assert stop_is_in_view(page)
        title.dispatch_event("click")  # This folds viser's panel.
        assert stop_is_in_view(page)

        pinch = {"pageScaleFactor": 3}
        page.context.new_cdp_session(page).send("Emulation.setPageScaleFactor", pinch)
        until(lambda: page.evaluate("visualViewport.scale") == 3)
        until(lambda: stop_is_in_view(page))

        assert target(rig)
        page.mouse.move(15, 10)
        page.mouse.down()  # A press is enough, with no release.
        until(lambda: target(rig) is None)


@pytest.mark.slow
def test_names_stay_text_in_a_browser(page, desk7):
    replace = msgspec.structs.replace
    joints = (replace(desk7.joints[0], name="<u>joint</u>"), *desk7.joints[1:])
    box = KeepOut(name="<u>box</u>", lower=(0.15, 0.15, 0.0), upper=(0.25, 0.25, 0.15))
    spec = replace(desk7, name="<u>arm</u>", joints=joints, keep_out=(box,))
    setup = Setup(spec, "mock", 0, True, (0.2, 0.0, 0.1))
    with open_port("mock", spec) as (arm, _), Panel(setup, threading.Event()) as panel:
        # No policy drives a joint of this name, and one tick is enough to fill the table.
        with Loop(arm, listeners=[panel]) as loop:
            loop.tick(lambda _: (loop.stay, 0.0))
        page.goto(panel.url)
        place(page, 0.2, 0.2, 0.12)
        for name in ("<u>arm</u>", "<u>joint</u>", "<u>box</u>"):
            page.get_by_text(name).first.wait_for(state="attached")
        assert page.locator("u").count() == 0
