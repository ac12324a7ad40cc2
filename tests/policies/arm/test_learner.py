"""Joint subsets, unfreezing and rewards on the arm."""

import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from places import ROOT

from armlet.app.train.runs import complete, gather_settings
from armlet.app.train.settings_file import as_table, flatten
from armlet.app.train.training import DEFAULTS, train
from armlet.controller.description.arm_file import load_arm
from armlet.controller.policy import OnnxPolicy, load_policy
from armlet.policies.arm.curriculum import Unfreezing
from armlet.policies.arm.learner import ReachLearner
from armlet.policies.arm.settings import ReachSacSettings, ReachSettings
from armlet.policies.budget import Budget
from armlet.policies.checkpoint import load_checkpoint
from armlet.policies.export.reach import sample_observations

TINY = ["--steps", 64, "--set", "arms=16", "--set", "episodes=1"]


def learner_for(spec, steps, **table):
    learner = ReachLearner(spec, gather_settings(ReachSettings, {"arms": 16, **table}), seed=0)
    for _ in learner.run(Budget(steps)):
        pass
    return learner


def test_a_joint_subset_is_learned_and_its_policy_holds_the_other_joints(cli, desk7):
    flags = ["--first-joint", 5, "--steps", 50_000, "--set", "evaluate_every=50000"]
    status, out, _ = cli("train", *flags, "--set", "episodes=3", "--out", "run", "--json")
    assert status == 0
    assert json.loads(out)["hits"] > 0.9
    policy = load_policy(Path("run/policy.onnx"))
    assert policy.metadata.training["free"] == [5, 6]
    assert all((policy(row)[0][:5] == 1).all() for row in sample_observations(desk7))


def test_detours_change_the_defaults_which_settings_override():
    flags = gather_settings(ReachSettings, {"detours": True}, pairs=["sac.gamma=0.96"])
    assert flags == ReachSettings(detours=True, sac=ReachSacSettings(gamma=0.96))
    settings = flags.filled()
    assert (settings.sac.lookahead, settings.reward.strain, settings.sac.gamma) == (5, 0, 0.96)


@pytest.mark.parametrize(
    "given", [{"arm": "iiwa"}, {"first_joint": 3}, {"steps": 20_000}, {"seconds": 0.1}]
)
def test_no_arm_subset_or_budget_switches_the_learner(given):
    settings, usual = (ReachSettings(task="reach", **keys).filled() for keys in (given, {}))
    assert (settings.features, settings.reward) == (usual.features, usual.reward)
    assert replace(settings.sac, batch=usual.sac.batch) == usual.sac


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (4_000_000, 1024)),
        ({"task": "reach"}, (1_400_000, 512)),
        ({"features": "landing"}, (3_200_000, 1024)),
        ({"detours": True}, (5_000_000, 1024)),
        ({"seconds": 5}, (None, 256)),
        ({"sim": "pybullet"}, (200_000, 32)),
    ],
)
def test_the_number_of_arms_suits_the_budget(given, expected):
    settings = ReachSettings(**given).filled()
    assert (settings.steps, settings.arms) == expected
    assert settings.filled() == settings


def test_a_run_extended_from_python_keeps_the_learner_that_it_began_with():
    sac = ReachSacSettings(hidden=(32,))
    train(ReachSettings(steps=256, episodes=1, features="landing", sac=sac), Path("run"))
    assert train(ReachSettings(steps=512), Path("run"), resume=True)["steps"] == 512
    training = load_policy(Path("run/policy.onnx")).metadata.training
    assert (training["sac"]["hidden"], training["features"]) == ([32], "landing")


def test_scoring_uses_no_target_of_training(desk7):
    learner = learner_for(desk7, 0, arms=2000)
    trained, scored = (
        {tuple(row[7:]) for row in env.reset(seed=0)[0]}
        for env in (learner.env, learner.scoring_env(2000))
    )
    assert len(scored) > 1800
    assert not trained & scored


@pytest.mark.parametrize("arm", ["desk7", "iiwa", "panda", "so101"])
def test_make_policies_has_the_settings_of_each_shipped_policy(arm):
    recipe = gather_settings(ReachSettings, {}, ROOT / "policies" / "pretrained" / f"{arm}.toml")
    recorded = flatten(load_policy(arm).metadata.training)
    made = flatten(json.loads(json.dumps(as_table(complete(recipe, **DEFAULTS).filled()))))
    assert recorded.items() <= made.items()


@pytest.mark.parametrize("table", [{}, {"relabel": True}, {"sac.normalise": 1.0}])
def test_the_critics_see_motion_in_flight_and_the_policy_does_not(table):
    spec = load_arm("iiwa")
    learner = learner_for(spec, 640, **{"sac.precision": "float32"}, features="landing", **table)
    hints, seen = learner.inputs.hints, learner.sac.actor.sizes[0]
    assert learner.sac.critics.sizes[0] == seen + hints
    assert learner.replay.rows[320:640, seen + hints - 1].abs().mean() > 1e-3
    policy, samples = OnnxPolicy(learner.export({}), "test"), sample_observations(spec)
    exported = np.array([policy(row)[0] for row in samples])[:, :6]
    assert (exported == learner.act_greedily(samples)[:, :6]).mean() > 0.995


