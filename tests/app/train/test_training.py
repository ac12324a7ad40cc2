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


@pytest.mark.parametrize(
    ("sim", "steps"), [("batched", 120_000), *[("pybullet", 16_000)] * has_pybullet()]
)
def test_a_short_run_learns_on_either_simulator(cli, sim, steps):
    options = "--sim", sim, "--steps", steps, "--set", "episodes=2", "--json"
    status, output, _ = cli("train", "--arm", "iiwa", "--out", "run", *options)
    assert (status, json.loads(output)["episodes"]) == (0, 2)
    assert hits("run/policy.onnx") >= 0.9
