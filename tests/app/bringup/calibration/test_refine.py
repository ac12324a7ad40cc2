from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, Owner, plug_in, with_zeros, write_arm
from bus_rig import Rig, bus_spec
from msgspec.structs import replace

from armlet.app.bringup.calibration.refine import Refinement, save_refinement
from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.bus.arm import BusArm
from armlet.controller.geometry.workspace import draw_poses

FILE = Path("arm.toml")


@pytest.fixture
def refine(cli, monkeypatch):
    """Refine zeros that are `degrees` off; a failure must leave the file as it was."""

    def run(owner, degrees=3):
        spec = owner.rig.spec
        errors = np.radians(degrees) * np.array([1, 1, -1, 1, -1, -1, 1])[: len(spec.joints)]
        before = write_arm(FILE, with_zeros(spec, errors), spec.name).read_text()
        plug_in(monkeypatch, owner.rig, owner)
        status, _, err = cli("calibrate", FILE, "--port", PORT, "--refine")
        assert status == 0 or FILE.read_text() == before
        return status, err

    return run


def worst_tip_error(owner):
    rig, arm = owner.rig, BusArm(load_arm(FILE), owner.rig)
    errors = []
    for pose in draw_poses(owner.shapes, 40, owner.rng, owner.lower, owner.upper):
        rig.plant.place(pose)
        errors.append(np.linalg.norm(owner.chain.tip(arm.read().angles) - rig.plant.tip))
    return max(errors)


@pytest.mark.parametrize(("kind", "name"), [("feetech", "so101"), ("dynamixel", "desk7")])
def test_zeros_three_degrees_off_end_within_five_millimetres(refine, kind, name):
    spec = bus_spec(kind, name)
    owner = Owner(Rig(replace(spec, table=replace(spec.table, height=-0.012))))
    assert refine(owner) == (0, "")
    assert worst_tip_error(owner) < 0.005
    assert load_arm(FILE).table.height == pytest.approx(-0.012, abs=0.002)


def test_one_touch_on_the_wrong_mark_is_left_out(refine):
    class Careless(Owner):
        def touch(self, mark, posture):
            super().touch("near" if self.touches == 4 else mark, posture)

    assert refine(owner := Careless(Rig("feetech")))[0] == 0
    assert worst_tip_error(owner) < 0.005


def test_touches_that_disagree_are_refused(refine):
    status, err = refine(Owner(Rig("feetech"), hand_error=0.005))
    assert (status, "disagree" in err) == (2, True)


def test_poses_that_are_all_alike_are_refused(refine):
    class Lazy(Owner):
        def touch(self, mark, posture):
            self.batches += ["", "enter"]

    status, err = refine(Lazy(Rig("feetech")))
    assert (status, "too alike" in err) == (2, True)


def test_a_zero_far_off_is_not_refined(refine):
    status, err = refine(Owner(Rig("feetech")), degrees=20)
    assert (status, "too far to refine" in err) == (2, True)


def test_a_pwm_servo_keeps_its_pulse_for_the_same_true_pose():
    from armlet.app.mock.arm_file import write_mock_file

    spec = write_mock_file("desk7", FILE)
    save_refinement(FILE, spec, Refinement(np.full(7, 0.05), 0.0, np.zeros(1), 0.0))
    old, new = spec.joints[1].calibration, load_arm(FILE).joints[1].calibration
    assert new.pulse_zero + new.pulse_slope * 0.05 == pytest.approx(old.pulse_zero, abs=0.1)
