"""Moving the mock by hand: each command, then docs/so101.md on the served mock."""

import os
import pty
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
from bus_owner import Typist
from bus_rig import Rig

from armlet.app.mock.hand import PACE, Hand
from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.encoders import COUNT

MOCK = [sys.executable, "-m", "armlet", "mock", "--arm", "so101", "--out", "mock.toml"]
POLL = 0.02  # [s]


class Operator:
    """Types to a hand on a virtual clock."""

    def __init__(self):
        self.rig = Rig("feetech")
        self.plant = self.rig.plant
        self.lines = []
        self.answers = []
        self.path = []
        self.hand = Hand(self.plant, lambda: self.lines and self.lines.pop(0), self.answers.append)

    def poll(self):
        self.rig.wait(POLL)
        self.hand.advance(self.rig.clock.now())
        self.path.append(self.plant.angles.copy())

    def type(self, line):
        self.lines.append(line)
        while not self.answers:
            self.poll()
        return self.answers.pop()


@pytest.fixture
def operator():
    return Operator()


def test_the_hand_moves_at_its_pace_and_holds_until_it_lets_go(operator):
    assert operator.type("zero").startswith("Done. The joints are at 0 0 0 0 0 degrees")
    assert np.abs(np.diff(operator.path, axis=0)).max() == pytest.approx(PACE * POLL)
    operator.type("turn elbow_flex -30")
    operator.rig.wait(5.0)
    assert np.degrees(operator.plant.angles) == pytest.approx([0, 0, -30, 0, 0])
    operator.type("Let go\r")
    operator.rig.wait(2.0)
    assert operator.plant.tip[2] < 0.05


@pytest.mark.parametrize("tilt", [0, 45, 75])
def test_the_tip_goes_to_a_point_with_a_tilt(operator, tilt):
    operator.type(f"tip 0.28 -0.05 0.04 {tilt} 20")
    assert operator.plant.tip == pytest.approx([0.28, -0.05, 0.04], abs=3e-4)
    pitch = np.degrees(operator.plant.angles[1:4].sum())
    assert 90 - pitch == pytest.approx(tilt, abs=2)
    assert np.degrees(operator.plant.angles[4]) == pytest.approx(20)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("wave", "no command 'wave'"),
        ("turn elbow 10", "The joints are shoulder_pan"),
        ("turn elbow_flex", "turn JOINT DEGREES"),
        ("turn elbow_flex 170", "stops of elbow_flex"),
        ("turn elbow_flex nan", "not a number"),
        ("tip 0,2 0 0,1", "'0,2' is not a number"),
        ("tip 25 0 10", "in metres"),
        ("tip 0.4 0.4 0.4", "out of the arm's reach"),
        ("tip 0.2 0 -0.05", "table"),
    ],
)
def test_a_mistake_is_explained_and_moves_nothing(operator, line, words):
    assert words in operator.type(line)
    assert operator.plant.angles == pytest.approx(operator.plant.spec.rest)


def test_torque_stops_a_hand_under_way_and_refuses_the_next(operator):
    operator.lines.append("zero")
    for _ in range(10):
        operator.poll()
    operator.plant.powered[:] = True
    operator.poll()
    assert "Torque is on" in operator.answers.pop()
    assert "Torque is on" in operator.type("rest")


@contextmanager
def serving(*options, **streams):
    with subprocess.Popen([*MOCK, *options], stdout=subprocess.PIPE, text=True, **streams) as mock:
        try:
            yield mock, mock.stdout.readline().strip()
        finally:
            mock.kill()


def test_a_closed_input_does_not_end_the_mock(cli):
    with serving(preexec_fn=lambda: os.close(0)) as (mock, port):
        status, out, _ = cli("scan", "--port", port)
        assert status == 0
        assert re.findall(r"id (\d): STS3215", out) == list("123456")
        mock.terminate()
        assert mock.wait() == 0


def test_a_mock_in_the_background_of_a_terminal_is_not_suspended(cli):
    # The parent owns the terminal, as a shell does, and starts the mock as a job of its own.
    shell = (
        "import fcntl, subprocess, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
        "job = subprocess.Popen(sys.argv[1:], process_group=0); print(job.pid, flush=True);"
        "job.wait()"
    )
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", shell, *MOCK],
        stdin=terminal,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        job = int(parent.stdout.readline())
        try:
            port = parent.stdout.readline().strip()
            os.write(keyboard, b"zero\n")
            assert cli("scan", "--port", port)[0] == 0
        finally:
            os.kill(job, signal.SIGKILL)
    os.close(keyboard)
    os.close(terminal)


