import numpy as np
import pytest
import torch
from toy_envs import Drip

from armlet.policies.budget import Budget
from armlet.policies.gym.copies import Copies
from armlet.policies.gym.learner import GymSac
from armlet.policies.sac.agent import SacSettings


def trained(envs, steps, **settings):
    settings = SacSettings(hidden=(16,), batch=32, gamma=0.5, precision="float32", **settings)
    learner = GymSac(Copies(envs), settings, seed=0)
    for _ in learner.run(Budget(steps)):
        pass
    return learner


# Timed out, the middle state is worth 1 / (1 − γ). Ended, half its steps have nothing after them.
@pytest.mark.parametrize(("ending", "value"), [("truncated", 2.0), ("terminated", 4 / 3)])
def test_values_bootstrap_through_a_time_out_and_not_through_an_ending(ending, value):
    learner = trained([Drip(ending)], 400, warm_up=6, updates=1, tau=0.3, rate=0.02)
    judged = learner.sac.head.judge(learner.sac.critics, torch.ones(1, 1), torch.zeros(1, 1))
    np.testing.assert_allclose(judged.values, value, atol=0.08)


def test_a_transition_leads_to_the_episodes_last_observation_not_the_next_ones_first():
    rows = trained([Drip(counts=True)], 4).replay.rows[:4].tolist()
    assert rows == [[0, 1, 0, 1, 1], [1, 2, 0, 1, 1], [2, 3, 0, 1, 1], [0, 1, 0, 1, 1]]


def test_lookahead_sums_rewards_within_an_episode_only():
    envs = [Drip("truncated", counts=True), Drip("terminated", counts=True)]
    rows = trained(envs, 8, lookahead=3).replay.rows[:8]
    timed_out = [[0, 3, 0, 1.75, 0.25], [1, 3, 0, 1.5, 0.5], [2, 3, 0, 1, 1], [0, 1, 0, 1, 1]]
    assert rows[0::2].tolist() == timed_out
    assert rows[1::2, -2:].tolist() == [[1.75, 0], [1.5, 0], [1, 0], [1, 1]]


def test_the_replay_keeps_the_newest():
    replay = trained([Drip(counts=True)], 5, replay=3).replay
    assert len(replay) == 3
    assert replay.rows[:, 0].tolist() == [0, 1, 2]
