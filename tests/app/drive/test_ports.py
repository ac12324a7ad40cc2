"""Opening ports, `armlet mock` behind its pty, and the pytest fixture from an outside project."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from places import ROOT

from armlet.app.drive.ports import open_link, open_port
from armlet.app.mock.arm_file import write_mock_file
from armlet.controller.description.arm_file import arm_text, load_arm
from armlet.controller.drivers.pico.arm import PicoArm, probe
from armlet.controller.errors import Cause, InputError, SafetyStop
from armlet.firmware import protocol as wire
from armlet.sim.mock.devices import mock_calibrated

MANUAL = ROOT / "docs" / "hardware-in-the-loop.md"
OUT = Path("mock.toml")
RIGHT = np.full(7, 2)


@pytest.fixture
def served():
    """`armlet mock` in another process: (process, port). Slow ticks forgive a loaded machine."""
    Path("slow.toml").write_text(arm_text("desk7").replace("rate = 20.0", "rate = 5.0"))
    command = [sys.executable, "-m", "armlet", "mock", "--arm", "slow.toml", "--out", OUT]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_the_pty_serves_one_host_after_another(served):
    (process, port), spec = served, load_arm(OUT)
    with open_port(port, spec) as (arm, plant):
        assert plant is None
        arm.enable()
        arm.step(RIGHT, 0.01)
        arm.hold()
        setpoint = arm.read().setpoint
        with pytest.raises(InputError, match="busy"), open_port(port, spec):
            pass
    with open_port(port, spec) as (arm, _):
        assert arm.read().enabled
        assert arm.read().setpoint.tolist() == setpoint.tolist()
        process.terminate()
        assert process.wait() == 0
        with pytest.raises(SafetyStop) as stop:
            arm.read()
    assert stop.value.fault.cause is Cause.LINK_LOST


def test_the_manuals_tests_pass_in_an_outside_project(served):
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    Path("test_mine.py").write_text(example)
    real = ["--armlet-port", served[1], "--armlet-arm", OUT]
    for options, status, words in [
        ([], 0, "2 passed"),
        ([*real, "--armlet-yes"], 0, "1 passed, 1 skipped"),
        (real, 2, "pass --armlet-yes"),
    ]:
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-p", "armlet", *options],
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
            start_new_session=True,  # So that it has no terminal to ask on.
        )
        assert (done.returncode, words in done.stdout) == (status, True), done.stdout + done.stderr


def test_the_plugin_is_light_and_a_serial_port_needs_no_extra():
    script = (
        "import sys, armlet.app.mock.pytest_plugin; assert 'numpy' not in sys.modules;"
        "import armlet.app.drive.ports;"
        "assert not {'pybullet', 'gymnasium', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_mocks_file_keeps_comments_and_replaces_an_unedited_mocks(desk7):
    write_mock_file("so101", OUT)
    write_mock_file("desk7", OUT)
    assert load_arm(OUT) == mock_calibrated(desk7)
    assert "# A design on paper" in OUT.read_text()


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("rate = 20.0", "rate = 10.0"),
        lambda text: text + "# My note.\n",
        lambda text: re.sub(r"\{zero = [\d.]+", "{zero = 7.0", text, count=1),
        lambda text: text.partition("\n")[2].replace("rate = 20.0", "rate = 10.0"),
    ],
    ids=["a setting", "a comment", "a zero", "the first line"],
)
def test_a_restart_keeps_edits_and_another_mock_refuses_to_lose_them(edit):
    write_mock_file("desk7", OUT)
    edited = edit(OUT.read_text())
    assert edited != OUT.read_text()
    OUT.write_text(edited)
    assert write_mock_file("desk7", OUT) == load_arm(OUT)
    with pytest.raises(InputError, match="Choose another"):
        write_mock_file("so101", OUT)
    assert OUT.read_text() == edited


def test_a_file_that_is_no_arm_is_not_replaced():
    OUT.write_text("my notes")
    with pytest.raises(InputError, match="Choose another"):
        write_mock_file("desk7", OUT)
    assert OUT.read_text() == "my notes"


def test_a_users_own_file_never_gets_a_made_up_calibration():
    OUT.write_text(arm_text("desk7"))
    with pytest.raises(InputError, match="Choose another"):
        write_mock_file(str(OUT), OUT)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--fault melt", "no fault"),
        ("--volts 5", "for Feetech servos"),
        ("--arm so101 --volts 24", "4 to 14 volts"),
        ("--arm so101 --volts nan", "4 to 14 volts"),
        ("--arm so101 --gain 0", "from 1 to 254"),
        ("--arm so101 --from-lerobot absent.json", "Cannot read"),
    ],
)
def test_a_mistaken_option_is_explained_and_writes_nothing(cli, options, words):
    status, out, err = cli("mock", "--out", OUT, *options.split())
    assert (status, out, OUT.exists()) == (2, "", False)
    assert words in err


@pytest.mark.parametrize(
    ("port", "faults", "words"),
    [
        ("./absent", (), "does not exist"),
        ("loop://", (), "No armlet firmware answers"),
        ("batched", ["jam"], "need the port mock"),
        ("loop://", ["jam"], "need the port mock"),
    ],
)
def test_a_wrong_port_is_explained(desk7, port, faults, words):
    spec = mock_calibrated(desk7)
    with pytest.raises(InputError, match=words), open_port(port, spec, faults=faults):
        pass


def test_a_serial_port_needs_a_calibrated_file(desk7):
    with pytest.raises(InputError, match="not calibrated"), open_port("loop://", desk7):
        pass


@pytest.mark.parametrize("count", [1, 32])
def test_the_mock_takes_any_number_of_joints(desk7, count):
    joints = tuple(replace(desk7.joints[6], name=f"j{n}", shapes=()) for n in range(count))
    spec = replace(desk7, joints=joints, tool=replace(desk7.tool, links=1))
    with open_port("mock", spec, physics="batched") as (arm, plant):
        arm.enable()
        arm.step(np.full(count, 2), 0.02)
        assert plant.goal == pytest.approx(0.02, abs=0.002)


def test_a_board_that_does_not_fit_is_named(desk7):
    spec = mock_calibrated(desk7)
    bare = tuple(
        replace(j, calibration=replace(j.calibration, pulse_zero=None)) for j in spec.joints
    )
    with open_link("mock", spec, physics="batched") as link:
        assert probe(link) == (wire.VERSION, 7, 0)
        for changes, words in [
            ({"joints": (*spec.joints, replace(spec.joints[6], name="extra"))}, "drives 7 joints"),
            ({"joints": bare}, "no pulse calibration"),
            ({"control": replace(spec.control, rate=200)}, "firmware allows 4.8"),
        ]:
            with pytest.raises(InputError, match=words):
                PicoArm(replace(spec, **changes), link)
        newer = wire.encode(wire.HELLO | wire.REPLY, 0, b"\7\0\0more", version=9)
        link.device.exchange = lambda data, now: data and newer
        with pytest.raises(InputError, match=r"protocol 9.*armlet flash"):
            PicoArm(spec, link)


def test_late_replies_do_not_shift_the_sample_times(desk7):
    with open_link("mock", desk7, faults=["late:share=0.3,delay=0.012"], physics="batched") as link:
        arm, board, sampled = PicoArm(mock_calibrated(desk7), link), link.device.board, []
        board.read_supply = lambda: sampled.append(board.now) or 6000
        for count in range(60):
            link.clock.sleep_until(link.clock.now() + 0.01)
            error = np.abs(arm.read().time - np.array(sampled)).min()
            assert error < (1e-5 if count > 10 else 0.03)
