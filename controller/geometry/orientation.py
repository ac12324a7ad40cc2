"""Which way the tool points, for NumPy and for the array namespace that traces ONNX.

The tool points along its frame's z axis, and its jaws close along x. A `direction` and a line of
`jaws` are unit vectors for those two axes, or zero where they are left free.
"""

from typing import Any

import numpy as np

from ..arrays import AnyArray, Floats
from .kinematics import cross

TINY = 1e-9
DOWN = np.array([0.0, 0.0, -1.0])


def angle_of(sine: AnyArray, cosine: AnyArray, xp: Any = np) -> AnyArray:
    """atan2, which ONNX lacks, by the half-angle rule. It is 0 where both are 0."""
    if xp is np:
        return np.atan2(sine, cosine + TINY)
    # The two small terms keep a half turn from reading as no turn.
    length = xp.sqrt(sine * sine + cosine * cosine)
    return xp.atan((sine + TINY) / (length + cosine + TINY**1.5)) * 2 * xp.minimum(length * 1e4, 1)


def rotation_error(tool: AnyArray, direction: AnyArray, jaws: AnyArray, xp: Any = np) -> AnyArray:
    """The swing that points the `tool` [..., 3, 3], plus the twist about its own axis [rad].

    `direction`, `jaws` and the result are columns in the base frame, shape [..., 3, 1].
    """

    def dot(a: AnyArray, b: AnyArray) -> AnyArray:
        return xp.sum(a * b, axis=-2, keepdims=True)

    x, y, z = (tool[..., axis : axis + 1] for axis in range(3))
    swing = cross(z, direction)
    sine = xp.sqrt(dot(swing, swing))
    swing = swing * (angle_of(sine, dot(z, direction), xp) / (sine + TINY))
    side = cross(direction, jaws)
    twist = angle_of(dot(y, jaws) - dot(x, side), dot(x, jaws) + dot(y, side), xp)
    return swing + z * twist


def outwards(points: Floats, base: Floats) -> Floats:
    """Level unit vectors from `base` towards `points` [..., 3]; along x for one right above it."""
    bearing = np.atan2(points[..., 1] - base[1], points[..., 0] - base[0])
    return level(bearing)


def level(bearing: Floats) -> Floats:
    """Unit vectors [..., 3] at `bearing` [rad], from x towards y."""
    return np.stack([np.cos(bearing), np.sin(bearing), np.zeros_like(bearing)], axis=-1)


def tilted(tilt: Floats, outward: Floats) -> Floats:
    """The direction [..., 3] that leans `tilt` [rad] from straight down towards `outward`."""
    return np.cos(tilt)[..., None] * DOWN + np.sin(tilt)[..., None] * outward


def turned(turn: Floats, direction: Floats, outward: Floats) -> Floats:
    """The jaws [..., 3] of a tool that had them at `turn` [rad], then swung from straight down."""
    return _swung(level(turn), direction, outward, 1.0)


def tilt_of(direction: Floats, outward: Floats) -> Floats:
    """The angle from straight down [rad], negative if it leans towards the base."""
    lean = np.hypot(direction[..., 0], direction[..., 1])
    return np.atan2(np.copysign(lean, np.vecdot(direction, outward)), -direction[..., 2])


def turn_of(direction: Floats, jaws: Floats, outward: Floats) -> Floats:
    """What `turned` takes to give `jaws`, either way round: from −π/2 to π/2."""
    flat = _swung(jaws, direction, outward, -1.0)
    return (np.atan2(flat[..., 1], flat[..., 0]) + np.pi / 2) % np.pi - np.pi / 2


def _swung(vector: Floats, direction: Floats, outward: Floats, sense: float) -> Floats:
    """`vector` after the swing from straight down to `direction`, or back for a `sense` of −1."""
    # A tool that points straight up is taken to have got there by leaning outwards.
    axis = np.cross(DOWN, direction + TINY * outward)
    axis = sense * axis / np.maximum(np.linalg.norm(axis, axis=-1, keepdims=True), TINY**2)
    cosine = -direction[..., 2:]
    sine = np.linalg.norm(direction[..., :2], axis=-1, keepdims=True)
    along = np.vecdot(axis, vector)[..., None] * axis
    return along + cosine * (vector - along) + sine * np.cross(axis, vector)
