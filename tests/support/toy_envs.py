"""Tiny tasks whose right answers are known."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces


class Drip(gymnasium.Env):
    """Pays 1 a step for three steps, then ends as `ending` says. Starts look like no other step."""

    observation_space = spaces.Box(0.0, 3.0, (1,))
    action_space = spaces.Discrete(1)

    def __init__(self, ending="truncated", counts=False):
        self.ending, self.counts = ending, counts

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        over = self.age == 3
        seen = np.full(1, self.age if self.counts else 1, np.float32)
        return (
            seen,
            1.0,
            over and self.ending == "terminated",
            over and self.ending == "truncated",
            {},
        )


class Match(gymnasium.Env):
    """One step: the second of two cues asks for the highest action, the first for the lowest."""

    ACTIONS = {  # noqa: RUF012
        "box": (spaces.Box(np.float32([[1, -5]]), np.float32([[3, 0]])), [[1, -5]], [[3, 0]]),
        "discrete": (spaces.Discrete(3, start=-1), -1, 1),
        "multi": (spaces.MultiDiscrete([2, 4], start=[5, 0]), [5, 0], [6, 3]),
        "binary": (spaces.MultiBinary(2), [0, 0], [1, 1]),
        "unbounded": (spaces.Box(-np.inf, np.inf, (1,)), 0, 0),
        "nested": (spaces.Tuple([spaces.Discrete(2)]), 0, 0),
    }

    def __init__(self, actions="discrete", fault=None):
        self.action_space, *self.wanted = self.ACTIONS[actions]
        self.observation_space = spaces.Dict(
            cue=spaces.Discrete(2, start=7), noise=spaces.Discrete(3)
        )
        if fault == "text":
            self.observation_space = spaces.Text(5)
        if fault == "picture":
            self.observation_space = spaces.Box(0, 255, (96, 96, 3), np.uint8)
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"cue": 7 + self.np_random.integers(2), "noise": self.np_random.integers(3)}
        return self.seen, {}

    def step(self, action):
        if self.fault == "crash":
            os._exit(1)
        if self.fault == "raise":
            raise RuntimeError("=the task broke")
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        miss = np.abs(action - np.array(self.wanted[self.seen["cue"] - 7])).sum()
        return self.seen, np.nan if self.fault == "not-finite" else -float(miss), True, False, {}


gymnasium.register("Match-v0", Match)
