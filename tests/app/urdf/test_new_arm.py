import math
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from places import DATA
from pybullet_oracle import pybullet_tips

from armlet.app.urdf.arm_layout import random_poses
from armlet.app.urdf.chain import choose_tip, joint_range, roll_pitch_yaw
from armlet.app.urdf.reader import read_urdf
from armlet.app.urdf.surfaces import link_surface
from armlet.controller.description.arm_file import load_arm
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.kinematics import Chain, pose_matrix, tool_rotation
from armlet.controller.geometry.workspace import check_targets, draw_targets

URDF = (DATA / "awkward_arm.urdf").read_text()


def changed(*pairs):
    text = URDF
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    Path("arm.urdf").write_text(text)
    return Path("arm.urdf")


@pytest.fixture
def imported(cli):
    def run(urdf, *options):
        status, out, err = cli("new", "arm.toml", "--urdf", urdf, *options)
        assert (status, err) == (0, "")
        return load_arm("arm.toml"), out

    return run


def assert_usable(spec, urdf, tip):
    shapes, poses = Shapes(spec), random_poses(spec, 30)
    errors = shapes.chain.tip(poses) - pybullet_tips(urdf, tip, spec.names, poses)
    assert np.linalg.norm(errors, axis=1).max() < 1e-4
    assert shapes.clearance(shapes.chain.frames(spec.column("home"))) > spec.control.clearance
    check_targets(spec, draw_targets(shapes, 20, np.random.default_rng(0)))


def test_an_awkward_urdf_imports_and_says_what_was_assumed(imported):
    spec, out = imported(DATA / "awkward_arm.urdf", "--driver", "dynamixel")
    assert spec.names == ("turn", "shoulder", "elbow", "wrist")
    assert (spec.driver.kind, spec.table.height) == ("dynamixel", 0.75)
    assert_usable(spec, DATA / "awkward_arm.urdf", "tcp")
    np.testing.assert_allclose(tool_rotation(spec)[:, 2], [1, 0, 0], atol=1e-6)
    for said in ("frame tcp", "turn: a full turn", "wrist: no limits", "forearm: mesh missing"):
        assert said in out
        assert said in Path("arm.toml").read_text()


def test_what_hangs_off_the_chain_is_inside_the_shapes(imported):
    spec, _ = imported(DATA / "awkward_arm.urdf")
    finger_corner = np.array([0.06, 0.035, 0.005])
    ends = [(c.radius, np.linspace(c.start, c.end, 200)) for c in spec.joints[-1].shapes]
    assert any(np.linalg.norm(line - finger_corner, axis=1).min() < r for r, line in ends)


def test_a_bare_skeleton_gets_shapes_and_masses(imported):
    lines = [
        line for line in URDF.splitlines() if "<collision>" not in line and "<mass" not in line
    ]
    Path("arm.urdf").write_text("\n".join(lines))
    spec, _ = imported("arm.urdf")
    assert all(joint.shapes and 0.002 < joint.mass < 0.5 for joint in spec.joints)
    assert spec.table.height == 0.75
    assert_usable(spec, Path("arm.urdf"), "tcp")


def test_a_fat_shoulder_is_slimmed_and_never_lowers_the_table(imported):
    spec, out = imported(changed(('radius="0.018"', 'radius="0.11"')))
    assert spec.table.height == 0.75
    assert "shoulder: its shapes are slimmer" in out


def test_an_arm_that_hangs_from_its_base_gets_a_table_out_of_reach(imported):
    upside_down = ('xyz="0 0 0.75"', 'xyz="0 0 -0.3" rpy="3.14159 0 0"')
    spec, out = imported(changed(upside_down))
    assert spec.table.height < Chain(spec).tip(random_poses(spec, 500))[:, 2].min()
    assert "hangs under its base" in out


