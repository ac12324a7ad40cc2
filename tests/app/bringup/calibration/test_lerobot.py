import json
from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, Owner, Typist, calibrate_as_lerobot, plug_in, store_lerobot, write_arm
from bus_rig import Rig, bus_spec
from msgspec.structs import replace

from armlet.app.bringup.calibration.lerobot import load_lerobot
from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.bus import feetech
from armlet.controller.drivers.bus.arm import BusArm
from armlet.controller.drivers.bus.dialect import SYNC_READ
from armlet.controller.errors import InputError

FILE, SOURCE = Path("arm.toml"), Path("follower.json")


def follower(zeros):
    spec = bus_spec("feetech")
    joints = [
        replace(joint, calibration=replace(joint.calibration, zero=zero, sign=1))
        for joint, zero in zip(spec.joints, zeros, strict=True)
    ]
    return Rig(replace(spec, joints=tuple(joints)))


@pytest.fixture
def rig():
    return follower([500, 3900, 2048, 10, 3000])


@pytest.fixture
def take(cli, monkeypatch):
    def run(rig, source=SOURCE):
        plug_in(monkeypatch, rig)
        before = write_arm(FILE, load_arm("so101")).read_text()
        status, _, err = cli("calibrate", FILE, "--port", PORT, "--from-lerobot", source, "--yes")
        assert set(rig.instructions()) <= {SYNC_READ}
        assert status == 0 or (FILE.read_text(), err.count("\n")) == (before, 1)
        return status, err

    return run


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_the_homing_offset_is_not_applied_twice(rig, take, start):
    calibrate_as_lerobot(rig, SOURCE)
    SOURCE.write_bytes(start + SOURCE.read_bytes().replace(b"\n", b"\r\n"))
    assert take(rig)[0] == 0
    np.testing.assert_allclose(BusArm(load_arm(FILE), rig).read().angles, rig.spec.rest, atol=0.003)


def test_a_later_lerobot_calibration_is_noticed(rig, take):
    calibrate_as_lerobot(rig, SOURCE)
    take(rig)
    calibrate_as_lerobot(rig, SOURCE, error=0.1)
    with pytest.raises(InputError, match="its zero has moved"):
        BusArm(load_arm(FILE), rig)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"homing_offset": 77}, "another arm's"),
        ({"range_min": 900}, "another arm's"),
        ({"id": 4}, "id 4 there"),
        ({"drive_mode": 1}, "inverted"),
        ({"range_min": 1996, "range_max": 2047}, "stop to stop"),
        ({"range_min": 3000, "range_max": 1000}, "stop to stop"),
        ({"range_min": 2, "range_max": 4094}, "seam"),
        ({"range_min": 2032, "range_max": 4095}, "clipped"),
        ({"range_min": 0, "range_max": 2095}, "clipped"),
        ({"range_min": 0, "range_max": 900}, "clipped"),
        ({"range_min": 0, "range_max": 4095}, "seam"),
        ({"range_max": 5000}, "range_max"),
        ({"range_max": None}, "range_max"),
    ],
)
def test_a_bad_entry_is_refused_by_name(rig, take, change, cause):
    entries = calibrate_as_lerobot(rig, SOURCE)
    entries["elbow_flex"] |= change
    SOURCE.write_text(json.dumps(entries))
    status, err = take(rig)
    assert (status, "elbow_flex" in err, cause in err) == (2, True, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "not a JSON object"),
        ('{"wrist": {}}', "no joint shoulder_pan"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"homing_offset": [1, 2], "motor_names": ["a", "b"]}', "old format"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused(rig, take, text, cause):
    SOURCE.write_text(text)
    status, err = take(rig)
    assert (status, cause in err) == (2, True)


def test_a_refitted_horn_is_noticed(rig, take):
    calibrate_as_lerobot(rig, SOURCE)
    rig.plant.place(rig.spec.rest - [0, 0.8, 0, 0, 0])
    assert "refitted" in take(rig)[1]


def with_roll_range(rig, lowest, highest):
    entries = calibrate_as_lerobot(rig, SOURCE)
    entries["wrist_roll"] |= {"range_min": lowest, "range_max": highest}
    store_lerobot(rig, entries)
    SOURCE.write_text(json.dumps(entries))


@pytest.mark.parametrize("ends", [(0, 4095), (0, 4094), (3, 4090), (180, 4030)])
def test_the_roll_may_have_a_whole_turn_or_its_true_travel(rig, take, ends):
    with_roll_range(rig, *ends)
    assert take(rig)[0] == 0


