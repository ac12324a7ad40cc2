"""Where the tool is, in the terms that a target uses."""

import math
from dataclasses import dataclass
from typing import Self

from ..arrays import Floats
from ..description.spec import Point
from .kinematics import Chain
from .orientation import outwards, tilt_of, turn_of


@dataclass(frozen=True)
class Pose:
    """In the base frame."""

    point: Point  # The tip [m].
    direction: Point  # The unit vector that the tool points along.
    jaws: Point  # The unit vector that its jaws close along.
    tilt_deg: float
    turn_deg: float  # From −90 to 90.

    @classmethod
    def at(cls, chain: Chain, angles: Floats) -> Self:
        frames = chain.frames(angles)
        tip = chain.tip_of(frames)
        jaws, _, direction = chain.tool_of(frames).T
        outward = outwards(tip, chain.origins(frames)[:, 0])
        return cls(
            tuple(tip.tolist()),
            tuple(direction.tolist()),
            tuple(jaws.tolist()),
            math.degrees(tilt_of(direction, outward)),
            math.degrees(turn_of(direction, jaws, outward)),
        )
