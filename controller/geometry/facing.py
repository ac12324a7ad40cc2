"""The pose from which an arm most easily works at a point."""

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec
from .kinematics import Chain


class Facing:
    """The home pose, with its first joint turned towards a point."""

    def __init__(self, spec: ArmSpec) -> None:
        chain = Chain(spec)
        self._joint = spec.joints[0]
        self._home = spec.column("home")
        frames = chain.frames(self._home)
        axis = chain.axes(frames)[:, 0]
        # The first joint faces wherever the tip lies at home.
        self._aside = np.cross(axis, chain.tip_of(frames) - self._joint.xyz)
        self._ahead = np.cross(self._aside, axis)

    def first_angle(self, points: Floats) -> Floats:
        """[rad] for `points` [..., 3]. It may lie beyond the joint's limits."""
        offsets = points - self._joint.xyz
        return self._joint.home + np.atan2(offsets @ self._aside, offsets @ self._ahead)

    def __call__(self, points: Floats) -> Floats:
        """Poses [..., N] [rad]."""
        poses = np.tile(self._home, (*points.shape[:-1], 1))
        poses[..., 0] = np.clip(self.first_angle(points), self._joint.lower, self._joint.upper)
        return poses
