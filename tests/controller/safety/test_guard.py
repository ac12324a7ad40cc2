import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from armlet.controller.description.arm_file import load_arm
from armlet.controller.description.spec import KeepOut
from armlet.controller.errors import InputError
from armlet.controller.geometry.collision import Shapes
from armlet.controller.safety.guard import Guard
from armlet.controller.safety.limits import JointLimits, check_command
from armlet.controller.safety.narrowing import narrowing_of


def check(spec, setpoint, move, size=0.04, angles=None):
    guard, angles = Guard(Shapes(spec)), setpoint if angles is None else angles
    sweep = np.sort([setpoint, angles], axis=0)[:, None]
    action, size, reason = guard.check(
        setpoint[None], angles[None], sweep, np.array([move]) + 1, np.array([size])
    )
    return (action[0] - 1).tolist(), size[0], guard.explain(reason[0])


def only(joint, way):
    return (np.eye(7, dtype=int)[joint] * way).tolist()


def above_table(spec, height):
    """A pose whose lowest shape is `height` above the table."""
    shapes = Shapes(spec)
    poses = np.array([0, 0, 0, 0.6, 0, 0.1, 0]) + np.outer(np.linspace(1, 1.7, 7000), only(1, 1))
    gaps = shapes.gaps(shapes.chain.frames(poses))[:, shapes.table_gaps].min(axis=1)
    return poses[np.abs(gaps - height).argmin()]


def test_a_safe_move_passes_unchanged(desk7):
    assert check(desk7, desk7.column("home"), [1, -1, 0, 1, 1, -1, 1], 0.03) == (
        [1, -1, 0, 1, 1, -1, 1],
        0.03,
        None,
    )


@pytest.mark.parametrize(("asked", "sent"), [(0.04, 0.04), (0.041, 0.04), (np.inf, 0.04)])
def test_the_step_is_capped(desk7, asked, sent):
    assert check(desk7, desk7.column("home"), only(0, 1), asked)[1] == sent


@pytest.mark.parametrize("size", [np.nan, -0.01, 0.0])
def test_a_useless_step_moves_nothing(desk7, size):
    assert check(desk7, desk7.column("home"), [1] * 7, size)[:2] == ([0] * 7, 0)


@pytest.mark.parametrize("way", [-1, 1])
@pytest.mark.parametrize(("inside", "moves"), [(0.0701, True), (0.0699, False), (-0.2, False)])
def test_joints_stop_a_margin_short_of_their_limits(desk7, way, inside, moves):
    pose = desk7.column("home")
    pose[0] = way * (2.3 - inside)
    assert check(desk7, pose, only(0, way))[0] == only(0, way * moves)
    assert check(desk7, pose, only(0, -way))[0] == only(0, -way)


@pytest.mark.parametrize("way", [-1, 1])
def test_a_joint_that_sags_to_its_limit_is_not_led_further(desk7, way):
    setpoint, angles = desk7.column("home"), desk7.column("home")
    setpoint[0], angles[0] = way * 2.2, way * 2.26
    move, _, reason = check(desk7, setpoint, only(0, way), angles=angles)
    assert (move, "limit" in reason) == ([0] * 7, True)


@pytest.mark.parametrize("way", [-1, 1])
@pytest.mark.parametrize(("lead", "moves"), [(0.209, True), (0.211, False)])
def test_the_setpoint_leads_by_no_more_than_its_cap(desk7, way, lead, moves):
    home = desk7.column("home")
    assert check(desk7, home, only(0, way), angles=home - lead * np.array(only(0, way)))[0] == only(
        0, way * moves
    )


def test_only_the_joint_that_would_hit_the_table_is_dropped(desk7):
    move, size, reason = check(desk7, above_table(desk7, 0.006), [1, 1, 0, -1, 0, 0, 0])
    assert (move, size) == ([1, 0, 0, -1, 0, 0, 0], 0.04)
    assert reason == "link wrist_roll would come too near the table"


def test_a_shorter_step_is_tried_before_none(desk7):
    move, size, _ = check(desk7, above_table(desk7, 0.012), only(1, 1))
    assert (move, size) == (only(1, 1), pytest.approx(0.007 / 0.38, rel=0.1))
    assert check(desk7, above_table(desk7, 0.006), only(1, 1))[0] == [0] * 7


