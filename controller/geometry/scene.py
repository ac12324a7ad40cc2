"""What stands around the arm."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import AnyArray
from ..description.spec import ArmSpec, Box, KeepOut


@dataclass(frozen=True)
class Scene:
    """The table and the keep-out boxes, in the arm's base frame."""

    table_height: float  # [m]
    boxes: tuple[KeepOut, ...] = ()

    @classmethod
    def of(cls, spec: ArmSpec) -> Self:
        """The scene that an arm file lists."""
        return cls(spec.table.height, spec.keep_out)


def box_offsets(points: AnyArray, box: Box, dtype: DTypeLike, xp: Any = np) -> AnyArray:
    """How far `points` [..., 3, K] lie beyond the box on each axis [m]; negative within it."""
    lower = np.array(box.lower, dtype)[:, None]
    upper = np.array(box.upper, dtype)[:, None]
    centre = xp.asarray((lower + upper) / 2)
    half_size = xp.asarray((upper - lower) / 2)
    return xp.abs(points - centre) - half_size


def box_distance(points: AnyArray, box: Box, dtype: DTypeLike, xp: Any = np) -> AnyArray:
    """Signed distance [m] from `points` [..., 3, K] to the box, shape [..., K]."""
    beyond = box_offsets(points, box, dtype, xp)
    outside = xp.sqrt(xp.sum(xp.maximum(beyond, 0.0) ** 2, axis=-2))
    inside = xp.minimum(xp.max(beyond, axis=-2), 0.0)
    return outside + inside
