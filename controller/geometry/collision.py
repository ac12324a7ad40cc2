"""How far an arm's shapes are from the table, from each other and from keep-out boxes."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import AnyArray, Floats, Ints
from ..description.spec import ArmSpec, Box, Capsule
from .kinematics import Chain

BASE = -1
ALL = slice(None)
SPHERE_SPACING = 1.0  # In radii. Spheres then need 12% more radius to cover their capsule.
MAX_SPHERES_PER_CAPSULE = 12
ROD_SPACING = 0.01  # [m]
MAX_SPHERES_PER_ROD = 24
TOUCHING = 0.005  # Links nearer than this at home count as joined, whatever the clearance [m].


def box_offsets(points: AnyArray, box: Box, dtype: DTypeLike, xp: Any = np) -> AnyArray:
    """How far `points` [..., 3, K] lie beyond the box on each axis [m]; negative within it."""
    lower, upper = (np.array(corner, dtype)[:, None] for corner in (box.lower, box.upper))
    return xp.abs(points - xp.asarray((lower + upper) / 2)) - xp.asarray((upper - lower) / 2)


def box_distance(points: AnyArray, box: Box, dtype: DTypeLike, xp: Any = np) -> AnyArray:
    """Signed distance [m] from `points` [..., 3, K] to the box, shape [..., K]."""
    beyond = box_offsets(points, box, dtype, xp)
    outside = xp.sqrt(xp.sum(xp.maximum(beyond, 0.0) ** 2, axis=-2))
    return outside + xp.minimum(xp.max(beyond, axis=-2), 0.0)


def _length(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...ik,...ik->...k", vectors, vectors))


def _levers(chain: Chain, frames: Floats, links: Ints, centres: Floats) -> Floats:
    """The furthest [m] that each sphere can get from each joint's axis in any pose, shape (N, S).

    `centres` (3, S) are where they are at `frames`. The bound is the way along the arm: from the
    axis to the next joint towards the sphere, from joint to joint, then out to the sphere.
    """
    origins, axes = chain.origins(frames), chain.axes(frames)
    along = np.append(0, np.cumsum(_length(np.diff(origins))))
    joint = np.arange(chain.count)[:, None]
    beyond = links >= joint
    last = np.where(beyond, links, links + 1)  # The joint by which the way enters a sphere's link.
    first = joint + np.sign(last - joint)
    out = centres[:, None] - origins[:, last]
    direct = last == joint
    leg = np.where(direct, out, origins[:, first] - origins[:, joint])
    off_axis = np.linalg.norm(np.cross(axes[..., None], leg, axis=0), axis=0)
    return off_axis + ~direct * (np.abs(along[last] - along[first]) + np.linalg.norm(out, axis=0))


class Shapes:
    """An arm's capsules, covered by spheres, and every gap that must stay open.

    Two links are checked against each other unless they are neighbours or already touch in the
    home pose: only the joint limits keep those apart. Likewise the table is not checked against
    links that cannot rise or fall.
    """

    def __init__(self, spec: ArmSpec, dtype: DTypeLike = np.float64) -> None:
        self.spec, self.dtype = spec, dtype
        self.chain = chain = Chain(spec, dtype)
        links, centres, radii, cover, ends = spheres_of(spec)
        spheres = chain.attach(links.tolist(), centres)
        home = chain.frames(spec.column("home"))

        turned = chain.frames(np.random.default_rng(0).uniform(-3, 3, (16, chain.count)))
        low = ends & (np.ptp(chain.locate(turned, spheres)[:, 2], axis=0) > 1e-4)
        self._low, self._low_radii = spheres[:, low], (radii[low] + spec.table.height).astype(dtype)

        first, second = np.nonzero(links[None] - links[:, None] >= 2)
        apart, span = spheres[:, first] - spheres[:, second], cover[first] + cover[second]
        pairs = list(zip(links[first].tolist(), links[second].tolist(), strict=True))
        joined_within = min(spec.control.clearance, TOUCHING)
        touching = _length(chain.locate(home, apart)) < span + joined_within
        joined = {pair for pair, touches in zip(pairs, touching, strict=True) if touches}
        checked = np.array([pair not in joined for pair in pairs], dtype=bool)
        self._apart, self._span = apart[:, checked], span[checked].astype(dtype)
        self.link_pairs = sorted(set(pairs) - joined)
        self.table_links = sorted(set(links[low].tolist()))

        moving, body = links != BASE, links < chain.count - spec.tool.links
        self._moving, self._moving_radii = spheres[:, moving], cover[moving].astype(dtype)
        self._body, self._body_radii = spheres[:, body], cover[body].astype(dtype)

        # Only a joint between two spheres changes their gap, by at most the shorter one's lever.
        levers = _levers(chain, home, links, chain.locate(home, spheres))
        carried = links >= np.arange(chain.count)[:, None]
        outer = levers * carried
        inner = np.minimum((levers * ~carried)[:, first], outer[:, second])
        falling = outer[:, low]
        falling[0] *= math.hypot(*chain.axes(home)[:2, 0])  # An upright first joint lowers nothing.
        # The fastest that each joint can close each gap, in any pose [m/rad], shape (N, G).
        self.rates = np.hstack(
            [inner[:, checked], falling, *[outer[:, moving]] * len(spec.keep_out)]
        )

        names = [*spec.names, "base"]
        self.self_gaps = slice(0, len(self._span))
        self.table_gaps = slice(len(self._span), len(self._span) + int(low.sum()))
        self.keep_out_gaps = slice(self.table_gaps.stop, None)
        # What each gap lies between, in the order of `gaps`.
        self.between = [(names[b], f"link {names[a]}") for a, b in pairs if (a, b) not in joined]
        self.between += [(names[link], "the table") for link in links[low]]
        self.between += [(names[link], box.name) for box in spec.keep_out for link in links[moving]]
        # Gaps between the same two things share a number.
        numbers = {pair: number for number, pair in enumerate(dict.fromkeys(self.between))}
        self._groups = np.array([numbers[pair] for pair in self.between], dtype=int)

        # What each gap must keep [m]. Links that lie close even at home cannot keep a wide one.
        self.least = np.full(len(self.between), spec.control.clearance)
        at_home = self.narrowest(self.gaps(home[None]))[0, self.self_gaps]
        self.least[self.self_gaps] = (at_home / 2).clip(joined_within, spec.control.clearance)
        self._waived = (spec.control.clearance - self.least).astype(dtype)

    def gaps(self, frames: Floats, pairs: Ints | slice = ALL) -> Floats:
        """Every gap [m] for `frames` from `Chain.frames`, shape [..., G]; negative on contact.

        `pairs` chooses among the first of them, `self_gaps`.
        """
        inner = _length(self.chain.locate(frames, self._apart[:, pairs])) - self._span[pairs]
        return np.concatenate([inner, self.outer_gaps(frames)], axis=-1)

    def outer_gaps(self, frames: Floats) -> Floats:
        """The last of `gaps`: those to the table and to keep-out boxes."""
        parts = [self.chain.locate(frames[..., 2:, :], self._low)[..., 0, :] - self._low_radii]
        if self.spec.keep_out:
            centres = self.chain.locate(frames, self._moving)
            for box in self.spec.keep_out:
                parts.append(box_distance(centres, box, self.dtype) - self._moving_radii)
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

    def body_gap(self, frames: Floats, target: Floats) -> Floats:
        """Between the target ball [..., 3] and the arm less its tool links [m], shape [...]."""
        ball = target.astype(self.dtype, order="F")[..., None]
        offsets = self.chain.locate(frames, self._body) - ball
        nearest = (_length(offsets) - self._body_radii).min(axis=-1, initial=np.inf)
        return nearest - self.spec.workspace.ball_radius


def spheres_of(spec: ArmSpec) -> tuple[Any, ...]:
    """Per sphere: link, centre, capsule radius, radius that covers it, and whether it is an end."""
    rows = []
    for link, part in enumerate((spec.base, *spec.joints), BASE):
        for capsule in part.shapes:  # type: ignore[attr-defined]
            length = math.dist(capsule.start, capsule.end)
            spans = math.ceil(length / (SPHERE_SPACING * capsule.radius) - 1e-9)
            spans = min(spans, MAX_SPHERES_PER_CAPSULE)
            cover = math.hypot(capsule.radius, length / max(spans, 1) / 2)
            for i, centre in enumerate(np.linspace(capsule.start, capsule.end, spans + 1)):
                rows.append((link, centre, capsule.radius, cover, i in (0, spans)))
    for link, start, end in _bare_rods(spec):
        length = math.dist(start, end)
        spans = min(math.ceil(length / ROD_SPACING), MAX_SPHERES_PER_ROD)
        for centre in np.linspace(start, end, 2 * spans + 1)[1::2]:
            rows.append((link, centre, 0.0, length / spans / 2, False))
        rows += [(link, point, 0.0, 0.0, True) for point in (start, end)]
    # The tip counts even where no shape covers it.
    rows.append((len(spec.joints) - 1, np.array(spec.tool.xyz), 0.0, 0.0, True))
    return tuple(np.array(column) for column in zip(*rows, strict=True))


def _bare_rods(spec: ArmSpec) -> Iterator[tuple[int, Floats, Floats]]:
    """What must be there though no shape says so: a link with none, and the shaft out to the tip.

    Each is its link, and a segment in that link's frame [m].
    """
    ends = [*(joint.xyz for joint in spec.joints[1:]), spec.tool.xyz]
    for link, (joint, end) in enumerate(zip(spec.joints, map(np.array, ends), strict=True)):
        starts = [_nearest_within(capsule, end) for capsule in joint.shapes] or [np.zeros(3)]
        start = min(starts, key=partial(math.dist, end))
        is_bare = not joint.shapes or link == len(ends) - 1
        if is_bare and math.dist(start, end) > ROD_SPACING:
            yield link, start, end


def _nearest_within(capsule: Capsule, point: Floats) -> Floats:
    start = np.array(capsule.start)
    axis = capsule.end - start
    centre = start + axis * np.clip((point - start) @ axis / max(axis @ axis, 1e-18), 0, 1)
    return centre + (point - centre) * min(capsule.radius / max(math.dist(point, centre), 1e-9), 1)
