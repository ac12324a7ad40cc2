"""Out of bed, and round what is in the way."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace
from reachers import at_home

from armlet import Loop, Reacher, load_arm, load_policy
from armlet.controller.description.spec import KeepOut
from armlet.controller.geometry.collision import Shapes
from armlet.controller.motion.joint_move import step_along
from armlet.controller.motion.travel import Travel
from armlet.controller.planning.route import find_route, line
from armlet.controller.safety.guard import Guard
from armlet.sim.plant import Plant
from armlet.sim.sim_arm import SimArm

SO101 = load_arm("so101")
IN_FRONT = KeepOut((0.198, -0.04, 0.0), (0.24, 0.04, 0.11))
BESIDE = KeepOut((0.10, 0.047, 0.0), (0.20, 0.10, 0.10))
OVERHEAD = KeepOut((0.15, -0.03, 0.13), (0.22, 0.03, 0.15))


def first_reach(spec, pose, target):
    plant = Plant(spec, "batched")
    plant.place(pose)
    touched = []
    listeners = [lambda _: touched.append(plant.contacts(np.ones(3)).keep_out[0])]
    with Loop(SimArm(spec, plant), listeners=listeners) as loop:
        outcome = Reacher(loop, load_policy("so101")).reach(target)
    assert not any(touched)
    return outcome


@pytest.mark.parametrize("seed", range(12))
def test_owners_rest_poses_unfold_without_crawling(seed):
    rng = np.random.default_rng(seed)
    pose = np.radians(rng.uniform([-0.3, -105, 96, 53, -0.3], [0.3, -103, 103, 80, 0.3]))
    outcome = first_reach(SO101, pose, (0.25, -0.1, 0.1))
    assert outcome.reached
    assert outcome.ticks * SO101.period < 4


@pytest.mark.parametrize("box", [IN_FRONT, BESIDE, OVERHEAD], ids=["front", "beside", "overhead"])
def test_an_arm_that_starts_by_a_box_finds_a_way_out(box):
    assert first_reach(replace(SO101, keep_out=(box,)), SO101.rest, (0.25, -0.2, 0.25)).reached


def test_a_box_at_the_home_pose_does_not_keep_the_arm_in_bed():
    spec = replace(SO101, keep_out=(KeepOut((0.25, -0.05, 0.1), (0.35, 0.05, 0.2)),))
    assert first_reach(spec, SO101.rest, (0.1, -0.25, 0.2)).reached


def test_a_route_to_where_the_arm_is_moves_nothing():
    with at_home() as (reacher, _):
        loop = reacher.loop
        travel = Travel(loop, loop.reading.setpoint, 0.04)
        assert (travel.step().sent == 1).all()
        assert travel.over


def test_an_arm_that_is_shut_in_says_what_holds_it():
    lid = KeepOut((0.0, -0.4, 0.185), (0.4, 0.4, 0.2), "the lid")
    spec = replace(SO101, keep_out=(lid,))
    outcome = first_reach(spec, SO101.rest, (0.25, 0.0, 0.3))
    assert not outcome.reached
    assert "blocked" in outcome.reason


def test_a_route_goes_round_a_wall():
    spec = replace(SO101, keep_out=(KeepOut((0.15, -0.01, 0.0), (0.5, 0.01, 0.25)),))
    shapes = Shapes(spec)
    start = np.array([-0.8, 0.3, 0.0, 0.5, 0.0])
    goal = start * [-1, 1, 1, 1, 1]
    corners = find_route(Guard(shapes), start, goal)
    np.testing.assert_array_equal(corners[[0, -1]], [start, goal])
    poses = np.concatenate([line(*ends, 0.002) for ends in pairwise(corners)])
    assert shapes.clearance(shapes.chain.frames(poses)).min() > spec.control.clearance


def test_a_joint_with_little_to_go_does_not_slow_the_others():
    action, size = step_along(np.array([0.002, -1, 1, 0.01, 0]), 0.04, 0.0015)
    assert (action.tolist(), size) == ([1, 0, 2, 1, 1], 0.04)