@pytest.mark.parametrize(
    ("file", "tip", "joints"),
    [
        ("so101_new_calib", "gripper_frame_link", 5),
        ("so100", "gripper", 5),
        ("reachy_2021", "right_tip", 7),
    ],
)
def test_published_urdfs(imported, shared_data, file, tip, joints):
    urdf = shared_data / "urdf" / f"{file}.urdf"
    spec, _ = imported(urdf, "--tip", tip)
    assert len(spec.joints) == joints
    assert_usable(spec, urdf, tip)


def test_so100_without_a_tool_frame_gets_its_tip_at_the_jaws(imported, shared_data):
    spec, out = imported(shared_data / "urdf" / "so100.urdf")
    assert spec.names[-1] == "wrist_roll"
    assert math.dist(spec.tool.xyz, (0, -0.105, 0)) < 0.01
    assert "estimate" in out


def test_the_so101s_urdf_gives_the_built_in_tool_frame(imported, shared_data):
    spec, _ = imported(shared_data / "urdf" / "so101_new_calib.urdf")
    np.testing.assert_allclose(tool_rotation(spec), tool_rotation(load_arm("so101")), atol=1e-4)


def test_two_arms_need_a_tip(cli, shared_data):
    status, _, err = cli("new", "arm.toml", "--urdf", shared_data / "urdf" / "reachy_2021.urdf")
    assert status == 2
    assert "--tip: left_tip, right_tip" in err


@pytest.mark.parametrize(("model", "tip"), [("franka_panda/panda.urdf", "panda_grasptarget")])
def test_a_urdf_with_meshes(imported, model, tip):
    urdf = Path(pytest.importorskip("pybullet_data").getDataPath(), model)
    spec, out = imported(urdf)
    assert "mesh missing" not in out
    np.testing.assert_allclose(tool_rotation(spec), tool_rotation(load_arm("panda")), atol=1e-4)
    assert_usable(spec, urdf, tip)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('<link name="tcp"/>', "<xacro:tool/>", "xacro template"),
        ('xyz="0.13 0 0"', 'xyz="${length} 0 0"', "xacro template"),
        (
            '"elbow" type="revolute"',
            '"elbow" type="prismatic"',
            "elbow, on the way to tcp, is pris",
        ),
        ('"elbow" type="revolute">', '"elbow" type="revolute"><mimic joint="turn"/>', "a mimic of"),
        ('"elbow" type="revolute"', '"elbow" type="hinge"', "joint elbow: its type 'hinge'"),
        ('xyz="0.13 0 0"', 'xyz="0,13 0 0"', 'joint elbow: xyz="0,13 0 0" is not 3 numbers'),
        ('xyz="0.13 0 0"', 'xyz="nan 0 0"', "is not 3 numbers"),
        ('xyz="0.13 0 0"', 'xyz="130 0 0"', "millimetres"),
        ('xyz="0.13 0 0"', 'xyz="0.13 0 0" rpy="90 0 0"', "looks like degrees"),
        ('<axis xyz="0 -1 0"/>', '<axis xyz="0 0 0"/>', "zero axis"),
        ('lower="-2.4" upper="0.2"', 'lower="0.2" upper="-2.4"', "Swap them"),
        ('<parent link="upper"/>', '<parent link="uper"/>', "its parent 'uper' is not a link"),
        ('<parent link="upper"/>', '<parent link="hand"/>', "closes a loop"),
        ('<child link="tcp"/>', '<child link="hand"/>', "already hangs from"),
        ('<link name="tcp"/>', '<link name="hand"/>', "two links are named hand"),
        ("</robot>", "", "is not XML"),
        ("robot", "sdf", "not <robot>"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(cli, old, new, said):
    status, out, err = cli("new", "arm.toml", "--urdf", changed((old, new)))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert said in err
    assert not Path("arm.toml").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_encodings_read_the_same(encoding):
    Path("arm.urdf").write_bytes(URDF.replace("\n", "\r\n").encode(encoding))
    assert choose_tip(read_urdf(Path("arm.urdf")), None) == "tcp"


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ('lower="-90" upper="45"', (-math.pi / 2, math.pi / 4)),
        ('lower="-1e16" upper="inf"', (-3.1, 3.1)),
        ('lower="-6.28" upper="6.28"', (-3.1, 3.1)),
        ('lower="0" upper="6.28"', (0.0, 6.2)),
        ("", (-1.57, 1.57)),
    ],
)
def test_placeholder_limits_become_one_turn_or_less(limits, expected):
    robot = read_urdf(changed(('lower="-2.4" upper="0.2"', limits)))
    *found, assumed = joint_range(robot.links["forearm"].joint)
    assert found == pytest.approx(expected)
    assert assumed


