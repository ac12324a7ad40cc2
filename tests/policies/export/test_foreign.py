from pathlib import Path

import numpy as np
import pytest
import torch

from armlet.controller.errors import InputError
from armlet.controller.policy import load_policy
from armlet.policies.arm.environment import three_bins
from armlet.policies.export.foreign import export_torch_actor
from armlet.policies.export.reach import sample_observations


def exported_actions(spec):
    policy = load_policy(Path("policy.onnx"))
    policy.require_fit(spec)
    return np.array([policy(row)[0] for row in sample_observations(spec)])


@pytest.mark.parametrize(
    ("actor", "cause"),
    [(torch.nn.Linear(9, 7), "10 values a row"), (torch.nn.Linear(10, 5), "21 logits")],
)
def test_an_actor_of_the_wrong_size_is_refused(desk7, actor, cause):
    with pytest.raises(InputError, match=cause):
        export_torch_actor(actor, desk7)


@pytest.mark.parametrize(("name", "cause"), [("absent.zip", "Cannot read"), ("a.pt", "neither")])
def test_other_files_are_refused(cli, name, cause):
    Path("a.pt").write_text("weights")
    status, _, error = cli("export", name, "--arm", "desk7", "--out", "policy.onnx")
    assert status == 2
    assert cause in error


@pytest.mark.slow
def test_any_torch_actor_is_exported_and_can_be_evaluated(cli, desk7):
    torch.manual_seed(0)
    actor, samples = torch.nn.Linear(10, 21), torch.from_numpy(sample_observations(desk7))
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    torch.export.save(torch.export.export(actor, (samples,), dynamic_shapes=shapes), "actor.pt2")
    assert cli("export", "actor.pt2", "--arm", "desk7", "--out", "policy.onnx")[::2] == (0, "")
    np.testing.assert_array_equal(exported_actions(desk7), actor(samples).view(-1, 7, 3).argmax(2))
    assert cli("eval", "policy.onnx", "--port", "batched", "--episodes", 1)[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_stable_baselines3_keeps_its_actions_and_its_scaling(cli, desk7, algorithm):
    sb3 = pytest.importorskip("stable_baselines3")
    from gymnasium import spaces, wrappers
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    from armlet.sim.tasks.reach import ReachEnv

    env, cut = ReachEnv(), three_bins if algorithm == "SAC" else np.asarray
    if algorithm == "SAC":
        env = wrappers.TransformAction(env, three_bins, spaces.Box(-1, 1, (7,)))
    scaling = VecNormalize(DummyVecEnv([lambda: env]))
    small = {"n_steps": 64} if algorithm == "PPO" else {"buffer_size": 100}
    model = getattr(sb3, algorithm)("MlpPolicy", scaling, seed=0, **small).learn(64)
    model.save("model.zip")
    scaling.save("scaling.pkl")
    command = "export", "model.zip", "--arm", "desk7", "--out", "policy.onnx"
    status, _, error = cli(*command)
    assert status == 2
    assert "--vec-normalize" in error
    assert cli(*command, "--vec-normalize", "scaling.pkl")[::2] == (0, "")
    theirs = model.predict(scaling.normalize_obs(sample_observations(desk7)), deterministic=True)
    np.testing.assert_array_equal(exported_actions(desk7), cut(theirs[0]))
