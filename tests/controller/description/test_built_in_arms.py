import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from pybullet_oracle import pybullet_tips

from armlet.app.urdf.arm_layout import random_poses
from armlet.app.urdf.capsule_fit import distance_to_segment
from armlet.controller.description.arm_file import built_in_arms, load_arm
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.kinematics import Chain
from armlet.controller.geometry.workspace import check_targets, draw_targets, reachable

# The bodies of MuJoCo Menagerie's SO-101 that the base, then each link, is made of.
SO101_BODIES = [
    ["base"],
    ["shoulder"],
    ["upper_arm"],
    ["lower_arm"],
    ["wrist"],
    ["gripper", "moving_jaw_so101_v1"],
]
JAW_SHUT_TO_2_CM = np.radians(np.linspace(-11.7, 3, 5))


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


def test_so101_clears_the_table_pointing_down_at_its_lowest_target():
    spec = load_arm("so101")
    shapes = Shapes(spec)
    frames = shapes.chain.frames(np.array([0, 0, 0, np.pi / 2, 0]))
    descent = shapes.chain.tip_of(frames)[2] - spec.workspace.lower[2]
    assert shapes.gaps(frames)[shapes.table_gaps].min() - descent > spec.control.clearance


def test_so101_rests_with_its_gripper_on_the_table():
    spec = load_arm("so101")
    shapes = Shapes(spec)
    gaps = shapes.gaps(shapes.chain.frames(spec.rest))
    assert gaps[shapes.table_gaps].min() == pytest.approx(0, abs=spec.control.clearance)


def test_so101_agrees_with_its_urdf(shared_data):
    spec = load_arm("so101")
    poses = random_poses(spec, 50)
    urdf = shared_data / "urdf" / "so101_new_calib.urdf"
    tips = pybullet_tips(urdf, "gripper_frame_link", spec.names, poses)
    assert np.linalg.norm(Chain(spec).tip(poses) - tips, axis=1).max() < 1e-4


def corners(model, data, geom):
    """A MuJoCo mesh's vertices, or the corners of another geom's bounding box, in the world."""
    mesh = model.geom_dataid[geom]
    if mesh >= 0:
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    else:
        centre, half = model.geom_aabb[geom].reshape(2, 3)
        points = centre + half * list(itertools.product((-1, 1), repeat=3))
    return points @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]


@pytest.mark.parametrize("part", range(6))
def test_so101_shapes_cover_its_meshes_and_collision_geoms(shared_data, part):
    mujoco = pytest.importorskip("mujoco")
    model = mujoco.MjModel.from_xml_path(str(shared_data / "so101_mujoco" / "so101.xml"))
    data = mujoco.MjData(model)
    bodies = [model.body(name).id for name in SO101_BODIES[part]]
    geoms = np.flatnonzero(np.isin(model.geom_bodyid, bodies))
    spec = load_arm("so101")
    frame = Chain(spec).frames(np.zeros(5))[:, 4 * part : 4 * part + 4]
    for jaw in JAW_SHUT_TO_2_CM:
        data.joint("gripper").qpos = jaw
        mujoco.mj_kinematics(model, data)
        in_world = np.vstack([corners(model, data, geom) for geom in geoms])
        points = (in_world - frame[:, 3]) @ frame[:, :3]
        outside = [
            distance_to_segment(points, np.array(shape.start), np.array(shape.end)) - shape.radius
            for shape in (spec.base, *spec.joints)[part].shapes
        ]
        assert np.min(outside, axis=0).max() <= 0


def test_so101_has_every_pair_of_links_checked_but_neighbours():
    pairs = itertools.combinations(range(-1, 5), 2)
    assert Shapes(load_arm("so101")).link_pairs == [(a, b) for a, b in pairs if b - a > 1]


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
