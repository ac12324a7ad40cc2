import os
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, Typist, plug_in, write_arm
from bus_rig import Rig

from armlet.app.bringup.keyboard import key_names
from armlet.controller.drivers.bus.arm import BusArm


@pytest.fixture
def jog(cli, monkeypatch):
    def run(*keys):
        rig, typist = Rig("feetech"), Typist(*keys, *[""] * 10)
        rig.plant.place(rig.spec.column("home"))
        plug_in(monkeypatch, rig, typist)
        arm = write_arm(Path("arm.toml"), rig.spec)
        assert cli("jog", "--arm", arm, "--port", PORT, "--yes")[0] == 0
        assert rig.plant.powered.all()
        return rig, typist

    return run


def test_keys_choose_turn_and_never_queue_up(jog):
    rig, _ = jog("right", "right", "3 left left left left", "down +", "d", "9", "x")
    moved = BusArm(rig.spec, rig).read().setpoint - rig.spec.column("home")
    np.testing.assert_allclose(moved, [0.02, 0, -0.01, 0.02, 0], atol=0.003)
    assert len(list(Path("runs").rglob("*.mcap"))) == 1


def test_the_guard_keeps_a_held_key_off_the_table(jog):
    rig, typist = jog("2 + +", *["right"] * 60)
    assert 0 < rig.plant.tip[2] < 0.03
    assert any("the table" in line for line in typist.said)


def test_key_names():
    assert key_names("\x1b[A\x1bOD\x1b[1;5C\x1b[3~Q\n") == ["up", "left", "right", "", "q", "enter"]


COMMAND = [sys.executable, "-m", "armlet", "jog", "--arm", "so101", "--port", "batched"]


def test_without_a_terminal_nothing_moves():
    done = subprocess.run(COMMAND, input=b"ddq", capture_output=True, start_new_session=True)
    assert (done.returncode, b"needs a terminal" in done.stderr) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="opening a pty makes it the terminal on Linux")
def test_on_a_real_terminal_whose_mode_is_restored():
    import termios

    ours, theirs = os.openpty()
    mode, name = termios.tcgetattr(theirs), os.ttyname(theirs)
    with subprocess.Popen(
        COMMAND, start_new_session=True, preexec_fn=lambda: os.open(name, os.O_RDWR)
    ) as process:
        seen = b""
        for awaited, typed in ((b"1 shoulder_pan", b"\x1b[B"), (b"2 shoulder_lift", b"q")):
            while awaited not in seen and process.poll() is None:
                seen += os.read(ours, 4096) if select.select([ours], [], [], 1)[0] else b""
            os.write(ours, typed)
    assert (process.returncode, termios.tcgetattr(theirs)) == (0, mode)
    os.close(ours)
    os.close(theirs)
