"""What a stop leaves behind: healthy joints where they were, and no servo pushing."""

from contextlib import suppress
from itertools import permutations

import numpy as np
import pytest
from msgspec.structs import replace

from armlet import Loop, Reacher, SafetyStop, load_arm, load_policy
from armlet.app.drive.ports import open_link
from armlet.controller.drivers.connect import connect
from armlet.controller.errors import Cause
from armlet.sim.mock.devices import mock_calibrated

every_driver = pytest.mark.parametrize("driver", ["pico", "feetech", "dynamixel"])
on_a_bus = pytest.mark.parametrize("driver", ["feetech", "dynamixel"])
ELBOW = np.array([1, 1, 0, 1, 1]), 0.04
PAN = np.array([2, 1, 1, 1, 1]), 0.04


@pytest.fixture
def link(driver):
    spec = load_arm("so101")
    spec = mock_calibrated(replace(spec, driver=replace(spec.driver, kind=driver)))
    with open_link("mock", spec, physics="batched") as opened:
        opened.device.plant.place(spec.column("home"))
        yield opened


@pytest.fixture
def plant(link):
    return link.device.plant


@pytest.fixture
def loop(link, plant):
    return Loop(connect(plant.spec, link))


def idle(link, seconds):
    link.clock.sleep_until(link.clock.now() + seconds)
    link.wire.idle(link.clock.now())
    link.device.plant.advance(link.clock.now())


def drive(loop, link, move, *faults):
    """Make `move` until the run stops, with `faults` from the fifth tick. Returns the fault."""
    for tick in range(60):
        if tick == 5:
            for fault in faults:
                link.inject(fault)
        try:
            loop.tick(lambda _: move)
        except SafetyStop as stop:
            return stop.fault
    return None


@every_driver
def test_a_jam_low_over_the_table_lowers_nothing(loop, link, plant):
    with loop:
        assert Reacher(loop, load_policy("so101")).reach((0.33, 0.0, 0.012)).reached
        height = plant.tip[2]
        assert drive(loop, link, PAN, "jam:joint=shoulder_pan").joint == "shoulder_pan"
    idle(link, 3)
    assert plant.tip[2] == pytest.approx(height, abs=0.001)
    assert abs(plant.goal[0] - plant.angles[0]) < 0.01


@on_a_bus
@pytest.mark.parametrize(("joint", "action"), [(0, 2), (1, 0), (1, 2), (2, 0)])
def test_a_frozen_encoder_is_not_followed(loop, link, plant, joint, action):
    move = np.where(np.arange(5) == joint, action, 1), 0.04
    with loop:
        fault = drive(loop, link, move, f"encoder-freeze:joint={plant.spec.names[joint]}")
    assert fault.cause is Cause.ENCODER_FROZEN
    idle(link, 3)
    np.testing.assert_allclose(plant.angles, loop.reading.setpoint, atol=0.03)


@every_driver
@pytest.mark.parametrize("delay", [0.15, 0.3])
@pytest.mark.parametrize(
    "second",
    [
        "encoder-slip:joint=wrist_roll,",
        "encoder-dead:joint=wrist_roll,",
        "overheat:joint=wrist_roll,celsius=67,",
        "voltage:volts=3.9,",
        "unplug:for=0.15,",
    ],
)
def test_a_jam_is_eased_and_named_whatever_follows_it(loop, link, plant, second, delay):
    with loop:
        fault = drive(loop, link, ELBOW, "jam:joint=elbow_flex", f"{second}at={delay}")
        setpoint = loop.reading.setpoint
    assert "elbow_flex" in str(fault)
    idle(link, 1)
    sag = loop.spec.servo.sag[2] * 0.45 if loop.reading.feedforward is not None else 0.0
    assert abs(plant.goal[2] - plant.angles[2]) < sag + 0.02
    np.testing.assert_allclose(plant.angles[[0, 1, 3]], setpoint[[0, 1, 3]], atol=0.03)


@every_driver
@pytest.mark.parametrize(
    ("first", "second"), list(permutations(["jam", "encoder-slip", "encoder-dead", "reverse"], 2))
)
def test_two_faults_at_once_move_no_healthy_joint(loop, link, plant, first, second):
    move = np.array([2, 1, 1, 1, 2]), 0.04
    with loop:
        loop.wait(0.5)
        before = plant.angles.copy()
        faults = f"{first}:joint=shoulder_pan", f"{second}:joint=wrist_roll"
        assert drive(loop, link, move, *faults)
    idle(link, 3)
    np.testing.assert_allclose(plant.angles[1:4], before[1:4], atol=0.003)
    assert np.abs(plant.load()[[0, 4]]).max() < 0.3


@on_a_bus
def test_a_joint_that_presses_too_lightly_to_stall_is_eased_when_the_run_ends(loop, link, plant):
    with suppress(SafetyStop), loop:
        link.inject("jam:joint=shoulder_pan")
        for _ in range(2):
            loop.tick(lambda _: PAN)
        loop.wait(1)
        assert plant.load()[0] > 0.15
    idle(link, 0.5)
    assert abs(plant.load()[0]) < 0.05
