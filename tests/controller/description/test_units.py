from pathlib import Path

import msgspec
import pytest
import tomlkit

import armlet
from armlet.controller.description.arm_file import arm_text, load_arm, parse_arm
from armlet.controller.description.spec import ArmSpec
from armlet.controller.errors import InputError
from armlet.controller.geometry.kinematics import Chain
from armlet.controller.motion.reacher import check_tolerance


def edited(arm, changes):
    """The text of a built-in arm, with values changed by paths such as `joints.1.mass`."""
    document = tomlkit.parse(arm_text(arm))
    for path, value in changes.items():
        *route, key = path.split(".")
        table = document
        for step in route:
            table = table[int(step)] if step.isdigit() else table[step]
        table[key] = value
    return tomlkit.dumps(document)


def box(lower, upper):
    return {"keep_out": [{"name": "mug", "lower": lower, "upper": upper}]}


def pulses(**keys):
    return {"joints.0.calibration": {"zero": 0, "sign": 1, **keys}}


@pytest.mark.parametrize("arm", ["desk7", "so101"])
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"table.height": -2}, r"table.height = -2 .* -2 cm is -0.02"),
        ({"table.height": -1}, r"table.height = -1 "),
        ({"table.height": 0.46}, r"table.height = 0.46 is above"),
        ({"control.tolerance": 0.5}, r"control.tolerance = 0.5 .* 0.5 cm is 0.005"),
        ({"control.clearance": 0.3}, r"control.clearance = 0.3 .* metres"),
        ({"control.step_gain": 0.002}, r"control.step_gain = 0.002 .* per metre"),
        ({"control.max_step": 0.1, "control.rate": 200}, r"max_step = 0.1 .* is 20 rad/s"),
        ({"tool.payload": 100}, r"tool.payload = 100 .* \(100 g is 0.1\)"),
        ({"tool.payload": 2}, r"tool.payload = 2 "),
        ({"tool.xyz": [0, 0, 2.5]}, r"tool.xyz holds 2.5"),
        ({"joints.0.mass": 80}, r"mass = 80 .* \(80 g is 0.08\)"),
        ({"joints.4.mass": 9}, r"mass = 9; masses are in kilograms"),
        ({"joints.1.rest": -3}, r"rest = -3 is far outside"),
        ({"joints.1.rest": 3}, r"rest = 3 is far outside"),
        ({"joints.1.centre_of_mass": [0, 0, 2]}, r"centre_of_mass holds 2"),
        ({"joints.1.shapes.0.radius": 2.2}, r"shape 1, radius holds 2.2"),
        ({"servo.torque": 30}, r"servo.torque = 30 .* \(30 kg·cm is 2.9\)"),
        ({"servo.torque": 16.5}, r"servo.torque = 16.5 "),
        ({"servo.torque": 0.03}, r"servo.torque = 0.03 "),
        ({"servo.sag": 1.5}, r"servo.sag = 1.5 .* \(1.5 degrees is 0.026\)"),
        ({"servo.backlash": 0.5}, r"servo.backlash = 0.5 .* radians"),
        ({"servo.resolution": 0.088}, r"servo.resolution = 0.088 .* radians"),
        ({"servo.speed": 45}, r"servo.speed = 45 .* \(45 rpm is 4.7\)"),
        ({"servo.speed": 20, "driver.kind": "dynamixel"}, r"servo.speed = 20 "),
        ({"servo.speed": 0.22}, r"servo.speed = 0.22 rad/s"),
        ({"driver.voltage": [45, 130]}, r"driver.voltage = \[45, 130\] .* volts"),
        ({"workspace.lower": [0, -37, 1], "workspace.upper": [37, 37, 42]}, "workspace lies"),
        ({"workspace.ball_radius": 1}, r"workspace.ball_radius = 1 "),
        ({"workspace.axis_distance": 2}, r"workspace.axis_distance holds 2"),
        (box([-20, 2, 0], [20, 10, 30]), r"keep_out mug lies 2 m .* not centimetres"),
        (box([-2, -2, 0], [4, 4, 5]), r"keep_out mug holds the whole arm"),
        (pulses(pulse_range=[0.5, 2.5]), r"pulse_range = \[0.5, 2.5\] .* microseconds"),
        (pulses(pulse_slope=7.4), r"pulse_slope = 7.4 .* per radian"),
    ],
)
def test_a_slip_is_named_with_its_key_and_value(arm, changes, said):
    with pytest.raises(InputError, match=said):
        parse_arm(edited(arm, changes), "arm.toml")


@pytest.mark.parametrize(
    ("arm", "changes"),
    [
        ("desk7", {"table.height": -0.75}),
        ("desk7", {"control.tolerance": 0.05, "control.clearance": 0.03}),
        ("desk7", {"control.rate": 100}),
        ("desk7", {"servo.torque": 10.6, "tool.payload": 0.5}),
        ("desk7", {"tool.xyz": [0, 0, 0.4]}),
        ("desk7", box([-5, -5, 0], [-0.2, 5, 5])),
        ("desk7", box([1.5, -1, 0], [1.6, 1, 2])),
        ("so101", {"servo.torque": 1.6, "servo.sag": 0.3, "tool.payload": 0.2}),
        ("so101", {"servo.sag": 1.43, "servo.dead_band": 0.1}),  # As fitted to an XL330's log.
        ("so101", {"joints.1.lower": -1.0}),
        ("panda", {"tool.payload": 3, "control.tolerance": 0.1}),
        ("iiwa", {"tool.payload": 14}),
    ],
)
def test_unusual_but_sensible_figures_load(arm, changes):
    assert parse_arm(edited(arm, changes), "arm.toml") != load_arm(arm)


def test_a_spec_inside_another_file_is_not_judged():
    table = tomlkit.parse(edited("desk7", {"servo.torque": 30})).unwrap()
    assert msgspec.convert(table, ArmSpec).servo.torque == 30


@pytest.mark.parametrize("tolerance", [0.02, 0.05])
def test_a_coarse_tolerance_is_allowed(desk7, tolerance):
    assert check_tolerance(desk7, tolerance) == tolerance


def test_a_tolerance_in_other_units_is_refused_everywhere(cli):
    target = "--target", 0.25, 0, 0.2
    status, _, error = cli("run", "desk7", "--port", "batched", *target, "--tolerance", 0.5)
    assert (status, "0.5 cm is 0.005" in error) == (2, True)
    with pytest.raises(InputError, match="in metres"):
        armlet.reaching("desk7", "batched", tolerance=0.5).__enter__()


@pytest.mark.parametrize(
    "command",
    [
        ("train", "--out", "run", "--steps", 10**9),
        ("mock", "--out", "mock.toml"),
        ("eval", "desk7", "--port", "batched"),
        ("run", "desk7", "--port", "mock", "--target", 0.25, -0.2, 0.2),
    ],
    ids=lambda command: command[0],
)
def test_a_box_that_holds_the_rest_pose_loads_but_starts_no_simulated_arm(cli, desk7, command):
    tip = Chain(desk7).tip(desk7.rest)
    path = Path("arm.toml")
    path.write_text(edited("desk7", box((tip - 0.02).tolist(), (tip + 0.02).tolist())))
    assert load_arm(path).keep_out[0].name == "mug"
    status, _, error = cli(*command, "--arm", path)
    assert (status, "'mug'" in error, "rest pose" in error) == (2, True, True)
    assert list(Path().iterdir()) == [path]
