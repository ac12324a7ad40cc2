"""Bringing any task's features and rewards to sizes that one set of defaults suits."""

from typing import Any

import numpy as np
import torch

from ...controller.arrays import AnyArray, Floats
from ..checkpoint import State
from .replay import Batch

CLIP = 10.0  # Standard deviations. A feature that has hardly varied yet must not swamp the rest.
FLOOR = 1e-3  # Added to each standard deviation.


class Scaler:
    """Running moments of all that was seen. The replay keeps raw values, scaled as they leave."""

    def __init__(self, features: int, reward_size: float) -> None:
        self._reward_size = reward_size
        # Of the features and, last, the reward.
        self._count, self._sums, self._squares = 0, np.zeros(features + 1), np.zeros(features + 1)
        self._mean, self._gain = np.zeros(features, np.float32), np.ones(features, np.float32)
        self._reward_gain = 1.0

    def observe(self, features: Floats, reward: Floats) -> None:
        values = np.concatenate([features, reward[:, None]], axis=1, dtype=np.float64)
        self._count += len(values)
        self._sums += values.sum(0)
        self._squares += (values * values).sum(0)
        self._refresh()

    def _refresh(self) -> None:
        mean, square = self._sums / self._count, self._squares / self._count
        deviation = np.sqrt(np.abs(square - mean * mean))
        self._mean = mean[:-1].astype(np.float32)
        self._gain = (1 / (deviation[:-1] + FLOOR)).astype(np.float32)
        # Rewards are not centred: that would change what ending an episode is worth.
        self._reward_gain = self._reward_size / (float(np.sqrt(square[-1])) or 1.0)

    def features(self, features: AnyArray, xp: Any = np) -> AnyArray:
        """Scale features, or the first of them, batch first, in any array namespace."""
        count = features.shape[1]
        scaled = (features - xp.asarray(self._mean[:count])) * xp.asarray(self._gain[:count])
        return xp.minimum(xp.maximum(scaled, -CLIP), CLIP)

    def batch(self, batch: Batch) -> Batch:
        """Scale a batch in place."""
        device = batch.reward.device
        mean, gain = (
            torch.from_numpy(part[:, None]).to(device) for part in (self._mean, self._gain)
        )
        for features in (batch.features, batch.next_features):
            features.sub_(mean).mul_(gain).clamp_(-CLIP, CLIP)
        batch.reward.mul_(self._reward_gain)
        return batch

    def state(self) -> State:
        return {"count": self._count, "sums": self._sums, "squares": self._squares}

    def restore(self, state: State) -> None:
        self._count, self._sums, self._squares = state["count"], state["sums"], state["squares"]
        if self._count:
            self._refresh()
