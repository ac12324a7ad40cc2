import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import toy_envs

from armlet.app.train.learning import LearnSettings, learn
from armlet.app.train.run_folder import RunFolder
from armlet.controller.errors import InputError
from armlet.controller.policy import load_policy
from armlet.policies.gym.learner import GymSacSettings

QUICK = GymSacSettings(hidden=(16,), batch=32, warm_up=50, rate=0.02)


def act(folder, observations):
    session = onnxruntime.InferenceSession(Path(folder, "policy.onnx").read_bytes())
    return session.run(["action"], {"observation": np.float32(observations)})[0]


@pytest.mark.parametrize(
    ("actions", "bins", "algo"),
    [
        *[(actions, None, "sac") for actions in ("box", "discrete", "multi", "binary")],
        ("box", 3, "sac"),
        ("box", 2, "sarsa"),
        ("multi", None, "q-learning"),
    ],
)
def test_every_kind_of_action_is_learned_and_exported_in_the_tasks_own_units(actions, bins, algo):
    options = {"actions": actions}
    settings = LearnSettings(
        env="Match-v0", options=options, algo=algo, bins=bins, steps=1000, episodes=20, sac=QUICK
    )
    result = learn(settings, Path("run"))
    slack = 0.4 if actions == "box" and not bins else 0
    assert result["mean_return"] >= -slack
    wanted = toy_envs.Match.ACTIONS[actions][1:]
    np.testing.assert_allclose(act("run", [[7, 0], [8, 2]]), wanted, atol=slack)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Nothing-v0"], "Cannot make Nothing-v0"),
        (["Match-v0", "--set", "options.actions=unbounded"], "finite bounds"),
        (["Match-v0", "--set", "options.actions=nested"], "Its actions are Tuple"),
        (["Match-v0", "--set", "options.fault=text"], "include Text"),
        (["Match-v0", "--set", "options.fault=picture"], "no pictures"),
        (["CartPole-v1", "--bins", 3], "discrete already"),
        (["CartPole-v1", "--algo", "sarsa"], "discrete observations"),
        (["Pendulum-v1", "--bins", 1], "bins = 1"),
        (["Pendulum-v1", "--steps", -5], "steps = -5"),
        (["Pendulum-v1", "--steps", 5, "--seconds", 5], "either steps or seconds"),
        (["Pendulum-v1", "--device", "cuda:63"], "--device cpu"),
        (["Pendulum-v1", "--set", "gamma=0.9"], "Did you mean sac.gamma?"),
        (["Pendulum-v1", "--set", "sac.critics=max"], "choose mean or min"),
        (["Pendulum-v1", "--set", "sac.rate=nan"], "sac.rate = nan"),
        (["Pendulum-v1", "--resume"], "no run to resume"),
        ([], "env is missing"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_run(cli, arguments, cause):
    status, out, error = cli("learn", *arguments, "--out", "run")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not Path("run").exists()


def test_a_reward_that_is_not_finite_is_named(cli):
    status, _, error = cli(
        "learn", "Match-v0", "--set", "options.fault=not-finite", "--steps", 8, "--out", "run"
    )
    assert status == 2
    assert "not finite" in error


def test_json_output_stopping_at_a_score_and_the_files_of_a_run(cli):
    status, out, _ = cli(
        "learn", "CartPole-v1", "--stop-at", 100, "--out", "run", "--episodes", 5, "--json"
    )
    result, folder = json.loads(out), RunFolder(Path("run"))
    assert (status, result["reached"]) == (0, True)
    assert result["steps"] <= 10_000
    assert result["mean_return"] > 60  # Acting at random earns 22.
    assert folder.read_result() == result
    assert folder.read_progress()[-1]["score"] >= 100
    assert b"critic_loss" in next(Path("run").glob("events.out.tfevents.*")).read_bytes()
    with pytest.raises(InputError, match="'learn' policy"):
        load_policy(folder.policy)


def exact_frozen_lake_return(policy):
    moves, values = gymnasium.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(100):
        values = [
            sum(
                p * (reward + (not over) * values[to])
                for p, to, reward, over in moves[state][action]
            )
            for state, action in enumerate(policy)
        ]
    return values[0]


@pytest.mark.parametrize("algo", ["sarsa", "q-learning"])
def test_frozen_lake_is_solved(algo):
    learn(LearnSettings(env="FrozenLake-v1", algo=algo, steps=150_000, episodes=10), Path("run"))
    assert exact_frozen_lake_return(act("run", np.arange(16)[:, None])) >= 0.72


@pytest.mark.parametrize(("algo", "on_edge"), [("q-learning", True), ("sarsa", False)])
def test_q_learning_takes_the_cliffs_edge_and_sarsa_a_safer_path(cli, algo, on_edge):
    status, out, _ = cli(
        "learn",
        "CliffWalking-v1",
        "--algo",
        algo,
        "--steps",
        100_000,
        "--episodes",
        1,
        "--out",
        "run",
    )
    assert status == 0
    assert all(section in out for section in ("Q-table", "Policy", "One greedy walk"))
    steps = RunFolder(Path("run")).read_result()["mean_length"]
    assert steps == 13 if on_edge else steps in (15, 17)
    assert ("→ " * 11 + "↓\n↑ C" in out) == on_edge


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "bins", "goal"),
    [
        ("InvertedDoublePendulum-v4", None, 9300),
        ("InvertedDoublePendulum-v4", 5, 9300),
        ("Reacher-v4", None, -4.5),
    ],
)
def test_mujoco_tasks_are_learned(env, bins, goal):
    pytest.importorskip("mujoco")
    episodes = 50 if env == "Reacher-v4" else 3  # Its return depends much on the target drawn.
    settings = LearnSettings(
        env=env, bins=bins, stop_at=goal, evaluate_episodes=episodes, episodes=3
    )
    assert learn(settings, Path("run"))["reached"]


def test_an_earlier_policy_is_kept_if_it_scores_best():
    from armlet.policies.budget import Budget
    from armlet.policies.gym.copies import Copies
    from armlet.policies.gym.learner import GymSac

    settings = GymSacSettings(gamma=0.9, warm_up=10, hidden=(8,), batch=8)
    learner = GymSac(Copies([toy_envs.Match()], None), settings, 0)
    list(learner.run(Budget(120)))
    seen = []

    class Players:
        def play(self, *_):
            seen.append(learner.sac.actor.weights.clone())
            return np.array([float(len(seen) == 3)]), np.ones(1), None

    learner.keep_best(Players(), 1, 0)
    assert [bool((learner.sac.actor.weights == weights).all()) for weights in seen] == [
        place == 2 for place in range(6)
    ]
