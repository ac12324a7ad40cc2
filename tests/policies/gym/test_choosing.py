import gymnasium
import numpy as np
import pytest

from armlet.policies.gym.choosing import best_of
from armlet.policies.gym.copies import Copies


class Ledge(gymnasium.Env):
    """Action 1 earns a little more, but falls at once from one start in 200."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.slippery = seed % 200 == 100
        return np.zeros(1, "f"), {}

    def step(self, action):
        return np.zeros(1, "f"), 1 + action / 1000, bool(action and self.slippery), False, {}


@pytest.mark.parametrize(("length", "episodes", "chosen"), [(500, 20, 0), (500, 2, 1), (50, 20, 1)])
def test_rare_early_falls_count_against_a_policy_with_long_episodes(length, episodes, chosen):
    players = Copies([gymnasium.wrappers.TimeLimit(Ledge(), length) for _ in range(4)])

    def adopt(action):
        return lambda rows: np.full(len(rows), action)

    assert best_of([0, 1], adopt, players, episodes, first_seed=0) == chosen