class Newcomer(Typist):
    """Answers each prompt with what the manual says to type into the mock's terminal."""

    def __init__(self, mock):
        super().__init__()
        self.mock = mock
        self.answers = queue.SimpleQueue()
        self.awaited = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.mock.stderr:
            if line.startswith(("Done", "Not done")):
                self.answers.put(line)

    def do(self, command, key="enter"):
        self.batches += [lambda: self._type(command), key]

    def _type(self, command):
        print(command, file=self.mock.stdin, flush=True)
        self.awaited += 1

    def keys(self, timeout):
        if not self.awaited:
            return super().keys(timeout)
        time.sleep(timeout)
        if not self.answers.empty():
            answer = self.answers.get()
            assert answer.startswith("Done"), answer
            self.awaited -= 1
        return []

    def say(self, text):
        if text.startswith("Hold the arm"):
            self.do("zero")
        elif found := re.match(r"(\w+): (from the zero pose|now as far)", text):
            self.do(f"turn {found[1]} {'max' if 'zero' in found[2] else 'min'}")
        elif text.startswith("Lower the arm"):
            self.do("rest")
        elif found := re.search(r"about ([\d, ]+) cm out", text):
            distances = [int(each) / 100 for each in found[1].split(",")]
            self.marks = dict(zip(("near", "middle", "far"), distances, strict=True))
            self.rolls = iter([90, 90, 90, *[-90, -90, -90, 45, 45, 45] * 4])
        elif found := re.match(r"Put the tip on the (\w+) mark, (.*)", text):
            posture = found[2]
            attitude = "0" if "upright" in posture else "90" if "flat" in posture else ""
            self.do(f"touch {self.marks[found[1]]} 0 {attitude or f'40 {next(self.rolls)}'}")
        elif text.startswith("Guide the tip"):
            self.do("tip 0.25 -0.1 0.1")
        elif found := re.search(r"[Pp]ress (r)\b|(y) saves", text):
            self.batches += ["", found[1] or found[2]]


@pytest.mark.slow
def test_a_newcomer_calibrates_refines_and_teaches_the_served_mock(cli, monkeypatch):
    with serving(stdin=subprocess.PIPE, stderr=subprocess.PIPE) as (mock, port):
        newcomer = Newcomer(mock)
        terminal = "armlet.app.bringup.keyboard._open_terminal"
        monkeypatch.setattr(terminal, lambda: nullcontext(newcomer))
        for command in (
            "new my_arm.toml --like so101",
            f"calibrate my_arm.toml --port {port}",
            f"calibrate my_arm.toml --port {port} --refine",
            f"teach --arm my_arm.toml --port {port} --out targets.csv",
        ):
            status, _, err = cli(*command.split())
            assert status == 0, err
    truth = load_arm("mock.toml")
    found = load_arm("my_arm.toml")
    for mine, true in zip(found.joints, truth.joints, strict=True):
        assert mine.calibration.sign == true.calibration.sign
        assert mine.calibration.zero == pytest.approx(true.calibration.zero, abs=0.02 / COUNT)
    assert found.table.height == pytest.approx(truth.table.height, abs=0.001)
    taught = np.loadtxt(Path("targets.csv"), delimiter=",", skiprows=1)
    assert taught == pytest.approx([0.25, -0.1, 0.1], abs=0.002)


def test_a_real_calibration_is_served_and_taken_over(cli, shared_data):
    source = shared_data / "calibration" / "so101_healthy.json"
    with serving("--from-lerobot", source, "--volts", "5", stdin=subprocess.DEVNULL) as (_, port):
        cli("new", "my_arm.toml", "--like", "so101")
        status, _, err = cli("calibrate", "my_arm.toml", "--port", port, "--from-lerobot", source)
    assert status == 0, err
    for mine, true in zip(
        load_arm("my_arm.toml").joints, load_arm("mock.toml").joints, strict=True
    ):
        assert mine.calibration == true.calibration
