from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, plug_in, write_arm
from bus_rig import Rig, bus_spec

from armlet.app.bringup.park import drop
from armlet.controller.arm_file import edit_arm
from armlet.controller.drivers.bus_dialect import SYNC_READ

FILE = Path("arm.toml")


@pytest.fixture
def holding(monkeypatch):
    def make(kind="feetech", name="so101"):
        rig = plug_in(monkeypatch, Rig(bus_spec(kind, name)))
        write_arm(FILE, rig.spec, name)
        rig.holding().close()
        return rig

    return make


@pytest.fixture
def park(cli):
    return lambda *flags: cli("park", "--arm", FILE, "--port", PORT, *flags)


@pytest.mark.parametrize(
    ("kind", "name", "fall"), [("feetech", "so101", 0.06), ("dynamixel", "desk7", 0.01)]
)
def test_torque_goes_off_only_at_rest(holding, park, kind, name, fall):
    rig = holding(kind, name)
    assert park("--yes")[0] == 0
    assert not rig.plant.powered.any()
    assert drop(rig.plant.simulator.chain, rig.plant.angles, rig.spec.rest) < fall
    assert len(list(Path("runs").rglob("*.mcap"))) == 1


def test_a_blocked_arm_keeps_holding(holding, park):
    rig = holding("feetech", "desk7")
    tip = rig.plant.simulator.chain.tip(rig.spec.rest)
    with edit_arm(FILE) as document:
        document["keep_out"] = [{"lower": (tip - 0.03).tolist(), "upper": (tip + 0.03).tolist()}]
    status, _, err = park("--yes")
    assert (status, "--release" in err) == (1, True)
    assert rig.plant.powered.all()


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
