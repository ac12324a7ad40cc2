"""Hindsight relabelling (arXiv 1707.01495): a move is a good one towards where it led."""

import numpy as np

from ...controller.arrays import AnyArray, Flags, Floats, Ints
from ...sim.tasks.reach import ReachTask
from ...sim.tasks.reward import Transition
from ...sim.tasks.task import Moved
from ..checkpoint import State

MEMORY = 12  # Ticks that a relabelled move may lie behind its new target.


class Hindsight:
    """Each tick, gives one recent move of every arm the tip's present place as its target.

    Moves keep their real length, though the step would have been shorter that near a target.
    """

    def __init__(self, task: ReachTask, seed: int) -> None:
        self._task, self._rng = task, np.random.default_rng([seed, 2])
        self._past: dict[str, AnyArray] = {}  # Each has shape (MEMORY, arms, ...).
        self._ticks = 0

    def relabel(
        self, start: Floats, end: Floats, action: AnyArray, step: Transition, ages: Ints
    ) -> tuple[Floats, Floats, AnyArray, Floats, Flags]:
        """Take a tick's observations and outcome; `ages` counts each episode's earlier ticks.

        Returns the relabelled observation, next observation, action, reward and termination.
        """
        task, count = self._task, self._task.chain.count
        latest = {"start": start[:, :count], "end": end[:, :count], "action": action}
        # The setpoints, where the environment shows them.
        latest |= {"start_rest": start[:, count + 3 :], "end_rest": end[:, count + 3 :]}
        # The terms that no target changes.
        latest |= {"strained": step.strained, "table": step.table, "blocked": step.blocked}
        old = self._recall(latest, ages)

        frames = task.chain.frames(np.stack([old["start"], old["end"], latest["end"]]))
        target = task.chain.tip_of(frames[2])
        body = task.shapes.body_gap(frames[1], target) < 0
        before = task.standing(old["start"], frames[0], target)
        moved = Moved(old["end"], frames[1], old["strained"], old["table"], body, old["blocked"])
        redone, _ = task.transition(before, moved, target)
        start, end = (
            np.hstack([old[name], target, old[f"{name}_rest"]], dtype=np.float32)
            for name in ("start", "end")
        )
        return start, end, old["action"], task.reward(redone), redone.ended

    def _recall(self, latest: dict[str, AnyArray], ages: Ints) -> dict[str, AnyArray]:
        """Remember the `latest` move of each arm, and pick a recent one from the same episode."""
        for name, values in latest.items():
            if name not in self._past:
                self._past[name] = np.zeros((MEMORY, *values.shape), values.dtype)
            self._past[name][self._ticks % MEMORY] = values
        back = self._rng.integers(np.minimum(ages + 1, MEMORY))
        chosen = (self._ticks - back) % MEMORY, np.arange(len(ages))
        self._ticks += 1
        return {name: values[chosen] for name, values in self._past.items()}

    def state(self) -> State:
        return {"past": self._past, "ticks": self._ticks, "rng": self._rng.bit_generator.state}

    def restore(self, state: State) -> None:
        self._past, self._ticks = state["past"], state["ticks"]
        self._rng.bit_generator.state = state["rng"]
