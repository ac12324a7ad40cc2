"""The training loop: step a vector environment, store, update."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, Protocol, cast

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from threadpoolctl import threadpool_limits

from ...controller.arrays import AnyArray, Flags, Floats, Ints
from ...controller.errors import InputError
from ..budget import Budget as Budget
from ..checkpoint import State
from .agent import Sac, SacSettings
from .heads import Head
from .replay import Replay
from .scaler import Scaler

Features = Callable[[Floats], Floats]  # (batch, observation) → float32 (batch, features)
Info = dict[str, Any]

RECENT_EPISODES = 500


class Restorable(Protocol):
    """What checkpoints need of a vector environment."""

    def state(self) -> State: ...

    def restore(self, state: State) -> Floats:
        """Go back to `state`, and return the observations there."""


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
    """SAC on `env`, which must reset within the step that ends an episode. `hints` are `Sac`'s."""

    helper: Executor | None = None  # If set, it steps `env` while the networks learn.

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        features: Features,
        head: Head,
        settings: SacSettings,
        seed: int,
        hints: int = 0,
    ) -> None:
        if settings.replay < (least := 2 * env.num_envs * settings.lookahead):
            raise InputError(f"sac.replay must be at least {least}.")
        self.env, self.features, self.settings = env, features, settings
        self._current = features(env.reset(seed=seed)[0])
        size = self._current.shape[1]
        self.sac = Sac(size, head, settings, seed, hints)
        self.replay = Replay(settings.replay, size, head.action_size, self.sac.device)
        self.scaler = Scaler(size, settings.normalise) if settings.normalise else None
        self.steps, self.seconds = 0, 0.0
        self._ages = np.zeros(env.num_envs, np.int64)  # Steps since each episode began.
        self._returns = np.zeros(env.num_envs)
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.successes: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def run(self, budget: Budget) -> Generator[float, None, None]:
        """Learn until the budget is spent, yielding the share used after each round.

        Time that the caller spends between rounds does not count.
        """
        with one_thread():
            while (used := budget.used(self.steps, self.seconds)) < 1:
                start = time.perf_counter()
                with torch.inference_mode():  # Spares every operation autograd's bookkeeping.
                    self._round(used)
                self.seconds += time.perf_counter() - start
                yield budget.used(self.steps, self.seconds)

    def _round(self, used: float) -> None:
        action = self.sac.act(self.scaled(self._current))
        if self.helper is None:
            self._store(action, *self._step(action))
            self._update(used)
        else:
            # The two share nothing, so the result does not depend on which ends first.
            stepped = self.helper.submit(self._step, action)
            self._update(used)
            self._store(action, *stepped.result())

    def _update(self, used: float) -> None:
        settings = self.settings
        rate = settings.rate * (1 - used * (1 - settings.final_rate))
        for _ in range(settings.updates if self.steps >= max(settings.warm_up, 1) else 0):
            batch = self.replay.sample(settings.batch, self.sac.generator)
            self.sac.update(self.scaler.batch(batch) if self.scaler else batch, rate)

    def scaled(self, features: AnyArray, xp: Any = np) -> AnyArray:
        """Features as the networks take them."""
        return self.scaler.features(features, xp) if self.scaler else features

    def act_greedily(self, observations: Floats) -> AnyArray:
        return self.sac.act_greedily(self.scaled(self.features(observations)))

    def _step(self, action: AnyArray) -> tuple[Floats, Floats, Floats, Flags, Ints, Info]:
        """The features to go on from, those that `action` led to, and the rest of its outcome."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        ended = np.flatnonzero(terminated | truncated)
        # The transition leads to where the episode ended, not to the next episode's start.
        last = [np.stack(info["final_obs"][ended])] if len(ended) else []
        features = self.features(np.concatenate([observation, *last]))
        current = np.ascontiguousarray(features[: len(observation)])
        following = current.copy()
        following[ended] = features[len(observation) :]
        return current, following, reward, terminated, ended, info

    def _store(
        self,
        action: AnyArray,
        current: Floats,
        following: Floats,
        reward: Floats,
        terminated: Flags,
        ended: Ints,
        info: Info,
    ) -> None:
        earlier = self.replay.added
        self.replay.add(self._current, following, action, reward, terminated)
        self._store_more(action)
        if self.settings.lookahead > 1:
            ages = np.zeros(self.replay.added - earlier, np.int64)
            ages[: len(self._ages)] = self._ages
            self.replay.look_ahead(ages, self.settings.lookahead, self.settings.gamma)
        if self.scaler:
            self.scaler.observe(self._current, reward)
        self._current = current
        self._ages += 1
        self._ages[ended] = 0
        self.steps += len(current)

        self._returns += reward
        self.returns.extend(self._returns[ended].tolist())
        self._returns[ended] = 0
        if "is_success" in info.get("final_info", ()):
            self.successes.extend(info["final_info"]["is_success"][ended].tolist())

    def _store_more(self, action: AnyArray) -> None:
        """For a subclass to add transitions of its own making, as many each round."""

    def state(self) -> State:
        """All that `restore` needs to go on exactly as if nothing had happened."""
        return {
            "sac": self.sac.state(),
            "replay": self.replay.state(),
            "scaler": self.scaler and self.scaler.state(),
            "env": cast(Restorable, self.env).state(),
            "clock": [self.steps, self.seconds],
            "episodes": [self._ages, self._returns, list(self.returns), list(self.successes)],
        }

    def restore(self, state: State) -> None:
        self.sac.restore(state["sac"])
        self.replay.restore(state["replay"])
        if self.scaler:
            self.scaler.restore(state["scaler"])
        self._current = self.features(cast(Restorable, self.env).restore(state["env"]))
        self.steps, self.seconds = state["clock"]
        self._ages, self._returns, returns, successes = state["episodes"]
        self.returns = deque(returns, RECENT_EPISODES)
        self.successes = deque(successes, RECENT_EPISODES)

    def scalars(self) -> dict[str, float]:
        """Where learning stands. Episode figures are of recent exploring episodes."""
        recent: dict[str, Any] = {"return": self.returns, "success": self.successes}
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "alpha": float(self.sac.log_alpha.exp()),
            "entropy": float(self.sac.entropy),
            "critic_loss": float(self.sac.td_error.square().mean()),
            **{name: float(np.mean(values)) for name, values in recent.items() if values},
        }
