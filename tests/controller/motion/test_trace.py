from itertools import pairwise

import numpy as np
import pytest
from reachers import at_home

from armlet import Follower, InputError, reaching
from armlet.controller.targets.target import Target

SQUARE = np.array([[0.19, -0.04], [0.27, -0.04], [0.27, 0.04], [0.19, 0.04], [0.19, -0.04]])
SQUARE = np.column_stack([SQUARE, np.full(5, 0.012)])


def off_path(tips, corners):
    along = np.concatenate([np.linspace(*pair, 400) for pair in pairwise(corners)])
    return np.linalg.norm(tips[:, None] - along, axis=-1).min(axis=1)


def test_a_low_square_is_drawn_at_its_speed_without_stopping():
    with at_home(port="mock") as (reacher, poses):
        assert reacher.reach(SQUARE[0], tilt_deg=0).reached
        poses.clear()
        outcomes = reacher.trace(SQUARE[1:], speed=0.04)
    chain = reacher.loop.chain
    frames = chain.frames(np.array(poses))
    tips = chain.tip_of(frames)
    ticks = sum(outcome.ticks for outcome in outcomes)
    assert [(each.do, each.reached) for each in outcomes] == [("line", True)] * 4
    assert off_path(tips[10:], SQUARE).max() < 0.003
    assert 8 < ticks * reacher.loop.spec.period < 10
    assert np.linalg.norm(tips[14 : ticks - 10] - tips[10 : ticks - 14], axis=1).min() > 0.001
    assert chain.tool_of(frames)[:, 2, 2].max() < -np.cos(np.radians(4))


def test_a_line_along_the_floor_of_the_workspace_is_not_stopped():
    floor = SQUARE - [0, 0, 0.002]
    with at_home(port="mock") as (reacher, _):
        reacher.reach(floor[0], tilt_deg=0)
        assert all(outcome.reached for outcome in reacher.trace(floor[1:], tilt_deg=0))


def test_a_low_stream_is_tracked():
    with at_home(port="mock") as (reacher, poses):
        reacher.reach(SQUARE[0])
        poses.clear()
        follower = Follower(reacher)
        for point in np.linspace(SQUARE[0], SQUARE[2], 57):
            follower.retarget(point)
            follower.step()
    tips = reacher.loop.chain.tip(np.array(poses))
    assert off_path(tips, SQUARE[[0, 2]]).max() < 0.005
    assert np.linalg.norm(tips[-1] - SQUARE[2]) < 0.01


def test_the_tool_turns_along_a_line():
    with at_home("desk7") as (reacher, _):
        reacher.reach((0.22, -0.05, 0.08), tilt_deg=0, turn_deg=0)
        (outcome,) = reacher.trace([(0.22, 0.05, 0.08)], tilt_deg=25, turn_deg=45)
        pose = reacher.pose
    assert outcome.reached
    assert (pose.tilt_deg, pose.turn_deg) == pytest.approx((25, 45), abs=3)


@pytest.mark.parametrize(
    ("points", "options", "said"),
    [
        ([], {}, "at least one"),
        (SQUARE[1], {}, "list of"),
        (None, {}, "list of"),
        ([SQUARE[1], (0.9, 0, 0.1)], {}, "Point 2"),
        ([(0.2, 0.15, 0.012)], {}, "Point 1 .* straight line: .* too near cup"),
        ([SQUARE[1], (0.4, -0.04, 0.012)], {"tilt_deg": 0}, "Point 2 .* nearest"),
    ],
)
def test_the_whole_path_is_checked_before_the_arm_moves(points, options, said):
    with at_home() as (reacher, _):
        reacher.reach(SQUARE[0], tilt_deg=0)
        reacher.add_box("cup", (0.15, 0.04, 0.0), (0.25, 0.07, 0.05))
        start = reacher.loop.arm.read().setpoint
        with pytest.raises(InputError, match=said):
            reacher.trace(points, **options)
        np.testing.assert_array_equal(reacher.loop.arm.read().setpoint, start)


@pytest.mark.parametrize(
    ("start", "end", "options"),
    [
        ((0.29, 0.02, 0.08), (0.29, -0.01, 0.08), {}),
        ((0.25, 0.02, 0.08), (0.25, 0.02, 0.04), {"tilt_deg": 45}),
        ((0.25, -0.1, 0.05), (0.25, 0.1, 0.05), {"tilt_deg": 45}),
    ],
)
def test_five_joints_keep_their_turn_on_a_tilted_line(start, end, options):
    with at_home() as (reacher, _):
        reacher.reach(start, tilt_deg=45, turn_deg=60)
        (outcome,) = reacher.trace([end], **options)
        pose = reacher.pose
    assert outcome.reached
    assert (pose.tilt_deg, pose.turn_deg) == pytest.approx((45, 60), abs=3)


def test_a_large_arm_keeps_its_fine_tolerance_at_the_default_speed():
    corners = [(0.65, -0.1, 0.2), (0.65, 0.0, 0.2), (0.55, 0.0, 0.2), (0.55, -0.1, 0.2)]
    with at_home("iiwa") as (reacher, _):
        reacher.reach(corners[-1], tilt_deg=0)
        assert all(outcome.reached for outcome in reacher.trace(corners))


def test_a_folded_arm_is_told_to_reach_first():
    with reaching("so101", "mock") as reacher, pytest.raises(InputError, match="folded"):
        reacher.trace([(0.22, 0.0, 0.1)])


def test_an_arm_that_the_guard_stops_stays_on_its_line():

    ends = np.array([[0.22, -0.1, 0.03], [0.22, 0.12, 0.03]])
    lines = [Target(tuple(ends[1]), "line"), Target((0.25, 0.12, 0.03), "line")]
    with at_home() as (reacher, poses):
        reacher.reach(ends[0], tilt_deg=0)
        path = reacher.plan(lines)
        reacher.add_box("cup", (0.2, 0.02, 0.0), (0.3, 0.05, 0.06))
        poses.clear()
        first, second = reacher.follow(path, lines)
    tips = reacher.loop.chain.tip(np.array(poses))
    assert (first.reached, second.reached) == (False, False)
    assert "too near cup" in first.reason
    assert off_path(tips, ends).max() < 0.005
    assert -0.06 < tips[-1, 1] < 0.02
