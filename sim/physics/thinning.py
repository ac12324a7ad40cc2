"""Fewer gaps between links to work out, for training, where they are most of a step's cost.

Most pairs of spheres can only come near after another pair already has. A real arm's guard keeps
them all.
"""

from functools import cache

import numpy as np

from ...controller.arrays import Ints
from ...controller.description.spec import ArmSpec
from ...controller.geometry.collision import Shapes

POSES = 8192
NEAR = 0.02  # A gap matters if it is the narrowest while within this of closing, in reaches.


@cache
def telling_pairs(spec: ArmSpec) -> Ints:
    """Which of `Shapes.self_gaps` are the first to close in some pose, or narrowest at home."""
    shapes = Shapes(spec, np.float32)
    rng = np.random.default_rng(0)
    poses = rng.uniform(spec.column("lower"), spec.column("upper"), (POSES, len(spec.joints)))
    gaps = shapes.gaps(shapes.chain.frames(poses))[:, shapes.self_gaps]
    if not gaps.size:
        return np.zeros(0, dtype=int)
    near = np.abs(gaps.min(axis=1)) < NEAR * shapes.chain.reach
    at_home = shapes.gaps(shapes.chain.frames(spec.column("home")[None]))
    narrowest = (at_home == shapes.narrowest(at_home))[0, shapes.self_gaps]
    return np.union1d(gaps[near].argmin(axis=1), np.flatnonzero(narrowest))
