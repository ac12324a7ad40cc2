"""The training loop: step a vector environment, store, update."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from threadpoolctl import threadpool_limits

from ..controller.arrays import Floats
from ..controller.errors import InputError
from .heads import Head
from .replay import Replay
from .sac import Sac, SacSettings

Features = Callable[[Floats], Floats]  # (batch, observation) → float32 (batch, features)

RECENT_EPISODES = 500


@dataclass(frozen=True)
class Budget:
    """Environment steps, or seconds of learning. Only steps make a run repeatable."""

    steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        given = [amount for amount in (self.steps, self.seconds) if amount is not None]
        if len(given) != 1 or not 0 <= given[0] < float("inf"):
            raise InputError("Give either steps or seconds, as a finite number, 0 or more.")

    def used(self, steps: int, seconds: float) -> float:
        """The share spent, from 0 to 1."""
        spent, limit = (seconds, self.seconds) if self.steps is None else (steps, self.steps)
        return min(spent / limit, 1.0) if limit else 1.0


@contextmanager
def one_thread() -> Iterator[None]:
    """Small products gain little from more threads, and lose much when a core is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Adam's running means decay into denormals, which are many times slower.
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class Trainer:
    """SAC on `env`, which must reset within the step that ends an episode."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        features: Features,
        head: Head,
        settings: SacSettings,
        seed: int,
    ) -> None:
        self.env, self.features, self.settings = env, features, settings
        self._current = features(env.reset(seed=seed)[0])
        size = self._current.shape[1]
        self.sac = Sac(size, head, settings, seed)
        self.replay = Replay(settings.replay, size, head.action_size, self.sac.device)
        self.steps, self.seconds = 0, 0.0
        self._returns = np.zeros(env.num_envs)
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.successes: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def run(self, budget: Budget) -> Iterator[float]:
        """Learn until the budget is spent, yielding the share used after each round.

        Time that the caller spends between rounds does not count.
        """
        settings = self.settings
        with one_thread():
            while (used := budget.used(self.steps, self.seconds)) < 1:
                start = time.perf_counter()
                self._collect()
                if self.steps >= settings.warm_up:
                    rate = settings.rate * (1 - used * (1 - settings.final_rate))
                    for _ in range(settings.updates):
                        batch = self.replay.sample(settings.batch, self.sac.generator)
                        self.sac.update(batch, rate)
                self.seconds += time.perf_counter() - start
                yield budget.used(self.steps, self.seconds)

    def _collect(self) -> None:
        action = self.sac.act(self._current)
        observation, reward, terminated, truncated, info = self.env.step(action)
        ended = np.flatnonzero(terminated | truncated)
        # The transition leads to where the episode ended, not to the next episode's start.
        last = [np.stack(info["final_obs"][ended])] if len(ended) else []
        features = self.features(np.concatenate([observation, *last]))
        current = features[: len(observation)]
        following = current.copy()
        following[ended] = features[len(observation) :]
        self.replay.add(self._current, following, action, reward, terminated)
        self._current = current
        self.steps += len(observation)

        self._returns += reward
        self.returns.extend(self._returns[ended].tolist())
        self._returns[ended] = 0
        if "is_success" in info.get("final_info", ()):
            self.successes.extend(info["final_info"]["is_success"][ended].tolist())

    def scalars(self) -> dict[str, float]:
        """Where learning stands. Episode figures are of recent exploring episodes."""
        recent = {"return": self.returns, "success": self.successes}
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "alpha": float(self.sac.log_alpha.exp()),
            "entropy": float(self.sac.entropy),
            "critic_loss": float(self.sac.td_error.square().mean()),
            **{name: float(np.mean(values)) for name, values in recent.items() if values},
        }
