"""What stands around the arm."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import AnyArray, Floats
from ..description.spec import MAX_KEEP_OUTS, ArmSpec, Box, KeepOut, Point
from ..description.units import box_slip
from ..errors import InputError
from .kinematics import Chain

# The corners of a box that is too far under the table to matter, for a policy's empty slots [m].
NO_BOX = np.array([0.0, 0.0, -50.0, 0.0, 0.0, -50.0], np.float32)


@dataclass(frozen=True)
class Scene:
    """The table and the keep-out boxes, in the arm's base frame."""

    table_height: float  # [m]
    boxes: tuple[KeepOut, ...] = ()

    @classmethod
    def of(cls, spec: ArmSpec) -> Self:
        """The scene that an arm file lists."""
        return cls(spec.table.height, spec.keep_out)

    @cached_property
    def corners(self) -> Floats:
        """As a policy is told of the boxes: each one's lower and upper, float32 (K or 1, 6) [m]."""
        corners = [box.lower + box.upper for box in self.boxes]
        return np.array(corners, np.float32) if corners else NO_BOX[None]

    def with_box(self, spec: ArmSpec, name: str, lower: Point, upper: Point) -> Self:
        """This scene and a box, in place of any that was added as `name`. Raises InputError."""
        if not (isinstance(name, str) and name):
            raise InputError(f"A box needs a name as its first argument, not {name!r}.")
        corners = f"lower = {list(lower)} and upper = {list(upper)}"
        if not all(-math.inf < a < b < math.inf for a, b in zip(lower, upper, strict=True)):
            raise InputError(f"Box {name} needs finite lower < upper on every axis, not {corners}.")
        box = KeepOut(lower, upper, name)
        if slip := box_slip(spec, Chain(spec), box):
            raise InputError(f"Box {slip}")
        boxes = (*spec.keep_out, *self._added_but(spec, name), box)
        if len(boxes) > MAX_KEEP_OUTS:
            raise InputError(f"There are already {MAX_KEEP_OUTS} boxes; remove one.")
        return replace(self, boxes=boxes)

    def without_box(self, spec: ArmSpec, name: str) -> Self:
        """This scene less the box that was added as `name`. Raises InputError."""
        boxes = (*spec.keep_out, *self._added_but(spec, name))
        if len(boxes) == len(self.boxes):
            added = ", ".join(box.name for box in boxes[len(spec.keep_out) :]) or "none"
            raise InputError(f"No box was added as {name!r}. Those that were: {added}.")
        return replace(self, boxes=boxes)

    def _added_but(self, spec: ArmSpec, name: str) -> list[KeepOut]:
        if any(box.name == name for box in spec.keep_out):
            raise InputError(
                f"The box {name!r} is the arm file's, and only the file can change it."
            )
        return [box for box in self.boxes[len(spec.keep_out) :] if box.name != name]


def gaps_to_boxes(centres: Floats, radii: Floats, corners: Floats) -> Floats:
    """The narrowest gap [m] between spheres and a box of their own, shape [...].

    `centres` has shape [..., 3, K], and `corners` [..., 6]: the lower, then the upper.
    """
    away = centres - centres.clip(corners[..., :3, None], corners[..., 3:, None])
    return (np.sqrt(np.einsum("...ik,...ik->...k", away, away)) - radii).min(axis=-1)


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
