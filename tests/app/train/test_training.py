import json

import numpy as np
import pytest

from armlet import load_policy
from armlet.policies.arm.environment import LearnerEnv
from armlet.sim.plant import has_pybullet
from armlet.sim.tasks.reach import ReachTask


def hits(path):
    policy = load_policy(path)
    task = LearnerEnv(ReachTask(policy.arm, 100, tolerance=0.02), 100, policy.arm)
    return task.hit_rate(lambda rows: np.array([policy(row)[0] for row in rows]), seed=0)


def test_an_untrained_policy_reaches_nothing(cli):
    assert (
        cli("train", "--arm", "iiwa", "--steps", 0, "--out", "run", "--set", "episodes=1")[0] == 0
    )
    assert hits("run/policy.onnx") < 0.05
    scored = cli("eval", "run/policy.onnx", "--port", "batched", "--episodes", 3, "--json")[1]
    assert json.loads(scored)["success"] == 0


@pytest.mark.parametrize(
    ("sim", "steps"), [("batched", 120_000), *[("pybullet", 16_000)] * has_pybullet()]
)
def test_a_short_run_learns_on_either_simulator(cli, sim, steps):
    options = "--task", "reach", "--sim", sim, "--steps", steps, "--set", "episodes=2", "--json"
    status, output, _ = cli("train", "--arm", "iiwa", "--out", "run", *options)
    assert (status, json.loads(output)["episodes"]) == (0, 2)
    assert hits("run/policy.onnx") >= 0.9


@pytest.mark.slow
def test_the_default_task_learns_to_turn_the_tool_too(cli):
    options = "--steps", 300_000, "--set", "episodes=2"
    assert cli("train", "--arm", "so101", "--out", "run", *options)[0] == 0
    options = "--task", "poses", "--episodes", 10, "--json"
    result = json.loads(cli("eval", "run/policy.onnx", "--port", "batched", *options)[1])
    assert result["success"] - result["detoured"] >= 0.5


def test_a_setting_for_points_alone_is_refused_with_the_whole_task(cli):
    status, _, error = cli("train", "--task", "all", "--sparse", "--out", "run")
    assert (status, "needs the task reach" in error) == (2, True)
