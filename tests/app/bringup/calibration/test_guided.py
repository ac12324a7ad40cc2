from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, Owner, Typist, plug_in, with_zeros, write_arm
from bus_rig import KINDS, Rig, bus_spec
from msgspec.structs import replace

from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.bus import dynamixel
from armlet.controller.drivers.bus.arm import BusArm

FILE = Path("arm.toml")


@pytest.fixture
def calibrate(cli, monkeypatch):
    """Calibrate a blank copy of the rig's arm; a failure must leave the file as it was."""

    def run(rig, keyboard):
        blank = tuple(replace(joint, calibration=None) for joint in rig.spec.joints)
        before = write_arm(FILE, replace(rig.spec, joints=blank), rig.spec.name).read_text()
        plug_in(monkeypatch, rig, keyboard)
        status, out, err = cli("calibrate", FILE, "--port", PORT)
        assert status == 0 or FILE.read_text() == before
        return status, out + err

    return run


def eeprom(rig):
    return [bytes(servo.saved) for servo in rig.servos.values()]


@pytest.mark.parametrize(("kind", "name"), [("feetech", "so101"), ("dynamixel", "desk7")])
def test_it_finds_every_zero_and_sign_and_writes_no_eeprom(calibrate, kind, name):
    rig = Rig(bus_spec(kind, name))
    before = eeprom(rig)
    assert calibrate(rig, Owner(rig))[0] == 0
    for found, true in zip(load_arm(FILE).joints, rig.spec.joints, strict=True):
        assert found.calibration.sign == true.calibration.sign
        assert found.calibration.zero == pytest.approx(true.calibration.zero, abs=1)
        assert (found.lower, found.upper) == (true.lower, true.upper)
    np.testing.assert_allclose(load_arm(FILE).rest, rig.spec.rest, atol=0.004)
    assert FILE.read_text().startswith(f"# {name}: ")
    assert eeprom(rig) == before


@pytest.mark.parametrize("kind", KINDS)
def test_travel_across_the_seam_is_mended_for_good(calibrate, kind):
    spec = bus_spec(kind)
    # The first joint's zero lands on count 0, where the offset that it needs is out of range.
    shift = -spec.joints[0].calibration.zero * 2 * np.pi / 4096
    rig = Rig(with_zeros(spec, [shift, 2.5, 0, 0, -1.5]))
    if kind == "dynamixel":
        for servo in rig.servos.values():
            servo.preset(dynamixel.MODE, dynamixel.POSITION_MODE)
    owner = Owner(rig)
    assert calibrate(rig, owner)[0] == 0
    assert sum("seam" in line for line in owner.said) == 3
    rig.plant.place(np.array([-1.0, -1.0, -1.0, 0, -2.0]))  # The elbow clears the table.
    rig.device.reboot(rig.clock.now())
    arm = BusArm(load_arm(FILE), rig)
    arm.enable()
    reading = rig.run(arm, 55, action=[2, 2, 1, 1, 2], size=0.04)
    np.testing.assert_allclose(reading.setpoint, [1.2, 1.2, -1.0, 0, 0.2], atol=0.005)
    np.testing.assert_allclose(rig.plant.goal, reading.goal, atol=0.005)


def test_short_travel_narrows_the_limits(calibrate):
    owner = Owner(rig := Rig("feetech"))
    owner.stops[1, 0] = 1.0
    assert "narrowed" in calibrate(rig, owner)[1]
    pan = load_arm(FILE).joints[0]
    assert (pan.lower, pan.upper) == pytest.approx((-1.91986, 1.0), abs=0.003)


def test_a_joint_turned_the_wrong_way_is_caught(calibrate):
    owner = Owner(rig := Rig("feetech"))
    owner.confused_about = "shoulder_lift"
    status, text = calibrate(rig, owner)
    assert (status, "shoulder_lift reads 104°" in text) == (2, True)


def test_a_zero_pose_far_off_is_caught(calibrate):
    status, text = calibrate(rig := Rig("feetech"), Owner(rig, np.array([0, 0, 0, 0, 1.5])))
    assert (status, "wrist_roll went from" in text) == (2, True)


def test_swapped_ids_are_named(calibrate):
    rig = Rig("feetech")
    rig.servos[1][rig.dialect.id], rig.servos[2][rig.dialect.id] = 2, 1
    status, text = calibrate(rig, Owner(rig))
    assert (status, "the servo with id 2 turned" in text) == (2, True)


def test_a_holding_arm_is_released_only_by_its_own_key(calibrate):
    rig = Rig("feetech")
    rig.holding()
    assert calibrate(rig, Typist("", "enter", "y", "q"))[0] == 2
    assert rig.plant.powered.all()
    assert calibrate(rig, Owner(rig))[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["so101", "--port", PORT], "armlet new"),
        ([FILE, "--port", "mock"], "by hand"),
        ([FILE, "--port", PORT, "--refine", "--from-lerobot", "x.json"], "second run"),
    ],
)
def test_bad_arguments_are_refused(cli, arguments, cause):
    write_arm(FILE, bus_spec("feetech"))
    status, _, err = cli("calibrate", *arguments)
    assert (status, cause in err) == (2, True)
