"""Turning the counts of 12-bit encoders into joint angles."""

import math
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec

TURN = 4096  # [counts]
COUNT = math.tau / TURN  # [rad]


class Zeroed(Protocol):
    """One joint's calibration."""

    @property
    def zero(self) -> float: ...

    @property
    def sign(self) -> int: ...


class Encoders:
    """Of every joint of `spec`. Arrays have shape (N,)."""

    def __init__(self, spec: ArmSpec, calibrations: Sequence[Zeroed]) -> None:
        self.zero = np.array([each.zero for each in calibrations], dtype=float)  # [counts]
        self.scale = np.array([each.sign * COUNT for each in calibrations])  # [rad per count]
        self._seam = (spec.column("lower") + spec.column("upper")) / 2 - math.pi

    @classmethod
    def of(cls, spec: ArmSpec) -> Self:
        """For a calibrated arm."""
        return cls(spec, [joint.calibration for joint in spec.joints if joint.calibration])

    def angles(self, counts: Sequence[int] | Floats) -> Floats:
        """[rad], each in the turn around its joint's range."""
        turned = (counts - self.zero) * self.scale
        return (turned - self._seam) % math.tau + self._seam