@pytest.mark.parametrize("pitch", [0.3, math.pi / 2, -math.pi / 2, 1.5708, 1.570796326, 2.5])
def test_roll_pitch_yaw_inverts_a_rotation(pitch):
    pose = pose_matrix((0, 0, 0), (0.4, pitch, -1.1))
    np.testing.assert_allclose(pose_matrix((0, 0, 0), roll_pitch_yaw(pose)), pose, atol=1e-8)


@pytest.mark.parametrize(
    ("mesh", "extent"),
    [
        ("v 0 0 0\nv 120 0 0\nv 0 20 0\nf 1 2 3\n", [0.12, 0.02, 0]),
        ("version 1 of a pointer", None),
    ],
)
def test_a_package_mesh_is_found_and_scaled_unless_it_is_broken(mesh, extent):
    for folder in ("meshes", "urdf"):
        Path(folder).mkdir()
    Path("meshes/forearm.obj").write_text(mesh)
    points = link_surface(read_urdf(changed()).links["forearm"], Path("urdf"), max_size=1.0)
    assert extent == (None if points is None else pytest.approx(np.ptp(points, axis=0).tolist()))


def test_a_copy_keeps_all_but_the_calibration(cli):
    assert cli("new", "mine.toml", "--like", DATA / "format_1.toml", "--driver", "feetech")[0] == 0
    original = load_arm(DATA / "format_1.toml")
    assert load_arm("mine.toml") == replace(
        original,
        name="mine",
        joints=tuple(replace(joint, calibration=None) for joint in original.joints),
        driver=replace(original.driver, kind="feetech"),
    )
    assert Path("mine.toml").read_text().startswith("# Every key of format 1.")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--like", "so101"], "already exists"),
        (["--urdf", DATA / "awkward_arm.urdf"], "already exists"),
        ([], "either --like"),
        (["--like", "so101", "--tip", "tcp"], "either --like"),
    ],
)
def test_nothing_is_overwritten(cli, options, said):
    Path("mine.toml").write_text("precious")
    status, _, err = cli("new", "mine.toml", *options)
    assert status == 2
    assert said in err
    assert Path("mine.toml").read_text() == "precious"


def test_a_built_in_policy_fits_a_copy_of_its_arm(cli):
    assert cli("new", "mine.toml", "--like", "desk7", "--driver", "dynamixel")[0] == 0
    assert (
        cli("eval", "desk7", "--arm", "mine.toml", "--port", "batched", "--episodes", 1, "--json")[
            0
        ]
        == 0
    )


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_snake_of_any_length_imports(imported, count):
    axes = ["0 0 1", "0 1 0"]
    parts = ['<link name="l0"/>']
    for i in range(count + 1):
        kind, offset = "revolute" if i < count else "fixed", "0.03 0 0.05"
        parts.append(
            f'<link name="l{i + 1}"/><joint name="j{i}" type="{kind}"><parent link="l{i}"/>'
            f'<child link="l{i + 1}"/><origin xyz="{offset}"/><axis xyz="{axes[i % 2]}"/>'
            '<limit lower="-1" upper="1" effort="1" velocity="1"/></joint>'
        )
    Path("snake.urdf").write_text(f'<robot name="snake">{"".join(parts)}</robot>')
    spec, _ = imported("snake.urdf")
    assert len(spec.joints) == count
    assert_usable(spec, Path("snake.urdf"), f"l{count + 1}")
