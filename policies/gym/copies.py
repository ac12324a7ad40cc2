"""Copies of any Gymnasium environment, stepped together and restorable without pickle."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import VectorEnv

from ...controller.arrays import AnyArray, Flags, Floats
from ...controller.errors import InputError
from ..checkpoint import State
from .spaces import Actions, Observations

# Training episodes take seeds from here up, so evaluation, below it, always meets fresh ones.
FIRST_TRAINING_SEED = 2**40


class Copies(VectorEnv[Any, Any, Any]):
    """Takes a learner's action rows and returns packed observations. It resets within a step.

    Every episode has a seed of its own, so its seed and actions say all about where it stands.
    """

    def __init__(self, envs: Sequence[Env[Any, Any]], bins: int | None = None) -> None:
        self.envs, self.num_envs = envs, len(envs)
        self.observations = Observations(envs[0].observation_space)
        self.actions = Actions(envs[0].action_space, bins)
        self.rows = np.zeros((len(envs), len(self.observations.sizes)), np.float32)
        self._seeds = np.zeros(len(envs), np.int64)
        self._taken: list[list[AnyArray]] = [[] for _ in envs]

    def _begin(self, copy: int, seed: int) -> None:
        self._seeds[copy], self._taken[copy] = seed, []
        self.rows[copy] = self.observations.pack(self.envs[copy].reset(seed=seed)[0])

    def begin_next(self, copy: int) -> None:
        self._begin(copy, int(self._seeds[copy]) + self.num_envs)

    def advance(self, copy: int, action: AnyArray) -> tuple[float, bool, bool, dict[str, Any]]:
        """Step one copy with a decoded action and no reset. Its observation is then in `rows`."""
        self._taken[copy].append(action)
        observation, reward, terminated, truncated, info = self.envs[copy].step(action)
        self.rows[copy] = self.observations.pack(observation)
        return float(reward), terminated, truncated, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, Any]:
        first = FIRST_TRAINING_SEED + int(np.random.default_rng(seed).integers(2**60))
        for copy in range(self.num_envs):
            self._begin(copy, first + copy)
        return self.rows.copy(), {}

    def step(self, actions: AnyArray) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        outcomes = [self.advance(*pair) for pair in enumerate(self.actions.decode(actions))]
        rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
        reward, ended = np.array(rewards), np.logical_or(terminated, truncated)
        if not np.isfinite(self.rows.sum() + reward.sum()):
            raise InputError("The environment gave an observation or reward that is not finite.")
        info: dict[str, Any] = {"final_obs": self.rows.copy()}
        for copy in np.flatnonzero(ended).tolist():
            self.begin_next(copy)
            if "is_success" in infos[copy]:
                info["final_info"] = {"is_success": np.array([_won(each) for each in infos])}
        return (
            self.rows.copy(),
            reward,
            np.array(terminated, bool),
            np.array(truncated, bool),
            info,
        )

    def play(
        self,
        policy: Callable[[Floats], AnyArray],
        episodes: int,
        first_seed: int,
        steps: float = math.inf,
        longest: float = math.inf,
    ) -> tuple[Floats, Floats, Floats | None]:
        """Whole episodes of `policy`, which maps packed observations to decoded actions.

        No more are begun once `steps` were played, and each is cut off at `longest`. Returns each
        one's return, length and, where the environment reports it, success.
        """
        returns, lengths, successes = np.zeros(episodes), np.zeros(episodes), []
        playing = {copy: copy for copy in range(min(episodes, self.num_envs))}
        waiting = iter(range(len(playing), episodes))
        for copy in playing:
            self._begin(copy, first_seed + copy)
        while copies := list(playing):
            for copy, action in zip(copies, policy(self.rows[copies]), strict=True):
                reward, terminated, truncated, info = self.advance(copy, action)
                returns[playing[copy]] += reward
                if terminated or truncated or len(self._taken[copy]) >= longest:
                    lengths[playing.pop(copy)] = len(self._taken[copy])
                    steps -= len(self._taken[copy])
                    successes += [_won(info)] if "is_success" in info else []
                    if steps > 0 and (episode := next(waiting, None)) is not None:
                        playing[copy] = episode
                        self._begin(copy, first_seed + episode)
        played = lengths > 0
        return returns[played], lengths[played], np.array(successes, float) if successes else None

    def state(self) -> State:
        taken = {f"taken{copy}": np.array(actions) for copy, actions in enumerate(self._taken)}
        return {"seeds": self._seeds, **taken}

    def restore(self, state: State) -> Floats:
        """Play each episode again up to where it was. Returns the observations there."""
        for copy, seed in enumerate(state["seeds"].tolist()):
            self._begin(copy, seed)
            for action in state[f"taken{copy}"]:
                if any(self.advance(copy, action)[1:3]):  # It has randomness that no seed sets.
                    self._begin(copy, seed)
                    break
        return self.rows.copy()

    def close_extras(self, **_: Any) -> None:
        for env in self.envs:
            env.close()


def _won(info: dict[str, Any]) -> bool:
    return bool(info.get("is_success"))
