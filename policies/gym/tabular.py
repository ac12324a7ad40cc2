"""SARSA and Q-learning (Sutton and Barto, sections 6.4 and 6.5)."""

import math
import time
from collections import deque
from collections.abc import Generator
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from ...controller.arrays import AnyArray, Floats
from ...controller.errors import InputError
from ..budget import Budget
from ..checkpoint import State
from .copies import Copies

MAX_ENTRIES = 5_000_000
ROUND = 250  # Steps between looks at the budget.
RECENT_EPISODES = 500

Portion = Annotated[float, Meta(gt=0, le=1)]


class TabularSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """`epsilon` and `rate` fall geometrically to their final values over the budget."""

    gamma: Annotated[float, Meta(ge=0, le=1)] = 0.99
    epsilon: Portion = 1.0
    final_epsilon: Portion = 0.05
    rate: Portion = 0.2
    final_rate: Portion = 0.005


class Tabular:
    """An ε-greedy learner of one value for each state and action, on `env`'s first copy."""

    def __init__(
        self,
        env: Copies,
        algo: Literal["sarsa", "q-learning"],
        settings: TabularSettings,
        seed: int,
    ) -> None:
        sizes, choices = env.observations.sizes, env.actions.sizes
        if not all(sizes):
            raise InputError(f"{algo} needs discrete observations; these are not. Use --algo sac.")
        if choices is None:
            raise InputError(f"{algo} needs discrete actions. Cut these up with --bins.")
        shape = math.prod(sizes), math.prod(choices)
        if math.prod(shape) > MAX_ENTRIES:
            raise InputError(
                f"A table of {shape[0]:,} × {shape[1]:,} is too large. Use --algo sac."
            )
        self.env, self.on_policy, self.settings = env, algo == "sarsa", settings
        self.q = np.zeros(shape)
        self._strides = np.array([math.prod(sizes[k + 1 :]) for k in range(len(sizes))], np.float32)
        self._first = float(self._strides @ env.observations.starts)
        # Each column of the table as an action of the environment.
        self.actions = env.actions.decode(np.array(list(np.ndindex(*choices))))
        self.rng = np.random.default_rng(seed)
        self.steps, self.seconds, self.epsilon = 0, 0.0, settings.epsilon
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._state = int(self.states(env.reset(seed=seed)[0])[0])
        self._action, self._return = int(self.rng.integers(shape[1])), 0.0

    def states(self, observations: AnyArray, xp: Any = np) -> AnyArray:
        """Packed observations (batch, numbers) → rows of the table."""
        return xp.astype(observations @ xp.asarray(self._strides) - self._first, xp.int64)

    def policy(self) -> AnyArray:
        """The greedy action for each row of the table."""
        return self.actions[self.q.argmax(axis=1)]

    def run(self, budget: Budget) -> Generator[float, None, None]:
        """Learn until the budget is spent, yielding the share used after each round."""
        settings = self.settings
        while (used := budget.used(self.steps, self.seconds)) < 1:
            start = time.perf_counter()
            self.epsilon = settings.epsilon ** (1 - used) * settings.final_epsilon**used
            rate = settings.rate ** (1 - used) * settings.final_rate**used
            steps = ROUND if budget.steps is None else min(ROUND, budget.steps - self.steps)
            for draw, fresh_draw in self.rng.random((steps, 2)).tolist():
                self._step(rate, draw, fresh_draw)
            self.steps += steps
            self.seconds += time.perf_counter() - start
            yield budget.used(self.steps, self.seconds)

    def _choose(self, values: list[float], draw: float) -> int:
        """ε-greedy. One uniform `draw` decides whether to explore, and then among what."""
        if draw < self.epsilon:
            return int(draw / self.epsilon * len(values))
        most = max(values)
        best = [action for action, value in enumerate(values) if value == most]
        return best[int((draw - self.epsilon) / (1 - self.epsilon) * len(best))]

    def _row(self) -> int:
        return int(self.env.rows[0].dot(self._strides) - self._first)

    def _step(self, rate: float, draw: float, fresh_draw: float) -> None:
        reward, terminated, truncated, _ = self.env.advance(0, self.actions[self._action])
        state = self._row()
        values = self.q[state].tolist()
        action = self._choose(values, draw)
        # SARSA values the action that it will take; Q-learning the best. A time-out is no ending.
        ahead = 0.0 if terminated else values[action] if self.on_policy else max(values)
        known = self.q.item(self._state, self._action)
        self.q[self._state, self._action] = known + rate * (
            reward + self.settings.gamma * ahead - known
        )
        self._return += reward
        if terminated or truncated:
            self.returns.append(self._return)
            self.env.begin_next(0)
            state, self._return = self._row(), 0.0
            action = self._choose(self.q[state].tolist(), fresh_draw)
        self._state, self._action = state, action

    def act_greedily(self, observations: Floats) -> AnyArray:
        """Packed observations → the environment's actions."""
        return self.actions[self.q[self.states(observations)].argmax(axis=1)]

    def scalars(self) -> dict[str, float]:
        """Where learning stands. The return is of recent exploring episodes."""
        recent = {"return": float(np.mean(self.returns))} if self.returns else {}
        return {"steps": self.steps, "seconds": self.seconds, "epsilon": self.epsilon, **recent}

    def state(self) -> State:
        return {
            "q": self.q,
            "rng": self.rng.bit_generator.state,
            "env": self.env.state(),
            "place": [self.steps, self.seconds, self._action, self._return, list(self.returns)],
        }

    def restore(self, state: State) -> None:
        self.q[:] = state["q"]
        self.rng.bit_generator.state = state["rng"]
        self._state = int(self.states(self.env.restore(state["env"]))[0])
        self.steps, self.seconds, self._action, self._return, returns = state["place"]
        self.returns = deque(returns, RECENT_EPISODES)
