"""What `Arm` promises, on every simulator and every driver."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from armlet.app.drive.ports import open_port
from armlet.controller.arm import LEFT, RIGHT, STAY
from armlet.controller.errors import InputError
from armlet.sim.physics.world import has_pybullet

COUNT = math.tau / 4096
PLAY = 0.03  # Backlash, dead band and sag in the rest pose [rad].
STILL = np.full(7, STAY)

both_ways = pytest.mark.parametrize(("action", "sign"), [(LEFT, -1), (RIGHT, 1)])


@pytest.fixture(params=["pybullet", "batched", "pico", "feetech", "dynamixel"])
def opened(request, desk7):
    port, spec = request.param, desk7
    if port == "pybullet" and not has_pybullet():
        pytest.skip("PyBullet is not installed")
    if port not in ("pybullet", "batched"):
        port, spec = "mock", replace(desk7, driver=replace(desk7.driver, kind=port))
    with open_port(port, spec, physics="batched") as connection:
        yield connection


@pytest.fixture
def arm(opened):
    return opened.arm


@pytest.fixture
def plant(opened):
    return opened.plant


def run(arm, ticks, action=STILL, size=0.0):
    for _ in range(ticks):
        arm.read()
        arm.step(action, size)
        arm.clock.sleep_until(arm.clock.now() + arm.spec.period)
    return arm.read()


def first_joint(action):
    return np.array([action, *STILL[1:]])


def test_opening_moves_nothing_and_steps_need_torque(arm, plant, desk7):
    arm.hold()
    arm.hold(relax=True)
    reading = run(arm, 10, first_joint(RIGHT), 0.04)
    assert (reading.enabled, reading.faults, plant.powered.any()) == (False, (), False)
    assert plant.angles == pytest.approx(desk7.rest)
    assert reading.angles == pytest.approx(desk7.rest, abs=1.5 * COUNT)
    assert reading.setpoint == pytest.approx(reading.angles)


def test_each_reading_is_fresh_and_dated(arm):
    for _ in range(3):
        arm.clock.sleep_until(asked := arm.clock.now() + 0.013)
        assert asked <= arm.read().time <= arm.clock.now()


def test_enable_holds_wherever_a_hand_left_the_arm(arm, plant, desk7):
    arm.read()
    plant.place(pose := desk7.column("home") + 0.2)
    plant.goal = desk7.rest
    arm.enable()
    assert run(arm, 20).enabled
    assert plant.angles == pytest.approx(pose, abs=PLAY)


def test_enable_and_hold_keep_a_sagging_arms_setpoint(arm, plant):
    arm.enable()
    before, pose = run(arm, 20), plant.angles
    for _ in range(3):
        arm.enable()
        arm.hold()
        after = run(arm, 10)
    assert after.enabled
    assert after.setpoint == pytest.approx(before.setpoint, abs=1e-9)
    assert plant.angles == pytest.approx(pose, abs=1e-3)


def test_each_joint_goes_left_stays_or_goes_right(arm, plant):
    arm.enable()
    start, action = arm.read().setpoint, np.array([0, 2, 1, 0, 2, 0, 1])
    run(arm, 10, action, 0.02)
    reading = run(arm, 20)
    assert reading.setpoint == pytest.approx(start + 0.2 * (action - 1), abs=1e-5)
    assert plant.angles == pytest.approx(reading.setpoint, abs=PLAY)
    assert reading.angles == pytest.approx(plant.angles, abs=1.5 * COUNT)


@both_ways
@pytest.mark.parametrize(("size", "moved"), [(0, 0), (0.0005, 0.0005), (0.04, 0.04), (9, 0.04)])
def test_steps_are_finer_than_a_count_and_capped(arm, plant, action, sign, size, moved):
    arm.enable()
    start = arm.read().setpoint[0]
    assert run(arm, 3, first_joint(action), size).setpoint[0] - start == pytest.approx(
        3 * sign * moved, abs=1e-6
    )
    assert plant.goal[0] - start == pytest.approx(3 * sign * moved, abs=COUNT)


@both_ways
def test_the_setpoint_stays_within_the_limits(arm, plant, desk7, action, sign):
    plant.place(np.array([sign * 2.0, *desk7.rest[1:]]))
    arm.enable()
    assert 2.26 < sign * run(arm, 15, first_joint(action), 0.04).setpoint[0] <= 2.3


@both_ways
def test_a_joint_outside_its_limits_may_only_come_back(arm, plant, desk7, action, sign):
    plant.place(np.array([sign * 2.4, *desk7.rest[1:]]))
    arm.enable()
    assert sign * run(arm, 2, first_joint(action), 0.04).setpoint[0] == pytest.approx(
        2.4, abs=0.003
    )
    back = run(arm, 2, first_joint(2 - action), 0.04)
    assert sign * back.setpoint[0] == pytest.approx(2.32, abs=0.003)


@both_ways
def test_a_jammed_joint_is_led_only_so_far_and_relaxes(arm, plant, action, sign):
    arm.enable()
    plant.jammed[0] = True
    assert sign * run(arm, 10, first_joint(action), 0.04).setpoint[0] == pytest.approx(
        0.24, abs=0.003
    )
    arm.hold(relax=True)
    assert arm.read().enabled
    assert plant.goal[0] == pytest.approx(plant.angles[0], abs=2 * COUNT)


def test_release_switches_torque_off_until_enable(arm, plant):
    arm.enable()
    arm.release()
    arm.hold()
    assert not run(arm, 2, first_joint(RIGHT), 0.04).enabled
    assert not plant.powered.any()
    arm.enable()
    assert arm.read().enabled


def test_closing_leaves_torque_on(arm, plant):
    arm.enable()
    arm.close()
    assert plant.powered.all()


def test_a_malformed_command_moves_nothing(arm):
    arm.enable()
    before, right = arm.read().setpoint, first_joint(RIGHT)
    wrong = [(right[:6], 0.01), (first_joint(3), 0.01), (first_joint(-1), 0.01), (right / 2, 0.01)]
    for action, size in [*wrong, (right, math.nan), (right, math.inf), (right, -0.01)]:
        with pytest.raises(InputError):
            arm.step(action, size)
    assert arm.read().setpoint == pytest.approx(before, abs=1e-9)
