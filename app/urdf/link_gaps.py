"""The gap between every two links, including those that `Shapes` would leave unchecked."""

import numpy as np
from msgspec.structs import replace

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec
from ...controller.geometry.collision import Shapes
from ...controller.geometry.kinematics import Chain
from ...controller.geometry.spheres import BASE, spheres_of

CLOSE = 0.02  # Of the reach. Links never farther apart than this would jam the guard.


class LinkGaps:
    """Gaps by pair of links, and how wide each can open over `poses` (K×N)."""

    def __init__(self, spec: ArmSpec, poses: Floats) -> None:
        self._shapes, self._chain = Shapes(spec), Chain(spec)
        links, centres, _, self._radii, _ = spheres_of(spec)
        self.spheres_of = self._chain.attach(links.tolist(), centres)
        present = np.unique(links).tolist()
        self._members = {link: np.flatnonzero(links == link) for link in present}
        self.pairs = [(a, b) for a in present for b in present if b - a >= 2]
        self.widest = np.quantile(self.between_links(self._chain.frames(poses)), 0.8, axis=0)

    def between_links(self, frames: Floats) -> Floats:
        """For `frames` of K poses, the gap [m] of each of `pairs`, shape (K, P)."""
        centres = self._chain.locate(frames, self.spheres_of)
        squares = np.sum(centres**2, axis=1)
        apart = squares[:, None] + squares[..., None] - 2 * centres.mT @ centres
        gaps = np.sqrt(np.maximum(apart, 0.0)) - self._radii - self._radii[:, None]
        result = np.empty((len(frames), len(self.pairs)))
        for column, (a, b) in enumerate(self.pairs):
            result[:, column] = gaps[:, self._members[a][:, None], self._members[b]].min(
                axis=(1, 2)
            )
        return result

    def room(self, frames: Floats) -> Floats:
        """Height over the table, then the gap of each pair that can open at all [m]."""
        table = self._shapes.gaps(frames)[:, self._shapes.table_gaps].min(axis=1, initial=np.inf)
        opens = self.widest > self._shapes.spec.control.clearance
        return np.column_stack([table, self.between_links(frames)[:, opens]])


def settle_close_links(spec: ArmSpec, poses: Floats) -> ArmSpec:
    """Fatten links that hover at the guard's clearance until they touch at home.

    Such links lie either side of a short one. Checked against each other, they would forbid
    ordinary moves because of how capsules round them off.
    """
    chain, clearance = Chain(spec), spec.control.clearance
    home = chain.frames(spec.column("home")[None])
    for _ in spec.joints:
        gaps = LinkGaps(spec, poses)
        at_home = gaps.between_links(home)[0]
        close = np.maximum(gaps.widest, at_home) < clearance + CLOSE * chain.reach
        jammed = np.flatnonzero(close & (at_home >= clearance))
        if not len(jammed):
            break
        first, second = gaps.pairs[jammed[0]]
        link, extra = second if first == BASE else first, float(at_home[jammed[0]]) - clearance
        joints = list(spec.joints)
        fatter = (
            replace(c, radius=round(c.radius + extra + 0.001, 4)) for c in joints[link].shapes
        )
        joints[link] = replace(joints[link], shapes=tuple(fatter))
        spec = replace(spec, joints=tuple(joints))
    return spec