def test_stepping_on_a_second_thread_leaves_one_result_for_one_seed(desk7):
    first, second = (learner_for(desk7, 6 * 1024, arms=1024) for _ in "ab")
    assert first.helper is not None
    assert first.sac.actor_adam.steps == 10
    assert first.sac.actor.weights.equal(second.sac.actor.weights)


def test_a_joint_is_freed_on_mastery_or_when_its_time_is_up():
    stages = Unfreezing(first=2, last=0)
    assert not stages.advance([True] * 10, used=0.0)
    assert not stages.advance([True, False] * 200, used=0.19)
    assert stages.advance([True] * 400, used=0.01)
    assert stages.advance([], used=0.4)
    assert not stages.advance([True] * 400, used=1.0)
    assert stages.lowest == 0


def test_unfreezing_moves_the_wrist_first_and_keeps_its_networks(desk7):
    learner = learner_for(desk7, 0, unfreeze=True, first_joint=3)
    actor = learner.sac.actor
    for _ in learner.run(Budget(320)):
        pass
    actions = learner.replay.rows[:320, -9:-2].numpy()
    assert (actions[:16] != 1).any(axis=0).tolist() == [False] * 6 + [True]
    assert (actions[-16:] != 1).any(axis=0).tolist() == [False] * 3 + [True] * 4
    assert learner.sac.actor is actor


def test_relabelled_moves_hit_their_new_targets_and_earn_the_sparse_reward(desk7):
    table = {
        "sparse": True,
        "features": "raw",
        "reward": {"strain": 0, "crowding": 0, "blocked": 0, "hit": 5},
    }
    learner = learner_for(desk7, 320, sac={"lookahead": 1}, **table)
    real, relabelled = (
        learner.replay.rows[:640].view(20, 2, 16, -1).transpose(0, 1).flatten(1, 2).numpy()
    )
    tick = learner.run_settings.reward.tick
    assert np.isclose(real[real[:, -1] > 0, -2], tick).all()
    miss = np.linalg.norm(
        learner.env.chain.tip(relabelled[:, 10:17]) - relabelled[:, 17:20], axis=1
    )
    hit = np.isclose(relabelled[:, -2], 5 + tick)
    assert 0.15 < hit.mean() < 0.6
    assert (miss[hit] < learner.env.task.tolerance).all()
    assert (relabelled[hit, -1] == 0).all()
    assert (miss[relabelled[:, -1] > 0] >= learner.env.task.tolerance).all()
    np.testing.assert_array_equal(relabelled[:, 7:10], relabelled[:, 17:20])


def test_the_binned_raw_scaled_learner_exports_what_it_does(desk7):
    sac = {"normalise": 1.0, "warm_up": 32, "hidden": [16], "precision": "float32", "rate": 0.03}
    learner = learner_for(desk7, 320, actions="binned", features="raw", sac=sac)
    policy, samples = OnnxPolicy(learner.export({}), "test"), sample_observations(desk7)
    exported = np.array([policy(row)[0] for row in samples])[:, :6]
    assert set(exported.flat) == {0, 1, 2}
    assert (exported == learner.act_greedily(samples)[:, :6]).mean() > 0.999


def test_the_users_reward_function_is_the_one_learned_from(cli):
    Path("task").mkdir()
    Path("task/mine.py").write_text("def reward(step):\n    return step.after * 0 + 7\n")
    Path("task/settings.toml").write_text('reward_function = "mine.py:reward"\nsac.lookahead = 1\n')
    assert cli("train", *TINY, "--settings", "task/settings.toml", "--out", "run")[0] == 0
    assert (load_checkpoint(Path("run/checkpoint.safetensors"))["replay"]["rows"][:, -2] == 7).all()
    assert str(Path.cwd()).encode() not in Path("run/policy.onnx").read_bytes()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--first-joint", 7], "0 to 6"),
        (["--set", "reward.hit=inf"], "reward.hit"),
        (["--set", "features=fine"], "choose geometry or landing or raw"),
        (["--set", "sac.turn_every=-1"], "sac.turn_every"),
        (["--set", "reward.hti=1"], "Did you mean reward.hit?"),
        (["--reward-function", "absent.py:reward"], "no such file"),
        (["--reward-function", "mine.py:absent"], "no function named absent"),
        (["--reward-function", "mine.py:scalar"], "one number for each arm"),
        (["--reward-function", "mine.py:broken"], "AttributeError"),
    ],
)
def test_bad_settings_are_refused_before_a_run_is_made(cli, flags, cause):
    Path("mine.py").write_text("scalar = lambda step: 1.0\nbroken = lambda step: step.nothing\n")
    status, _, error = cli("train", *TINY, *flags, "--out", "run")
    assert (status, error.count("\n")) == (2, 1)
    assert cause in error
    assert not Path("run").exists()
