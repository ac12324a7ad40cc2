"""Poses, speeds and boxes through the Python API, judged on the true arm."""

import re
from pathlib import Path

import numpy as np
import pytest
from bus_rig import Rig
from reachers import at_home

from armlet import (
    Cause,
    InputError,
    Loop,
    Pose,
    Reacher,
    SafetyStop,
    load_policy,
)
from armlet.controller.drivers.bus.arm import BusArm

LEFT, RIGHT = (0.22, 0.15, 0.03), (0.22, -0.15, 0.03)
WALL = (0.16, -0.02, 0.0), (0.40, 0.02, 0.12)
FORMAT_1 = Path(__file__).parents[2] / "data" / "format_1_run" / "policy.onnx"


@pytest.mark.parametrize(
    ("arm", "point", "tilt", "turn"),
    [
        ("so101", (0.22, 0.05, 0.02), 0, 40),
        ("so101", (0.3, -0.1, 0.15), 70, -80),
        ("desk7", (0.22, 0.05, 0.04), 0, -60),
        ("panda", (0.5, 0.1, 0.1), 0, 30),
        ("iiwa", (0.55, -0.1, 0.3), 20, 10),
    ],
)
def test_a_pose_is_reached(arm, point, tilt, turn):
    with at_home(arm) as (reacher, poses):
        outcome = reacher.reach(point, tilt_deg=tilt, turn_deg=turn)
        told = reacher.pose
    control = reacher.loop.spec.control
    true = Pose.at(reacher.loop.chain, poses[-1])
    assert outcome.reached
    assert outcome.angle_error < control.angle_tolerance
    assert true.point == pytest.approx(point, abs=control.tolerance)
    within = np.degrees(control.angle_tolerance)
    assert (abs(true.tilt_deg), true.turn_deg) == pytest.approx((tilt, turn), abs=within)
    assert told.point == pytest.approx(true.point, abs=0.002)


def test_a_direction_may_be_any_vector():
    with at_home("desk7") as (reacher, _):
        assert reacher.reach((0.25, 0.0, 0.2), direction=(2, 2, 0)).reached
        assert reacher.pose.direction == pytest.approx((0.707, 0.707, 0), abs=0.06)


def test_an_impossible_tilt_is_refused_with_one_that_works():
    with at_home() as (reacher, _):
        start = reacher.loop.arm.read().setpoint
        with pytest.raises(InputError, match="nearest") as refusal:
            reacher.reach((0.4, 0.0, 0.1), tilt_deg=0)
        np.testing.assert_array_equal(reacher.loop.arm.read().setpoint, start)
        nearest = float(re.findall(r"tilt of (-?\d+)°", str(refusal.value))[-1])
        with pytest.raises(InputError):
            reacher.reach((0.4, 0.0, 0.1), tilt_deg=nearest - 3)
        assert reacher.reach((0.4, 0.0, 0.1), tilt_deg=nearest).reached


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tilt_deg": float("nan")}, "tilt"),
        ({"turn_deg": 720}, "turn"),
        ({"direction": (0, 0, 0)}, "points nowhere"),
        ({"direction": (0, 0, -1), "tilt_deg": 0}, "not both"),
        ({"speed": 40}, "metres a second"),
        ({"speed": 0}, "speed"),
        ({"tilt_deg": "0"}, "one number"),
        ({"turn_deg": np.array([30.0])}, "one number"),
        ({"timeout": "3"}, "one number"),
    ],
)
def test_bad_options_move_nothing(options, said):
    with at_home() as (reacher, poses), pytest.raises(InputError, match=said):
        reacher.reach(LEFT, **options)
    assert not poses


def test_a_policy_of_format_1_reaches_points_and_refuses_poses():
    policy = load_policy(FORMAT_1)
    with at_home(policy.arm, policy=FORMAT_1) as (reacher, poses):
        with pytest.raises(InputError, match="points only"):
            reacher.reach((0.25, 0.0, 0.1), tilt_deg=0)
        reacher.add_box("cup", (0.1, 0.2, 0.0), (0.15, 0.25, 0.1))
        reacher.reach((0.25, 0.0, 0.1), timeout=0.5)
    assert np.ptp(poses, axis=0).max() > 0.05


