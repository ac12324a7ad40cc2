import json
from pathlib import Path

import numpy as np
import pytest

from armlet.app.evaluate.hostile import with_random_boxes
from armlet.app.evaluate.soak import soak
from armlet.controller.description.arm_file import arm_text
from armlet.controller.safety.guard import Guard

BOX = "\n[[keep_out]]\nlower = [0.17, -0.03, 0.0]\nupper = [0.27, 0.03, 0.12]\n"


@pytest.mark.parametrize("ticks", [3000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_hostile_policies_touch_nothing(cli, ticks):
    Path("arm.toml").write_text(arm_text("desk7") + BOX)
    status, output, _ = cli("soak", "--arm", "arm.toml", "--ticks", ticks, "--json")
    result = json.loads(output)
    assert (status, result["violations"], result["stops"]) == (0, {}, [])
    assert result["blocked"] > ticks / 5
    assert set(result["errands"]) == {"poses", "paths", "boxes"}


def test_without_the_guard_they_do(desk7, monkeypatch):
    monkeypatch.setattr(Guard, "_keep_clear", lambda self, envelope, wanted: wanted)
    *_, result = soak(desk7, 1000)
    assert result.violations


def test_the_boxes_come_beside_thin_and_overhead(desk7):
    rng = np.random.default_rng(0)
    boxes = [box for _ in range(10) for box in with_random_boxes(desk7, rng).keep_out]
    sizes = np.array([np.subtract(box.upper, box.lower) for box in boxes])
    assert sizes[:, :2].min() < 0.002
    assert max(box.lower[2] for box in boxes) > 0.3
    assert min(box.lower[2] for box in boxes) == 0


def test_a_home_pose_inside_a_box_is_refused(cli):
    box = "[[keep_out]]\nlower = [0.15, -0.1, 0.2]\nupper = [0.4, 0.1, 0.4]\n"
    Path("arm.toml").write_text(arm_text("desk7") + box)
    status, _, error = cli("soak", "--arm", "arm.toml", "--ticks", 10)
    assert (status, "home pose" in error) == (2, True)