@pytest.mark.parametrize("ends", [(0, 3700), (400, 4095)])
def test_a_clipped_roll_is_refused(rig, take, ends):
    with_roll_range(rig, *ends)
    assert "clipped" in take(rig)[1]


def test_a_lekiwi_file_gives_its_arm(rig):
    entries = calibrate_as_lerobot(rig, SOURCE)
    wheel = {"id": 7, "drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4095}
    lekiwi = {f"arm_{name}": entry for name, entry in entries.items()} | {"base_left_wheel": wheel}
    Path("lekiwi.json").write_text(json.dumps(lekiwi))
    assert load_lerobot(Path("lekiwi.json"), rig.spec) == load_lerobot(SOURCE, rig.spec)


@pytest.fixture
def check(cli, monkeypatch, rig):
    """Calibrate from a file whose roll zero is `degrees` off. Returns the status and all output."""

    def run(degrees, keyboard, *flags):
        calibrate_as_lerobot(rig, SOURCE, error=np.radians([0, 0, 0, 0, degrees]))
        plug_in(monkeypatch, rig, keyboard)
        write_arm(FILE, load_arm("so101"))
        status, out, err = cli("calibrate", FILE, "--port", PORT, "--from-lerobot", SOURCE, *flags)
        return status, out + err

    return run


def roll_error(rig):
    """How far the arm file's reading of the roll is from the truth [degrees]."""
    return np.degrees(BusArm(load_arm(FILE), rig).read().angles[4] - rig.plant.angles[4])


@pytest.mark.parametrize(
    ("degrees", "left", "words"),
    [(4, -4, "is checked"), (12, 0, "12° off"), (-90, 0, "last 73°"), (90, 0, "last 67°")],
)
def test_the_rolls_zero_is_checked_by_hand(rig, check, degrees, left, words):
    status, output = check(degrees, Owner(rig))
    assert status == 0
    assert words in output
    assert roll_error(rig) == pytest.approx(left, abs=1)
    assert set(rig.instructions()) == {SYNC_READ}


def test_a_roll_half_a_turn_off_is_refused(rig, check):
    status, output = check(175, Owner(rig))
    assert status == 2
    assert "run lerobot-calibrate with the joint in this pose" in output
    assert not load_arm(FILE).calibrated


@pytest.mark.parametrize(
    ("keys", "flags"), [(["", "s"], []), (["", "enter", "", "n", "", "s"], []), ([], ["--yes"])]
)
def test_a_skipped_check_keeps_lerobots_zero_and_says_so(rig, check, keys, flags):
    status, output = check(30, Typist(*keys), *flags)
    assert status == 0
    assert "The zero of wrist_roll is unchecked" in output
    assert roll_error(rig) == pytest.approx(-30, abs=1)


def test_without_a_terminal_the_roll_stays_unchecked(check, monkeypatch):
    def no_terminal():
        raise OSError

    monkeypatch.setattr("armlet.app.bringup.keyboard._open_terminal", no_terminal)
    status, output = check(30, None)
    assert status == 0
    assert "in a terminal and without --yes" in output


@pytest.mark.parametrize(
    ("keys", "status", "holds"),
    [(["s"], 0, True), (["enter", "enter", "q"], 2, True), (["enter", "r", "s"], 0, False)],
)
def test_an_arm_that_holds_is_released_only_once_supported(rig, check, keys, status, holds):
    for servo in rig.servos.values():
        servo.preset(feetech.GOAL, 2047)
        servo.preset(feetech.TORQUE, 1)
    typist = Typist(*(batch for key in keys for batch in ("", key)))
    assert check(0, typist)[0] == status
    assert [rig.servos[number][feetech.TORQUE] for number in rig.spec.ids] == [holds] * 5


def test_real_files(take, shared_data):
    folder = shared_data / "calibration"
    entries = json.loads((folder / "so101_healthy.json").read_text())
    middles = [(entry["range_min"] + entry["range_max"]) / 2 for entry in entries.values()][:5]
    offsets = [entry["homing_offset"] for entry in entries.values()][:5]
    rig = follower(np.add(middles, offsets).tolist())
    store_lerobot(rig, entries)
    assert rig.servos[4][feetech.OFFSET] == -2041
    assert take(rig, folder / "so101_healthy.json")[0] == 0
    assert [joint.calibration.zero for joint in load_arm(FILE).joints] == middles
    assert "old format" in take(rig, folder / "so101_legacy.json")[1]
    assert "shoulder_pan spans 4°" in take(rig, folder / "so101_tiny_range.json")[1]
