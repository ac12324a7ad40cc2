"""Gymnasium's spaces as the arrays that learners work on.

`features` and `decode` take an array namespace, so training and the exported graph share them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ...controller.arrays import AnyArray, Floats
from ...controller.errors import InputError

MAX_FEATURES = 4096  # More than this is a picture, which these networks cannot learn from.

Space = spaces.Space[Any]


def _leaves(space: Space, value: Any) -> Iterator[tuple[Space, Any]]:
    """The parts of a Tuple or Dict space in order, each with its part of `value`, if given."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        for key in keys:
            yield from _leaves(space[key], None if value is None else value[key])
    else:
        yield space, value


def _choices(space: Space) -> tuple[list[int], list[int]] | None:
    """For each number of a discrete space, how many values it takes, and the first."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)], [int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist(), space.start.ravel().tolist()
    if isinstance(space, spaces.MultiBinary):
        count = int(np.prod(space.shape))
        return [2] * count, [0] * count
    return None


class Observations:
    """An observation's numbers in one float32 row, whatever its nesting."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.sizes: list[int] = []  # Values that each number takes; 0 where it is continuous.
        self.starts: list[int] = []
        for leaf, _ in _leaves(space, None):
            if isinstance(leaf, spaces.Box):
                zeros = [0] * int(np.prod(leaf.shape))
                sizes, starts = zeros, zeros
            elif choices := _choices(leaf):
                sizes, starts = choices
            else:
                raise InputError(
                    f"Its observations include {type(leaf).__name__}; armlet learns from Box, "
                    "Discrete, MultiDiscrete and MultiBinary, alone or in a Tuple or Dict."
                )
            self.sizes += sizes
            self.starts += starts
        self.feature_count = sum(max(size, 1) for size in self.sizes)
        self._nested = isinstance(space, spaces.Dict | spaces.Tuple)

    def pack(self, observation: Any) -> AnyArray:
        if self._nested:
            return np.concatenate([np.ravel(part) for _, part in _leaves(self.space, observation)])
        return np.ravel(observation)

    def features(self, rows: AnyArray, xp: Any = np) -> AnyArray:
        """Continuous numbers as they are, and one flag for each value of a discrete one."""
        if not any(self.sizes):
            return rows
        parts = []
        for column, (size, start) in enumerate(zip(self.sizes, self.starts, strict=True)):
            number = rows[:, column : column + 1]
            values = xp.asarray(np.arange(start, start + size, dtype=np.float32))
            parts.append(xp.astype(number == values, xp.float32) if size else number)
        return xp.concat(parts, axis=1)


class Actions:
    """Turns a learner's rows into an environment's actions.

    A row holds indices from 0 where `sizes` lists the choices, and else numbers from −1 to 1.
    `bins` cuts each continuous action into that many evenly spaced values, ends included.
    """

    def __init__(self, space: Space, bins: int | None = None) -> None:
        self.sizes: list[int] | None = None
        self._scale: Floats | None = None
        self._offset: AnyArray
        if choices := _choices(space):
            if bins is not None:
                raise InputError(f"Its actions, {space}, are discrete already: leave out --bins.")
            self.sizes, self._offset = choices[0], np.array(choices[1])
        elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            if not space.is_bounded():
                raise InputError(f"Its actions, {space}, need finite bounds.")
            low, high = space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32)
            self._low, self._high = low, high
            if bins is None:
                self._scale, self._offset = (high - low) / 2, (high + low) / 2
            else:
                self.sizes = [bins] * len(low)
                self._scale, self._offset = (high - low) / (bins - 1), low
        else:
            raise InputError(
                f"Its actions are {space}; armlet learns Discrete, MultiDiscrete, MultiBinary "
                "and bounded floating-point Box actions."
            )
        self.count, self._shape = len(self._offset), space.shape or ()

    def decode(self, rows: AnyArray, xp: Any = np) -> AnyArray:
        """(batch, count) → (batch, *the space's shape): float32 for a Box, else int64."""
        if self._scale is None:
            actions = rows + xp.asarray(self._offset)
        else:
            actions = xp.astype(rows, xp.float32) * xp.asarray(self._scale)
            actions = xp.minimum(actions + xp.asarray(self._offset), xp.asarray(self._high))
            actions = xp.maximum(actions, xp.asarray(self._low))  # Rounding can pass a bound.
        return xp.reshape(actions, (-1, *self._shape))
