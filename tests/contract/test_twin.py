"""The main job on an SO-101 that shares no model with armlet, judged by its true state."""

import json
import re
from pathlib import Path

import numpy as np
import on_twin
import pytest
from places import DATA
from twin_rig import Twin, plug_in

from armlet import Loop, load_policy

RELEASED_ARM = DATA / "format_1_so101" / "my_arm.toml"


@pytest.fixture
def model(shared_data):
    return shared_data / "so101_mujoco" / "so101.xml"


@pytest.mark.slow
@pytest.mark.parametrize("kit", [(5.0, 16), (7.4, 32), (12.0, 32)])
def test_targets_settle_with_no_stop_and_no_contact(model, kit):
    report = on_twin.targets(model, kit, 12, np.random.default_rng(0), load_policy("so101"))
    assert report.startswith("12 of 12 settled")
    assert report.endswith("0 stops, 0 contacts")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "count", "result"),
    [
        ("poses", 10, "10 of 10 settled.* 0 stops, 0 contacts"),
        ("three-boxes", 10, "10 of 10 settled.* 0 stops, 0 contacts"),
        ("square", 2, "2 reported as reached, 0 contacts"),
    ],
)
def test_poses_boxes_and_lines_on_the_standard_kit(model, part, count, result):
    run, _ = on_twin.PARTS[part]
    report = run(model, (5.0, 16), count, np.random.default_rng(0), load_policy("so101"))
    assert re.search(result, report)


def test_a_hidden_turn_moves_nothing(model):
    twin = Twin(model, 5.0, 16)
    twin.turns[0] = 1
    arm, link = plug_in(twin)
    link.wait(0.2)
    with Loop(arm) as loop:
        loop.wait(1)
    assert max(abs(snapshot["angles"][0]) for snapshot in twin.trace) < 0.01
    assert twin.eeprom_writes == 0


@pytest.mark.slow
def test_a_first_release_arm_file_calibrates_runs_and_parks_over_a_pty(model, cli):
    twin = Twin(model, 5.0, 16)
    Path("follower.json").write_text(json.dumps(twin.calibration))
    Path("arm.toml").write_text(RELEASED_ARM.read_text())
    port = "--port", twin.serve(), "--yes"
    try:
        assert cli("calibrate", "arm.toml", *port, "--from-lerobot", "follower.json")[0] == 0
        assert cli("run", "so101", "--arm", "arm.toml", *port, "--target", 0.3, 0.1, 0.02)[0] == 0
        assert np.linalg.norm(twin.trace[-1]["tip"] - [0.3, 0.1, 0.02]) < 0.005
        assert cli("park", "--arm", "arm.toml", *port)[0] == 0
    finally:
        twin.close()
    assert twin.trace[-1]["touching"]
    assert not twin.registers[:, 40].any()
    assert twin.eeprom_writes == 0
