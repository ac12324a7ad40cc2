"""An arm's task as a learner needs it: open to continuous actions, and able to score a policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...controller.arrays import AnyArray, Flags, Floats, Ints
from ...sim.tasks.arms import ArmVectorEnv
from ...sim.tasks.reach import ReachTask
from ..sac.gaussian import GaussianHead


def three_bins(values: AnyArray, xp: Any = np) -> AnyArray:
    """Equal thirds of −1 to 1 → left, stay, right."""
    return xp.astype(values > -1 / 3, xp.int64) + xp.astype(values > 1 / 3, xp.int64)


class BinnedHead(GaussianHead):
    """Continuous SAC whose actions are cut into three bins only as they reach the arm."""

    def greedy(self, outputs: AnyArray, xp: Any) -> AnyArray:
        return three_bins(super().greedy(outputs, xp), xp)


class LearnerEnv(ArmVectorEnv[ReachTask]):
    """With `show_setpoint`, observations end with the N setpoints, which no policy may use."""

    show_setpoint = False

    def _observation(self) -> Floats:
        shown = super()._observation()
        return np.hstack([shown, self.setpoint], dtype=np.float32) if self.show_setpoint else shown

    def advance(self, actions: AnyArray) -> tuple[Floats, Floats, Flags, Flags, Flags]:
        start = self._observation()
        outcome = super().advance(three_bins(actions) if actions.dtype.kind == "f" else actions)
        self.last_move = start, outcome[0]
        return outcome

    def hit_rate(self, policy: Callable[[Floats], Ints], seed: int) -> float:
        """Play one episode on every arm; return the share that hit."""
        observation = self.reset(seed=seed)[0]
        playing, hits = np.ones(self.num_envs, dtype=bool), 0
        while playing.any():
            observation, _, terminated, truncated, hit = self.advance(policy(observation))
            hits += int((hit & playing).sum())
            playing &= ~(terminated | truncated)
        return hits / self.num_envs
