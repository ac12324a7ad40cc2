from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, plug_in, write_arm
from bus_rig import Rig, bus_spec

from armlet import Loop, load_arm, load_recording, open_port
from armlet.app.bringup import park as parking
from armlet.controller.description.arm_file import edit_arm
from armlet.controller.drivers.bus.dialect import SYNC_READ
from armlet.controller.geometry.kinematics import Chain
from armlet.sim.mock.kit import Kit

FILE = Path("arm.toml")


@pytest.fixture
def holding(monkeypatch):
    def make(kind="feetech", name="so101", kit=None):
        rig = plug_in(monkeypatch, Rig(bus_spec(kind, name), kit=kit))
        write_arm(FILE, rig.spec, name)
        rig.holding().close()
        return rig

    return make


@pytest.fixture
def park(cli):
    return lambda *flags: cli("park", "--arm", FILE, "--port", PORT, *flags)


def fall(rig):
    """How far the tip moves once the arm is left to itself [m]."""
    tip = rig.plant.tip
    rig.wait(5)
    return np.linalg.norm(rig.plant.tip - tip)


@pytest.mark.parametrize(
    ("kind", "name", "kit"),
    [
        ("feetech", "so101", Kit(5, 16)),
        ("feetech", "so101", Kit(12, 32)),
        ("feetech", "desk7", Kit(5, 16)),
        ("dynamixel", "desk7", None),
    ],
)
def test_the_arm_is_set_down_slowly_and_only_then_released(holding, park, kind, name, kit):
    rig = holding(kind, name, kit)
    assert park("--yes")[0] == 0
    assert not rig.plant.powered.any()
    assert fall(rig) < 0.005
    (path,) = Path("runs").rglob("*.mcap")
    tips = Chain(rig.spec).tip(load_recording(path).column("angles")[-60::4])
    assert np.linalg.norm(np.diff(tips, axis=0), axis=1).max() / 0.2 < 0.05


@pytest.mark.parametrize("name", ["desk7", "so101"])
@pytest.mark.parametrize("port", ["mock", "batched"])
def test_every_kind_of_arm_lies_before_it_is_released(name, port):
    spec = load_arm(name)
    with open_port(port, spec, physics="batched") as (arm, plant):
        plant.place(spec.column("home"))
        with Loop(arm) as loop:
            loop.wait(0.5)
        assert parking.park(arm, port) is None
        tip = plant.tip
        plant.advance(arm.clock.now() + 5)
        assert np.linalg.norm(plant.tip - tip) < 0.005


@pytest.mark.parametrize("name", ["so101", "desk7"])
def test_the_arm_is_not_released_into_a_box(holding, park, name):
    rig = holding("feetech", name)
    tip = rig.plant.simulator.chain.tip(rig.spec.rest)
    with edit_arm(FILE) as document:
        box = {"name": "the mug", "lower": (tip - 0.01).tolist(), "upper": (tip + 0.01).tolist()}
        document["keep_out"] = [box]
    status, _, err = park("--yes")
    assert status == 1
    assert "the mug" in err
    assert "--release" in err
    assert rig.plant.powered.all()


def test_a_rest_pose_above_a_box_does_not_drop_the_arm_onto_it(holding, park):
    rig = holding()
    with edit_arm(FILE) as document:
        document["joints"][2]["rest"] = 1.2
        document["keep_out"] = [{"lower": [0.14, -0.1, 0.0], "upper": [0.3, 0.1, 0.03]}]
    assert park("--yes")[0] == 1
    assert rig.plant.powered.all()
    assert not rig.plant.contacts(np.ones(3)).keep_out[0]


def test_the_way_to_rest_goes_round_a_box(holding, park):
    rig = holding()
    with Loop(rig.holding()) as loop:
        loop.move_to(np.array([1.2, 0.3, 0.0, 1.0, 0.0]), 0.8)
    with edit_arm(FILE) as document:
        document["keep_out"] = [{"lower": [0.14, -0.16, 0.0], "upper": [0.35, -0.09, 0.2]}]
    assert park("--yes")[0] == 0
    assert fall(rig) < 0.005


def test_a_rest_pose_in_mid_air_does_not_drop_the_arm(holding, park):
    rig = holding()
    with edit_arm(FILE) as document:
        for joint in document["joints"][2:]:
            del joint["rest"]
    park("--yes")
    assert fall(rig) < 0.005


def test_it_parks_where_no_recording_can_be_written(holding, park):
    rig = holding()
    Path("runs").touch()
    assert park("--yes")[0] == 0
    assert not rig.plant.powered.any()


def test_a_fault_on_the_way_keeps_it_holding(holding, park):
    rig = holding()
    rig.plant.jammed[1] = True
    assert park("--yes")[0] == 3
    assert rig.plant.powered.all()


def test_an_arm_with_no_rest_pose_is_not_dropped(holding, park):
    rig = holding()
    with edit_arm(FILE) as document:
        for joint in document["joints"]:
            del joint["rest"]
    assert park("--yes")[0] == 2
    assert rig.plant.powered.all()


def test_a_limp_arm_is_not_switched_on(monkeypatch, park):
    rig = plug_in(monkeypatch, Rig("feetech"))
    write_arm(FILE, rig.spec)
    assert park()[0] == 0
    assert set(rig.instructions()) == {SYNC_READ}


def test_releasing_in_place_is_a_separate_act_that_asks(holding, park, monkeypatch):
    rig = holding()
    rig.plant.temperature[0], pose = 68, rig.plant.angles
    monkeypatch.setattr("armlet.app.bringup.by_hand.ask", lambda question: "")
    assert (park("--yes")[0], park("--release")[0]) == (3, 2)
    assert rig.plant.powered.all()
    assert park("--release", "--yes")[0] == 0
    assert not rig.plant.powered.any()
    np.testing.assert_allclose(rig.plant.angles, pose, atol=0.003)