def test_motion_still_in_flight_counts(desk7):
    setpoint = above_table(desk7, 0.03)
    assert check(desk7, setpoint, only(1, 1))[2] is None
    # The elbow has yet to lift, so the shoulder may get there first.
    move, _, reason = check(desk7, setpoint, [1, 1, 0, 0, 0, 0, 0], angles=setpoint + only(3, 0.12))
    assert (move, "table" in reason) == ([0] * 7, True)


def test_an_arm_on_the_table_may_only_leave_it(desk7):
    pose = above_table(desk7, -0.004)
    assert check(desk7, pose, only(1, 1))[0] == [0] * 7
    assert check(desk7, pose, only(1, -1))[0] == only(1, -1)


def test_a_keep_out_box_is_named(desk7):
    spec = replace(desk7, keep_out=(KeepOut((0.1, 0.03, 0), (0.4, 0.2, 0.5), "my mug"),))
    assert "my mug" in check(spec, desk7.column("home"), only(0, 1))[2]
    assert check(spec, desk7.column("home"), only(0, -1))[2] is None


def test_the_arm_is_kept_off_itself(desk7):
    pose = np.array([0, 0, 0, 2.36, 0, 1.0, 0.0])
    while (verdict := check(desk7, pose, only(5, 1)))[2] is None:
        pose[5] += 0.04
    assert "too near link" in verdict[2]


@given(st.integers(0, 2**32))
def test_no_move_closes_a_gap_below_the_clearance(desk7, seed):
    rng, shapes = np.random.default_rng(seed), Shapes(desk7)
    poses = rng.uniform(desk7.column("lower"), desk7.column("upper"), (100, 7))
    asked = rng.integers(0, 3, poses.shape)
    sent, size, _ = Guard(shapes).check(poses, poses, np.stack([poses] * 2), asked, np.full(100, 1))
    before, after = shapes.gaps(
        shapes.chain.frames(np.stack([poses, poses + (sent - 1) * size[:, None]]))
    )
    assert ((sent == asked) | (sent == 1)).all()
    # Joints interact by up to a millimetre or two, which the clearance is there to absorb.
    assert (after > np.minimum(before, 0.005) - 0.0025).all()


@pytest.mark.parametrize(
    ("action", "size"),
    [([1] * 6, 0.01), ([3] * 7, 0.01), ([0.5] * 7, 0.01), ([1] * 7, np.nan), ([1] * 7, -1)],
)
def test_malformed_commands_are_refused(action, size):
    with pytest.raises(InputError):
        check_command(action, size, 7)


def test_a_host_kept_setpoint_obeys_the_same_limits(desk7):
    home = desk7.column("home")
    stepped = JointLimits(desk7).stepped(home, home - only(0, 0.24), np.full(7, 2), 1.0)
    np.testing.assert_allclose(stepped - home, [0] + [0.04] * 6)


def test_joints_that_each_miss_a_box_do_not_hit_it_together(desk7):
    spec = replace(desk7, keep_out=(KeepOut((0.17, -0.03, 0.0), (0.27, 0.03, 0.12)),))
    shapes, rng = Shapes(spec), np.random.default_rng(0)
    poses = rng.uniform(spec.column("lower"), spec.column("upper"), (20_000, 7))
    box = shapes.gaps(shapes.chain.frames(poses))[:, shapes.keep_out_gaps].min(axis=1)
    poses = poses[(box > 0.005) & (box < 0.03)]
    half = rng.uniform(0, 0.07, poses.shape) * (rng.random(poses.shape) < 0.5)
    width, swept, _ = narrowing_of(shapes, poses, half, 0 * poses)
    corners = poses + half * rng.choice([-1, 1], (30, *poses.shape))
    truth = shapes.gaps(shapes.chain.frames(corners)).min(axis=0)
    near = (width - swept < 0.01) & (width > 0.005)
    assert (width - swept - truth)[near].max() < 0.001