def test_a_slow_move_keeps_to_its_speed_and_gets_the_time_for_it():
    with at_home() as (reacher, poses):
        outcome = reacher.reach(LEFT, speed=0.012)
    period = reacher.loop.spec.period
    tips = reacher.loop.chain.tip(np.array(poses[1:]))  # It sags as it is switched on.
    assert outcome.reached
    assert outcome.ticks * period > 15
    assert np.linalg.norm(tips[10:] - tips[:-10], axis=1).max() / (10 * period) < 0.018


def test_boxes_come_and_go_between_moves():
    with at_home() as (reacher, poses):
        loop = reacher.loop
        reacher.reach(LEFT)
        reacher.add_box("wall", *WALL)
        poses.clear()
        over = reacher.reach(RIGHT)
        assert (over.reached, over.detours) == (True, 0)
        assert loop.shapes.gaps_to(loop.chain.frames(np.array(poses)), np.ravel(WALL)).min() > 0
        with pytest.raises(InputError, match="wall"):
            reacher.reach((0.25, 0.0, 0.05))
        reacher.remove_box("wall")
        assert reacher.boxes == ()
        assert reacher.reach((0.25, 0.0, 0.05)).reached


@pytest.mark.parametrize(
    ("name", "lower", "upper", "said"),
    [
        ("cup", (0.2, 0, 0), (0.1, 0.1, 0.1), "lower < upper"),
        ("cup", (0.2, 0, 0), (0.3, 0.1, np.nan), "finite"),
        ("cup", (200, 0, 0), (300, 100, 100), "metres"),
        ("cup", (0.2, 0), (0.3, 0.1, 0.1), "three numbers"),
        ("cup", (-0.05, -0.05, 0), (0.08, 0.05, 0.1), "overlaps the arm"),
        ("", (0.2, 0, 0), (0.3, 0.1, 0.1), "name"),
    ],
)
def test_a_bad_box_changes_nothing(name, lower, upper, said):
    with at_home() as (reacher, _):
        with pytest.raises(InputError, match=said):
            reacher.add_box(name, lower, upper)
        with pytest.raises(InputError, match="No box"):
            reacher.remove_box("cup")


def test_a_box_added_in_mid_motion_is_guarded_from_the_next_tick():
    with at_home() as (reacher, poses):
        loop = reacher.loop
        reacher.reach(LEFT)
        loop.tick(lambda _: (loop.stay, 0.0))
        reacher.add_box("wall", *WALL)
        poses.clear()
        ticks = [loop.tick(lambda _: (np.array([2, 1, 1, 1, 1]), 0.04)) for _ in range(40)]
    assert "wall" in ticks[-1].blocked
    assert loop.shapes.gaps_to(loop.chain.frames(np.array(poses)), np.ravel(WALL)).min() > 0


def test_where_there_is_no_way_through_it_says_so_soon():
    with at_home() as (reacher, _):
        assert reacher.reach(LEFT, tilt_deg=30).reached
        reacher.add_box("screen", (0.12, -0.01, 0.0), (0.6, 0.01, 0.7))
        reacher.add_box("roof", (-0.3, -0.5, 0.29), (0.6, 0.5, 0.31))
        outcome = reacher.reach(RIGHT)
    assert outcome.reason.startswith("blocked: no way through; the nearest box is")
    assert outcome.ticks * reacher.loop.spec.period < 6


def test_a_policy_that_is_stuck_gets_a_planned_way():
    with at_home() as (reacher, _):
        idle = Reacher(reacher.loop, lambda _: (np.ones(5, int), 0.0))
        outcome = idle.reach(LEFT)
    assert (outcome.reached, outcome.detours) == (True, 1)


def test_a_program_carries_on_after_a_fault_that_has_passed():
    rig = Rig("feetech")
    with Loop(rig.holding()) as loop:
        reacher = Reacher(loop, load_policy("so101"))
        reacher.resume()
        rig.inject("unplug:for=2")
        with pytest.raises(SafetyStop):
            reacher.reach(LEFT)
        with pytest.raises(SafetyStop):
            reacher.resume()
        rig.wait(3)
        reacher.resume()
        assert reacher.reach(LEFT).reached
    with pytest.raises(InputError, match="with"):
        reacher.resume()


def test_no_program_carries_on_after_a_person_said_stop():
    rig = Rig("feetech")
    with Loop(BusArm(rig.spec, rig)) as loop:
        loop.stop.set()
        with pytest.raises(SafetyStop):
            loop.wait(1)
        loop.stop.clear()
        with pytest.raises(SafetyStop) as stop:
            loop.resume()
    assert stop.value.fault.cause is Cause.INTERRUPTED
