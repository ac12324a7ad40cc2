"""The replay buffer: one row a transition, so that a batch is a single gather."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..controller.arrays import AnyArray, Flags, Floats


class Batch(NamedTuple):
    """Transitions, with the batch along the last axis."""

    features: Tensor
    next_features: Tensor
    action: Tensor
    reward: Tensor
    continues: Tensor  # 0 where the episode terminated; 1 otherwise, time-outs included.


class Replay:
    def __init__(self, capacity: int, features: int, action: int, device: torch.device) -> None:
        self._widths = [features, features, action, 1, 1]
        self.rows = torch.empty(capacity, sum(self._widths), device=device)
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

    def sample(self, size: int, generator: torch.Generator) -> Batch:
        places = torch.randint(len(self), (size,), generator=generator, device=self.rows.device)
        columns = self.rows.index_select(0, places).T.split_with_sizes(self._widths)
        features, next_features, action, reward, continues = columns
        return Batch(features, next_features, action, reward[0], continues[0])
