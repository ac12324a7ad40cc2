"""Hindsight relabelling (arXiv 1707.01495): a move is a good one towards where it led."""

import numpy as np

from ...controller.arrays import AnyArray, Flags, Floats, Ints
from ...sim.tasks.reach import ReachVectorEnv
from ...sim.tasks.reward import Transition
from ..checkpoint import State

MEMORY = 12  # Ticks that a relabelled move may lie behind its new target.


class Hindsight:
    """Each tick, gives one recent move of every arm the tip's present place as its target.

    Moves keep their real length, though the step would have been shorter that near a target.
    """

    def __init__(self, env: ReachVectorEnv, seed: int) -> None:
        self._env, self._rng = env, np.random.default_rng([seed, 2])
        self._past: dict[str, AnyArray] = {}  # Each has shape (MEMORY, arms, ...).
        self._ticks = 0

    def relabel(
        self, start: Floats, end: Floats, action: AnyArray, step: Transition, ages: Ints
    ) -> tuple[Floats, Floats, AnyArray, Floats, Flags]:
        """Take a tick's observations and outcome; `ages` counts each episode's earlier ticks.

        Returns the relabelled observation, next observation, action, reward and termination.
        """
        env, count = self._env, self._env.chain.count
        latest = {"start": start[:, :count], "end": end[:, :count], "action": action}
        # The setpoints, where the task shows them.
        latest |= {"start_rest": start[:, count + 3 :], "end_rest": end[:, count + 3 :]}
        for name, values in (latest | step._asdict()).items():
            if name not in self._past:
                self._past[name] = np.zeros((MEMORY, *values.shape), values.dtype)
            self._past[name][self._ticks % MEMORY] = values
        back = self._rng.integers(np.minimum(ages + 1, MEMORY))
        chosen = (self._ticks - back) % MEMORY, np.arange(len(ages))
        old = {name: values[chosen] for name, values in self._past.items()}
        self._ticks += 1

        frames = env.chain.frames(np.stack([old["start"], old["end"], latest["end"]]))
        *tips, target = env.chain.tip_of(frames)
        before, after = np.linalg.norm(tips - target, axis=-1)
        crowded = env.crowding(frames[1], target)
        body = env.shapes.body_gap(frames[1], target) < 0
        hit = (after < env.tolerance) & ~old["table"] & ~body
        distances = {"before": before / env.chain.reach, "after": after / env.chain.reach}
        turned = env.bearing(old["start"], target) - env.bearing(old["end"], target)
        changed = {"hit": hit, "body": body, "crowded": crowded, "turned": turned}
        redone: dict[str, AnyArray] = old | distances | changed
        reward = env.reward(Transition(*(redone[name] for name in Transition._fields)))
        start, end = (
            np.hstack([old[name], target, old[f"{name}_rest"]], dtype=np.float32)
            for name in ("start", "end")
        )
        return start, end, old["action"], reward, hit | old["table"] | body

    def state(self) -> State:
        return {"past": self._past, "ticks": self._ticks, "rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._past, self._ticks = state["past"], state["ticks"]
        self._rng.bit_generator.state = state["rng"]
