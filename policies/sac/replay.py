"""The replay buffer: one row a transition, so that a batch is a single gather."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...controller.arrays import AnyArray, Flags, Floats, Ints
from ...controller.errors import InputError
from ..checkpoint import State


class Batch(NamedTuple):
    """Transitions, with the batch along the last axis."""

    features: Tensor
    next_features: Tensor
    action: Tensor
    reward: Tensor
    # 0 where the episode terminated. Otherwise, time-outs included, γ for each step past the first.
    continues: Tensor


class Replay:
    def __init__(self, capacity: int, features: int, action: int, device: torch.device) -> None:
        self._widths = [features, features, action, 1, 1]
        try:
            self.rows = torch.empty(capacity, sum(self._widths), device=device)
        except RuntimeError as error:
            raise InputError(
                f"A replay of {capacity:,} transitions does not fit in memory."
            ) from error
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(
        self,
        features: Floats,
        next_features: Floats,
        action: AnyArray,
        reward: Floats,
        terminated: Flags,
    ) -> None:
        """Store transitions, batch first, over the oldest."""
        columns = [features, next_features, action, reward[:, None], ~terminated[:, None]]
        block = torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32))
        places = torch.arange(self.added, self.added + len(block)) % len(self.rows)
        self.rows.index_copy_(0, places.to(self.rows.device), block.to(self.rows.device))
        self.added += len(block)

    def look_ahead(self, ages: Ints, steps: int, gamma: float) -> None:
        """Carry up to `steps` − 1 earlier transitions of each episode on through its newest.

        `ages` counts the earlier ones, for each of the environments that were added last.
        """
        envs, back = np.nonzero(ages[:, None] > np.arange(steps - 1))
        newest = self.added - len(ages) + envs
        places = np.stack([newest, newest - (back + 1) * len(ages)]) % len(self.rows)
        chosen = torch.from_numpy(places).to(self.rows.device)
        new, old = self.rows[chosen]
        following = slice(self._widths[0], 2 * self._widths[0])
        old[:, following] = new[:, following]
        discounted = new[:, -2:] * (old[:, -1:] * gamma)
        discounted[:, 0] += old[:, -2]
        old[:, -2:] = discounted
        self.rows.index_copy_(0, chosen[1], old)

    def state(self) -> State:
        return {"rows": self.rows[: len(self)].numpy(force=True), "added": self.added}

    def restore(self, state: State) -> None:
        self.added = state["added"]
        self.rows[: len(self)] = torch.from_numpy(state["rows"])

    def sample(self, size: int, generator: torch.Generator) -> Batch:
        places = torch.randint(len(self), (size,), generator=generator, device=self.rows.device)
        columns = self.rows.index_select(0, places).T.split_with_sizes(self._widths)
        features, next_features, action, reward, continues = columns
        return Batch(features, next_features, action, reward[0], continues[0])
