import json
from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, calibrate_as_lerobot, plug_in, store_lerobot, write_arm
from bus_rig import Rig, bus_spec
from msgspec.structs import replace

from armlet.controller.arm_file import load_arm
from armlet.controller.drivers import feetech
from armlet.controller.drivers.bus import BusArm
from armlet.controller.drivers.bus_dialect import SYNC_READ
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
