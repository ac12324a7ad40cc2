import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from armlet.app.drive import consent, running
from armlet.app.drive.plan import choose_arm
from armlet.app.drive.ports import open_port
from armlet.controller.errors import InputError
from armlet.controller.policy import PRETRAINED, load_policy
from armlet.controller.recording.reader import load_recording

TARGET = ("--target", 0.25, -0.1, 0.2)
RUN = ("run", "desk7", "--port", "batched", "--tolerance", 0.005)
ARMLET = (sys.executable, "-m", "armlet")


@pytest.fixture
def plants(monkeypatch):
    """The true arms behind the ports that a run opened."""
    opened = []

    @contextmanager
    def watched(port, spec):
        with open_port(port, spec) as connection:
            opened.append(connection.plant)
            yield connection

    monkeypatch.setattr(running, "open_port", watched)
    return opened


@pytest.fixture
def two_targets():
    Path("targets.csv").write_text("x,y,z\n0.25,-0.1,0.2\n0.25,0.1,0.2\n")
    return "--targets", "targets.csv"


def test_a_negative_coordinate_is_reached_over_the_mock_port(cli, plants):
    status, out, _ = cli("run", "desk7", "--port", "mock", *TARGET, "--json")
    result = json.loads(out)
    (outcome,) = result["targets"]
    assert (status, result["fault"], outcome["reached"]) == (0, None, True)
    assert outcome["target"] == [0.25, -0.1, 0.2]
    assert np.linalg.norm(plants[0].tip - outcome["target"]) < 0.004
    assert plants[0].powered.all()
    assert load_recording(Path(result["recording"])).facts["port"] == "mock"


def test_dwell_adds_still_ticks_after_each_target(cli, two_targets):
    assert cli(*RUN, *two_targets, "--dwell", 1, "--record", "run.mcap")[0] == 0
    waiting = [tick for tick in load_recording(Path("run.mcap")).ticks if tick.target is None]
    assert [tick.sent for tick in waiting] == [[1] * 7] * 40


@pytest.mark.parametrize(
    ("on_miss", "second"),
    [("continue", "not settled after 0.2 s"), ("stop", "the run ended first")],
)
def test_a_miss_exits_1(cli, two_targets, on_miss, second):
    status, out, _ = cli(*RUN, *two_targets, "--timeout", 0.2, "--on-miss", on_miss, "--json")
    outcomes = json.loads(out)["targets"]
    assert (status, [outcome["reached"] for outcome in outcomes]) == (1, [False, False])
    assert outcomes[1]["reason"] == second


def test_a_fault_still_prints_the_object(cli, two_targets, monkeypatch):
    jammed = partial(open_port, faults=["unplug:at=0.5"], physics="batched")
    monkeypatch.setattr(running, "open_port", jammed)
    status, out, err = cli("run", "desk7", "--port", "mock", *two_targets, "--json")
    result = json.loads(out)
    assert (status, [outcome["reached"] for outcome in result["targets"]]) == (3, [False, False])
    assert "link lost" in result["fault"]
    assert "link lost" in err


def test_a_dry_run_enables_nothing(cli, plants, desk7):
    status, out, _ = cli("run", "desk7", "--port", "mock", *TARGET, "--dry-run", "--json")
    assert (status, json.loads(out)["targets"][0]["reached"]) == (0, True)
    assert not plants[0].powered.any()
    np.testing.assert_allclose(plants[0].angles, desk7.rest, atol=0.02)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("none.onnx", *TARGET), "Cannot read policy"),
        (("cut.onnx", *TARGET), "cut short"),
        (("desk7", "--arm", "so101", *TARGET), "was trained for desk7"),
        (("desk7", "--target", "nan", 0, 0.2), "not a finite point"),
        (("desk7", "--target", 2, 0, 0.2), "out of reach"),
        (("desk7", "--targets", "far.csv"), "line 2"),
        (("desk7",), "either --target"),
        (("desk7", *TARGET, "--targets", "far.csv"), "either --target"),
        (("desk7", *TARGET, "--tolerance", 3), "tolerance"),
        (("desk7", *TARGET, "--dwell", "nan"), "dwell"),
        (("desk7", *TARGET, "--timeout", 0), "time-out"),
        (("desk7", *TARGET, "--record", "far.csv"), "already exists"),
    ],
)
def test_bad_input_is_one_line_before_the_port_opens(cli, plants, arguments, words):
    Path("cut.onnx").write_bytes((PRETRAINED / "desk7.onnx").read_bytes()[:5000])
    Path("far.csv").write_text("0.25,0,0.2\n2,0,0.2\n")
    status, out, err = cli("run", *arguments, "--port", "batched", "--json")
    assert (status, out, err.count("\n"), plants) == (2, "", 1, [])
    assert words in err


def test_only_simulated_ports_have_a_default_arm(desk7):
    policy = load_policy("desk7")
    assert choose_arm(policy, None, "mock") == desk7
    with pytest.raises(InputError, match="--arm"):
        choose_arm(policy, None, "no-such-port")
    own = load_policy(PRETRAINED / "desk7.onnx")
    assert choose_arm(own, None, "mock") is own.arm


@pytest.fixture
def served():
    """The options that reach an arm served by `armlet mock`."""
    command = [*ARMLET, "mock", "--arm", "desk7", "--out", "arm.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock:
        yield "--port", mock.stdout.readline().strip(), "--arm", "arm.toml"
        mock.terminate()


def test_a_serial_port_needs_consent_and_no_heavy_library(cli, served, monkeypatch):
    monkeypatch.setattr(consent, "ask", lambda _: "")
    status, _, err = cli("run", "desk7", *served, *TARGET)
    assert (status, err) == (2, "armlet: Not confirmed; nothing moved.\n")
    assert not Path("runs").exists()

    command = [sys.executable, "-X", "importtime", *ARMLET[1:], "run", "desk7", *served, *TARGET]
    done = subprocess.run(
        [*map(str, command), "--yes", "--json", "--timeout", "0.2"], capture_output=True, text=True
    )
    assert load_recording(Path(json.loads(done.stdout)["recording"])).ticks
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "serial" in imported
    assert not imported & {"torch", "pybullet", "gymnasium", "viser", "PIL", "matplotlib"}


def test_ctrl_c_ends_a_stream_with_its_object():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*ARMLET, *map(str, RUN), "--targets", "-", "--json"]
    with subprocess.Popen(command, text=True, **pipes) as run:
        print("lost it", file=run.stdin, flush=True)
        assert run.stderr.readline().startswith("Line 1")
        run.send_signal(signal.SIGINT)
        result = json.loads(run.stdout.read())
        assert (run.wait(), result["bad_lines"], result["targets"]) == (3, 1, [])
        assert result["fault"].startswith("interrupted")


def test_an_empty_stream_is_bad_input():
    command = [*ARMLET, *map(str, RUN), "--targets", "-"]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_a_refused_run_leaves_no_recording(cli, monkeypatch):
    @contextmanager
    def miscalibrated(port, spec):
        with open_port(port, spec) as connection:
            connection.plant.place(np.array([0, 0, 0, -2.0, 0, 0, 0]))
            yield connection

    monkeypatch.setattr(running, "open_port", miscalibrated)
    assert cli(*RUN, *TARGET, "--record", "run.mcap")[0] == 2
    assert not Path("run.mcap").exists()
