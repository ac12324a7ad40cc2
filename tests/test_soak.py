import json
from pathlib import Path

import pytest

from armlet.app.soak import soak
from armlet.controller.arm_file import arm_text
from armlet.controller.guard import Guard

BOX = "\n[[keep_out]]\nlower = [0.17, -0.03, 0.0]\nupper = [0.27, 0.03, 0.12]\n"


@pytest.mark.parametrize("ticks", [3000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_hostile_policies_touch_nothing(cli, ticks):
    Path("arm.toml").write_text(arm_text("desk7") + BOX)
    status, output, _ = cli("soak", "--arm", "arm.toml", "--ticks", ticks, "--json")
    result = json.loads(output)
    assert (status, result["violations"], result["stops"]) == (0, {}, [])
    assert result["blocked"] > ticks / 4


def test_without_the_guard_they_do(desk7, monkeypatch):
    monkeypatch.setattr(Guard, "_keep_clear", lambda *_: 1.0)
    *_, result = soak(desk7, 1000)
    assert result.violations


def test_a_home_pose_inside_a_box_is_refused(cli):
    box = "[[keep_out]]\nlower = [0.15, -0.1, 0.2]\nupper = [0.4, 0.1, 0.4]\n"
    Path("arm.toml").write_text(arm_text("desk7") + box)
    status, _, error = cli("soak", "--arm", "arm.toml", "--ticks", 10)
    assert (status, "home pose" in error) == (2, True)