@pytest.mark.parametrize("arm", ["desk7", "iiwa", "panda", "so101", "tilted"])
def test_no_joint_closes_a_gap_faster_than_its_rate(desk7, arm):
    rng = np.random.default_rng(0)
    if arm == "tilted":
        joints = [replace(joint, rpy=tuple(rng.uniform(-1, 1, 3))) for joint in desk7.joints]
        spec = replace(desk7, joints=tuple(joints))
    else:
        spec = load_arm(arm)
    shapes = Shapes(replace(spec, keep_out=(KeepOut((0.1, 0.1, 0.0), (0.2, 0.3, 0.2)),)))
    count = shapes.chain.count
    poses = rng.uniform(-np.pi, np.pi, (500, 1, count)) + 1e-4 * np.eye(count + 1, count, -1)
    gaps = shapes.gaps(shapes.chain.frames(poses))
    fastest = np.abs(gaps[:, 1:] - gaps[:, :1]).max(axis=0) / 1e-4
    assert (fastest <= shapes.closing_rates + 1e-8).all()
    assert fastest.sum() > 0.5 * shapes.closing_rates.sum()


def test_sparing_wide_gaps_changes_no_verdict(desk7):
    spec = replace(desk7, keep_out=(KeepOut((0.17, -0.03, 0.0), (0.27, 0.03, 0.12)),))
    quick, thorough, rng = Guard(Shapes(spec)), Guard(Shapes(spec)), np.random.default_rng(0)
    thorough.shapes.closing_rates += 1e6
    blocked = 0
    for pose in rng.uniform(spec.column("lower"), spec.column("upper"), (600, 1, 7)):
        sweep = pose + rng.uniform(0, 0.1, (2, 1, 7)) * [[[-1]], [[1]]]
        asked = pose, pose, sweep, rng.integers(0, 3, (1, 7)), np.array([0.04])
        verdict = quick.check(*asked)
        for ours, expected in zip(verdict, thorough.check(*asked), strict=True):
            np.testing.assert_allclose(ours, expected)
        blocked += verdict.reason[0] >= 0
    assert 50 < blocked < 550


@pytest.mark.parametrize("broken", range(5))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_number_that_is_not_finite_stops_that_arm_alone(desk7, broken, value):
    guard = Guard(Shapes(desk7))
    parts = np.tile(desk7.column("home"), (5, 2, 1))
    parts[4] = 2
    parts[broken, 0, 3] = value
    verdict = guard.check(parts[0], parts[1], parts[2:4], parts[4], np.full(2, 0.02))
    assert verdict.action.tolist() == [[1] * 7, [2] * 7]
    assert "not a finite number" in guard.explain(verdict.reason[0])


def test_an_action_beyond_right_moves_nothing(desk7):
    assert check(desk7, desk7.column("home"), only(0, 3))[0] == [0] * 7


def test_overlapping_links_may_scrape_only_as_they_part():
    spec = load_arm("so101")
    shapes = Shapes(spec)
    guard = Guard(shapes)
    deepest = shapes.gaps(shapes.chain.frames(spec.rest)).min()

    def fold(pose):
        for _ in range(30):
            verdict = guard.check(
                pose, pose, np.stack([pose] * 2), np.array([[1, 1, 2, 1, 1]]), size
            )
            pose = pose + (verdict.action - 1) * verdict.size
        return shapes.gaps(shapes.chain.frames(pose))[0, shapes.self_gaps].min()

    size = np.array([0.01])
    lifted = (spec.rest - [0, 0, 0.15, 0.5, 0])[None]
    guard = guard.found_at(spec.rest)
    assert deepest - 0.0035 < fold(lifted) < -0.01
    for _ in range(2):
        guard = guard.parted_to(spec.column("home"))
    assert fold(spec.column("home")[None] - [0, 1.2, -1.0, 0.5, 0]) > 0.002


def test_an_arm_that_lies_down_may_touch_the_table_but_no_box(desk7):
    pose = above_table(desk7, 0.001)[None]
    asked = pose, pose, np.stack([pose] * 2), np.array([only(1, 1)]) + 1, np.array([0.005])
    assert Guard(Shapes(desk7), touching=True).check(*asked).action[0, 1] == 2
    mat = replace(desk7, keep_out=(KeepOut((0.1, -0.5, -0.1), (0.5, 0.5, 0.0)),))
    assert Guard(Shapes(mat), touching=True).check(*asked).action[0, 1] == 1
