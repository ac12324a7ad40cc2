import numpy as np
import pytest

from armlet import load_arm
from armlet.controller.arm import STAY
from armlet.controller.geometry.collision import Shapes
from armlet.controller.planning.aiming import Aimer
from armlet.controller.safety.guard import FREE, Guard
from armlet.controller.safety.straight import SKIM_SPEED, check_straight
from armlet.controller.targets.target import Target

SPEC = load_arm("so101")
GUARD = Guard(Shapes(SPEC))
CHAIN = GUARD.shapes.chain
PAN, DOWN = np.array([2, 1, 1, 1, 1]), np.array([1, 2, 1, 1, 1])
IN_FLIGHT = 0.03  # [rad]


def pose_at(height):
    aimer = Aimer.of(SPEC)
    low = aimer.poses(Target((0.22, 0.0, 0.02), tilt_deg=0), SPEC.column("home"))[:1]
    return aimer.settle(aimer.wish([Target((0.22, 0.0, height), tilt_deg=0)]), low)[0]


def check(pose, action, size, in_flight=IN_FLIGHT, angles=None):
    envelope = np.array([pose - in_flight, pose + in_flight])
    angles = pose if angles is None else angles
    return check_straight(GUARD, pose, angles, pose, envelope, action, size)


def test_a_move_is_shortened_or_stopped_and_never_bent():
    rng = np.random.default_rng(0)
    outcomes = set()
    for pose in pose_at(0.012) + rng.normal(0, 0.02, (300, 5)):
        action = rng.integers(0, 3, 5)
        verdict = check(pose, action, 0.04, rng.uniform(0, 0.1))
        stopped = (verdict.action == STAY).all()
        assert stopped or np.array_equal(verdict.action[0], action)
        outcomes.add("stopped" if stopped else "whole" if verdict.size[0] == 0.04 else "shortened")
    assert outcomes == {"stopped", "shortened", "whole"}


def test_a_slow_tool_skims_where_the_plain_guard_would_wait():
    pose = pose_at(0.012)
    action = np.array([1, 2, 0, 1, 1])
    envelope = np.array([pose - IN_FLIGHT, pose + IN_FLIGHT])
    plain = GUARD.check(pose[None], pose[None], envelope[:, None], action[None], np.array([0.005]))
    verdict = check(pose, action, 0.005)
    assert plain.reason[0] != FREE
    assert (verdict.reason[0], verdict.size[0]) == (FREE, 0.005)


def test_a_fast_one_is_slowed():
    pose = pose_at(0.012)
    verdict = check(pose, DOWN, 0.04)
    moved = CHAIN.tip(pose + (DOWN - STAY) * verdict.size[0]) - CHAIN.tip(pose)
    assert 0 < np.linalg.norm(moved) <= SKIM_SPEED * CHAIN.reach * SPEC.period * 1.01


def test_skimming_ends_at_the_clearance():
    pose = pose_at(0.012)
    for _ in range(30):
        verdict = check(pose, DOWN, 0.01)
        pose = pose + (verdict.action[0] - STAY) * verdict.size[0]
    gap = GUARD.shapes.gaps(CHAIN.frames(pose))[GUARD.shapes.table_gaps].min()
    assert gap == pytest.approx(GUARD.clearance, abs=2e-4)


@pytest.mark.parametrize("doubt", [{"angles": pose_at(0.005)}, {"in_flight": 0.15}])
def test_it_stops_for_an_arm_seen_too_low_or_with_too_much_in_flight(doubt):
    assert (check(pose_at(0.012), DOWN, 0.005, **doubt).action == STAY).all()
