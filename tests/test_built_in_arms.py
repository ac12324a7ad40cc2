import json
from pathlib import Path

import numpy as np
import pytest
from pybullet_oracle import pybullet_tips

from armlet.app.modelling.arm_layout import random_poses
from armlet.controller.arm_file import built_in_arms, load_arm
from armlet.controller.collision import Shapes
from armlet.controller.kinematics import Chain
from armlet.controller.workspace import check_targets, draw_targets, reachable


@pytest.mark.parametrize("name", built_in_arms())
def test_home_is_clear_and_the_workspace_is_reachable(name):
    spec = load_arm(name)
    shapes = Shapes(spec)
    assert shapes.clearance(shapes.chain.frames(spec.column("home"))) > spec.control.clearance
    assert reachable(spec, draw_targets(shapes, 200, np.random.default_rng(0))).all()


def test_so101_has_the_published_tip_at_zero_and_reaches_1_cm_above_the_table():
    spec = load_arm("so101")
    np.testing.assert_allclose(Chain(spec).tip(np.zeros(5)), [0.39136, 0, 0.22647], atol=2e-5)
    check_targets(spec, np.array([[0.25, 0.0, 0.01]]))


def test_so101_unfolds_from_rest_without_any_closed_gap_narrowing():
    spec = load_arm("so101")
    shapes = Shapes(spec)
    gaps = shapes.gaps(shapes.chain.frames(np.linspace(spec.rest, spec.column("home"), 100)))
    assert (np.diff(gaps, axis=0)[gaps[1:] < spec.control.clearance] > 0).all()


def test_so101_agrees_with_its_urdf(shared_data):
    spec = load_arm("so101")
    poses = random_poses(spec, 50)
    urdf = shared_data / "urdf" / "so101_new_calib.urdf"
    tips = pybullet_tips(urdf, "gripper_frame_link", spec.names, poses)
    assert np.linalg.norm(Chain(spec).tip(poses) - tips, axis=1).max() < 1e-4


def test_panda_agrees_with_its_urdf():
    spec = load_arm("panda")
    poses = random_poses(spec, 50)
    urdf = Path(pytest.importorskip("pybullet_data").getDataPath(), "franka_panda/panda.urdf")
    tips = pybullet_tips(urdf, "panda_grasptarget", spec.names, poses)
    assert np.linalg.norm(Chain(spec).tip(poses) - tips, axis=1).max() < 1e-4


@pytest.mark.parametrize("name", built_in_arms())
def test_the_pretrained_policy_drives_its_mock_without_a_fault(cli, name):
    status, output, error = cli("eval", name, "--port", "mock", "--episodes", 30, "--json")
    assert (status, json.loads(output)["success"]) == (0, 1), error
