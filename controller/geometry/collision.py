"""How far an arm's shapes are from each other, from the table and from keep-out boxes.

docs/safety.md derives the bounds that the guard takes from here.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Flags, Floats, Ints
from ..description.spec import ArmSpec
from .kinematics import Chain
from .scene import Scene, box_distance, gaps_to_boxes
from .spheres import BASE, Spheres, spheres_of

ALL = slice(None)
JOINED_WITHIN = 0.005  # Links nearer than this at home count as joined, at any clearance [m].


class _Balls(NamedTuple):
    """Points on the arm, as `Chain.attach` gives them, each with a length to take off [m]."""

    points: Floats
    radii: Floats


class Shapes:
    """Every gap that must stay open: between two links, to the table, then to each box.

    Two links are checked against each other unless they are neighbours or already touch in the
    home pose: only the joint limits keep those apart. Likewise the table is not checked against
    links that cannot rise or fall. `scene` replaces the arm file's own. Training checks only
    some `pairs` of spheres.
    """

    def __init__(
        self,
        spec: ArmSpec,
        dtype: DTypeLike = np.float64,
        scene: Scene | None = None,
        pairs: Ints | slice = ALL,
    ) -> None:
        self.spec = spec
        self.dtype = dtype
        self.scene = scene or Scene.of(spec)
        self.chain = chain = Chain(spec, dtype)
        self._home = chain.frames(spec.column("home"))
        self._joined_within = min(spec.control.clearance, JOINED_WITHIN)

        spheres = spheres_of(spec)
        links = spheres.links
        points = chain.attach(links.tolist(), spheres.centres)
        first, second = (side[pairs] for side in self._pairs_to_check(spheres, points))
        low = np.flatnonzero(spheres.ends & self._rise_and_fall(points))
        moving = np.flatnonzero(links != BASE)
        body = np.flatnonzero(links < chain.count - spec.tool.links)

        def balls(points: Floats, radii: Floats) -> _Balls:
            return _Balls(points, radii.astype(dtype))

        covers = spheres.covers
        self._pairs = balls(points[:, first] - points[:, second], covers[first] + covers[second])
        self._low = balls(points[:, low], spheres.radii[low] + self.scene.table_height)
        self._moving = balls(points[:, moving], covers[moving])
        self._body = balls(points[:, body], covers[body])

        self.self_gaps = slice(0, len(first))
        self.table_gaps = slice(len(first), len(first) + len(low))
        self.keep_out_gaps = slice(self.table_gaps.stop, None)
        link_pairs = list(zip(links[first].tolist(), links[second].tolist(), strict=True))
        self.link_pairs = sorted(set(link_pairs))
        self.table_links = sorted(set(links[low].tolist()))
        # What each gap lies between.
        self.between = self._names(link_pairs, links[low], links[moving])
        # The fastest that each joint can close each gap, in any pose [m/rad], shape (N, G).
        self.closing_rates = self._closing_rates(links, points, (first, second), low, moving)
        numbers = {names: number for number, names in enumerate(dict.fromkeys(self.between))}
        self._groups = np.array([numbers[names] for names in self.between], dtype=int)
        # What each gap must keep [m].
        self.least = self._least_gaps()
        self._waived = (spec.control.clearance - self.least).astype(dtype)

    def _pairs_to_check(self, spheres: Spheres, points: Floats) -> tuple[Ints, Ints]:
        """The two spheres of each gap between links. The first is the nearer to the base."""
        links = spheres.links
        first, second = np.nonzero(links[None] - links[:, None] >= 2)
        apart = _length(self.chain.locate(self._home, points[:, first] - points[:, second]))
        touching = apart < spheres.covers[first] + spheres.covers[second] + self._joined_within
        pairs = list(zip(links[first].tolist(), links[second].tolist(), strict=True))
        joined = {pair for pair, touches in zip(pairs, touching, strict=True) if touches}
        checked = np.array([pair not in joined for pair in pairs], dtype=bool)
        return first[checked], second[checked]

    def _rise_and_fall(self, points: Floats) -> Flags:
        """Which of `points` change their height as the joints turn."""
        poses = np.random.default_rng(0).uniform(-3, 3, (16, self.chain.count))
        heights = self.chain.locate(self.chain.frames(poses), points)[:, 2]
        return np.ptp(heights, axis=0) > 1e-4

    def _names(
        self, pairs: list[tuple[int, int]], low: Ints, moving: Ints
    ) -> list[tuple[str, str]]:
        names = [*self.spec.names, "base"]
        between = [(names[second], f"link {names[first]}") for first, second in pairs]
        between += [(names[link], "the table") for link in low]
        between += [(names[link], box.name) for box in self.scene.boxes for link in moving]
        return between

    def _closing_rates(
        self, links: Ints, points: Floats, pairs: tuple[Ints, Ints], low: Ints, moving: Ints
    ) -> Floats:
        chain = self.chain
        levers = _levers(chain, self._home, links, chain.locate(self._home, points))
        carried = links >= np.arange(chain.count)[:, None]
        beyond_joint = levers * carried
        before_joint = levers * ~carried

        # Only a joint between two spheres changes their gap, by at most the shorter of two levers.
        first, second = pairs
        to_links = np.minimum(before_joint[:, first], beyond_joint[:, second])
        # The first joint lowers nothing if it stands upright.
        to_table = beyond_joint[:, low]
        to_table[0] *= math.hypot(*chain.axes(self._home)[:2, 0])
        to_boxes = [beyond_joint[:, moving] for _ in self.scene.boxes]
        return np.hstack([to_links, to_table, *to_boxes])

    def _least_gaps(self) -> Floats:
        """The clearance, except that links which lie close even at home cannot keep a wide one."""
        clearance = self.spec.control.clearance
        least = np.full(len(self.between), clearance)
        at_home = self.narrowest(self.gaps(self._home[None]))[0, self.self_gaps]
        least[self.self_gaps] = (at_home / 2).clip(self._joined_within, clearance)
        return least

    def gaps(self, frames: Floats, pairs: Ints | slice = ALL) -> Floats:
        """Every gap [m] for `frames` from `Chain.frames`, shape [..., G]; negative on contact.

        `pairs` chooses among the first of them, `self_gaps`.
        """
        apart = _length(self.chain.locate(frames, self._pairs.points[:, pairs]))
        return np.concatenate([apart - self._pairs.radii[pairs], self.outer_gaps(frames)], axis=-1)

    def outer_gaps(self, frames: Floats) -> Floats:
        """The last of `gaps`: those to the table and to keep-out boxes."""
        z_rows = frames[..., 2:, :]
        heights = self.chain.locate(z_rows, self._low.points)[..., 0, :]
        parts = [heights - self._low.radii]
        if self.scene.boxes:
            centres = self.chain.locate(frames, self._moving.points)
            for box in self.scene.boxes:
                parts.append(box_distance(centres, box, self.dtype) - self._moving.radii)
        return np.concatenate(parts, axis=-1)

    def narrowest(self, gaps: Floats, index: Ints | slice = ALL) -> Floats:
        """For each of the `gaps` (arms, G) at `index`, the least between the same two things."""
        groups = self._groups[index]
        least = np.full((groups.max(initial=0) + 1, len(gaps)), np.inf)
        np.minimum.at(least, groups, gaps.T)
        return least[groups].T

    def clearance(self, frames: Floats) -> Floats:
        """The narrowest gap [m], shape [...]. One at its `least` counts as at the clearance."""
        return (self.gaps(frames) + self._waived).min(axis=-1, initial=np.inf)

    def gaps_to(self, frames: Floats, corners: Floats) -> Floats:
        """The narrowest gap [m] to a box that is not in the scene. `corners` has shape [..., 6]."""
        centres = self.chain.locate(frames, self._moving.points)
        return gaps_to_boxes(centres, self._moving.radii, corners)

    def body_gap(self, frames: Floats, target: Floats) -> Floats:
        """Between the target ball [..., 3] and the arm less its tool links [m], shape [...]."""
        ball = target.astype(self.dtype, order="F")[..., None]
        apart = _length(self.chain.locate(frames, self._body.points) - ball)
        nearest = (apart - self._body.radii).min(axis=-1, initial=np.inf)
        return nearest - self.spec.workspace.ball_radius


def _length(vectors: Floats) -> Floats:
    """[..., 3, K] → [..., K]"""
    return np.sqrt(np.einsum("...ik,...ik->...k", vectors, vectors))


def _levers(chain: Chain, frames: Floats, links: Ints, centres: Floats) -> Floats:
    """The furthest [m] that each sphere can get from each joint's axis in any pose, shape (N, S).

    `centres` (3, S) are where they are at `frames`. The bound is the way along the arm: from the
    axis to the next joint towards the sphere, from joint to joint, then out to the sphere.
    """
    origins = chain.origins(frames)
    axes = chain.axes(frames)
    along_arm = np.append(0, np.cumsum(_length(np.diff(origins))))
    levers = np.zeros((chain.count, len(links)))
    for joint in range(chain.count):
        # The joint by which the way enters each sphere's link, and the first on the way there.
        last = np.where(links >= joint, links, links + 1)
        first = joint + np.sign(last - joint)
        out_to_sphere = centres - origins[:, last]
        direct = last == joint
        # Only the first leg keeps its angle to the axis, so only its part along it can be left out.
        first_leg = np.where(direct, out_to_sphere, origins[:, first] - origins[:, [joint]])
        off_axis = _length(np.cross(axes[:, joint], first_leg, axis=0))
        other_legs = np.abs(along_arm[last] - along_arm[first]) + _length(out_to_sphere)
        levers[joint] = off_axis + ~direct * other_legs
    return levers
