import re
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from bus_owner import Owner
from msgspec.structs import replace

from armlet.app.bringup.calibration import pico as pico_calibration
from armlet.app.bringup.calibration.pico_taps import COUNT, RawBoard, first_estimate
from armlet.app.mock.arm_file import write_mock_file
from armlet.controller.description.arm_file import BUILT_IN, load_arm
from armlet.controller.drivers.pico.arm import PicoArm
from armlet.controller.drivers.pico.port import PicoPort
from armlet.controller.errors import InputError, SafetyStop
from armlet.controller.loop import Loop
from armlet.firmware import protocol as wire
from armlet.sim.mock.devices import make_device, mock_calibrated
from armlet.sim.mock.link import MockLink
from armlet.sim.plant import Plant

FILE = Path("arm.toml")


@pytest.fixture
def truth(desk7):
    """desk7 with a 180° servo at the base, and one that ignores pulses over 2000 µs."""
    spec = mock_calibrated(desk7)
    changes = {0: {"pulse_slope": -640.0}, 2: {"pulse_range": (500.0, 2000.0)}}
    joints = [
        replace(joint, calibration=replace(joint.calibration, **changes.get(place, {})))
        for place, joint in enumerate(spec.joints)
    ]
    return replace(spec, joints=tuple(joints))


@pytest.fixture
def link(truth, monkeypatch):
    """The true arm behind the port `board`; the file has its zeros and signs, and no pulses."""
    write_mock_file("desk7", FILE)
    FILE.write_text(re.sub(", pulse_zero.*}", "}", FILE.read_text()))
    link = MockLink(make_device(Plant(truth, "batched")))
    monkeypatch.setattr(pico_calibration, "open_link", lambda *_: nullcontext(link))
    return link


@contextmanager
def watched(plant):
    """Yields the path that the arm takes."""
    path, advance = [], plant.simulator.follow

    def noted(*arguments):
        advance(*arguments)
        path.append(np.where(plant.powered, plant.angles, path[-1] if path else plant.spec.rest))

    plant.simulator.follow = noted
    yield path


def test_finds_each_servos_pulses_gently(cli, link, truth):
    plant = link.device.plant
    PicoArm(truth, link)  # An earlier run has left its limits on the board.
    with watched(plant) as path:
        status, out, err = cli("calibrate", FILE, "--port", "board", "--yes")
    assert (status, err) == (0, "")
    assert not plant.powered.any()
    assert plant.contacts(np.ones(3)).table[0]
    path, shapes = np.array(path), plant.simulator.shapes
    assert (path > truth.column("lower")).all()
    assert (path < truth.column("upper")).all()
    touching = shapes.clearance(shapes.chain.frames(path[::5])) <= 0
    assert touching[touching.argmax() :].all()  # Only once it is set down.

    found = load_arm(FILE)
    assert "reference desk arm" in FILE.read_text()
    for joint, true in zip(found.joints, truth.joints, strict=True):
        mine, its = joint.calibration, true.calibration
        assert (mine.zero, mine.sign) == (its.zero % 4096, its.sign)
        assert mine.pulse_slope == pytest.approx(its.pulse_slope, rel=0.01)
        assert mine.pulse_zero == pytest.approx(its.pulse_zero, abs=5)
        assert its.pulse_range[0] <= mine.pulse_range[0] < mine.pulse_range[1] <= its.pulse_range[1]
    assert found.joints[0].upper == pytest.approx(1030 / 640, abs=0.06)
    assert found.joints[2].upper == pytest.approx((2000 - 1488) / 411.6, abs=0.06)
    assert out.count("narrowed") == 2

    with Loop(PicoArm(found, link)) as loop:
        assert loop.move_to(pose := found.column("home") + 0.4)
    assert plant.angles == pytest.approx(pose, abs=0.04)


def test_zeros_and_signs_come_from_the_hand_procedure(cli, link, truth, monkeypatch):
    shutil.copy(BUILT_IN / "desk7.toml", FILE)
    owner = Owner(SimpleNamespace(spec=truth, plant=link.device.plant))
    monkeypatch.setattr(pico_calibration, "open_keyboard", lambda _: nullcontext(owner))
    monkeypatch.setattr(pico_calibration, "REACHES", (0.4,))
    assert cli("calibrate", FILE, "--port", "board", "--yes")[0] == 0
    assert PicoArm(load_arm(FILE), link).read().angles == pytest.approx(
        link.device.plant.angles, abs=3 * COUNT
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("jam:joint=elbow", "elbow: stalled (no pulse turns it"),
        ("encoder-dead:joint=wrist,at=1", "wrist: no fresh encoder"),
        ("estop:at=3", "emergency stop"),
        ("swap", "two cables are swapped"),
    ],
)
def test_a_failure_leaves_the_arm_at_rest_and_the_file_as_it_was(cli, link, truth, fault, words):
    before, board = FILE.read_bytes(), link.device.board
    if fault == "swap":
        write = board.write_pulses
        board.write_pulses = lambda pulses: write([pulses[2], pulses[1], pulses[0], *pulses[3:]])
    else:
        link.inject(fault)
    status, _, err = cli("calibrate", FILE, "--port", "board", "--yes")
    assert (status, words in err, FILE.read_bytes()) == (3, True, before)
    assert not board.plant.powered.any()
    assert board.plant.angles == pytest.approx(truth.rest, abs=0.12)


def test_a_host_that_dies_with_a_joint_lifted_leaves_it_held(link, truth, monkeypatch):
    board = RawBoard(PicoPort(link, len(truth.joints)), truth)
    plant = link.device.plant
    elbow = truth.names.index("elbow")
    wait = board.wait

    def die_once_lifted(seconds):
        wait(seconds)
        if plant.powered.all() and abs(plant.angles - truth.rest)[elbow] > 0.12:
            wait(0.5)
            board.sample()  # The mock moves on only when it is asked.
            lifted.extend(plant.angles)
            wait(10)
            board.port.status(wire.READ_RAW, board.port.channels)
            held.extend(plant.angles[plant.powered])

    lifted = []
    held = []
    monkeypatch.setattr(board, "wait", die_once_lifted)
    with pytest.raises(SafetyStop, match="fell silent"):
        first_estimate(board)
    assert held == pytest.approx(lifted, abs=0.02)


def test_a_failure_to_save_does_not_claim_that_nothing_moved(cli, link, monkeypatch):
    def full_disk(*_):
        raise InputError("No space left on device.")

    monkeypatch.setattr(pico_calibration, "REACHES", (0.4,))
    monkeypatch.setattr(pico_calibration, "save_calibration", full_disk)
    status, _, err = cli("calibrate", FILE, "--port", "board", "--yes")
    assert "No space" in err
    assert status == 3


def test_a_holding_arm_is_not_dropped(cli, link, truth):
    PicoArm(truth, link).enable()
    status, _, err = cli("calibrate", FILE, "--port", "board", "--yes")
    assert (status, "armlet park" in err, link.device.plant.powered.all()) == (2, True, True)


def test_signs_are_never_guessed(cli):
    shutil.copy(BUILT_IN / "desk7.toml", FILE)
    status, _, err = cli("calibrate", FILE, "--port", "mock", "--yes")
    assert (status, "by hand" in err, load_arm(FILE).calibrated) == (2, True, False)
