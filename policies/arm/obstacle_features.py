"""What an actor sees of any number of boxes, in any order. With no box, every value is constant."""

from typing import Any

import numpy as np

from ...controller.arrays import AnyArray, Floats, Ints
from ...controller.description.spec import ArmSpec
from ...controller.geometry.kinematics import Chain, cross, product
from ...controller.geometry.orientation import angle_of
from ...controller.geometry.spheres import spheres_of

TINY = 1e-6
FEELERS = 14  # So many of the arm's spheres feel the boxes.
FELT_WITHIN = (0.035, 0.12)  # In reaches. A push falls e-fold over each of these gaps.
# Places on the tip's way round the base: the share of the way, and of its distance from the base.
WAY = np.array([*np.linspace(0, 1, 8), *np.linspace(0, 1, 4)], np.float32)
RING = np.array([1.0] * 8 + [0.6] * 4, np.float32)
FOOT = 0.05  # A box counts as this much wider, in reaches,
SLOPE = 4.0  # and as falling away at this slope from there.


class ObstacleFeatures:
    def __init__(self, spec: ArmSpec, chain: Chain) -> None:
        self._chain = chain
        links, centres, _, covers, _ = spheres_of(spec)
        at_home = chain.frames(spec.column("home"))
        chosen = _spread_out(chain.locate(at_home, chain.attach(links.tolist(), centres)).T, links)
        self._feelers = chain.attach(links[chosen].tolist(), centres[chosen])
        self._radii = covers[chosen].astype(np.float32)[:, None]
        self._carried = (links[chosen, None] >= np.arange(chain.count)).astype(np.float32)
        self._base = np.array(spec.joints[0].xyz, np.float32)
        ahead = chain.tip_of(at_home) - self._base
        self._forward = float(np.atan2(ahead[1], ahead[0]))

    def __call__(
        self, frames: AnyArray, target: AnyArray, boxes: AnyArray, levers: AnyArray, xp: Any
    ) -> list[AnyArray]:
        """For `boxes` (batch, K, 6). `levers` (N,) scales each joint's torque to about ±2."""
        corners = xp.permute_dims(boxes, (0, 2, 1))[:, :, None]
        lower = corners[:, :3]
        upper = corners[:, 3:]
        tip = self._chain.tip_of(frames, xp)
        return [
            *self._pushes(frames, target, lower, upper, levers, xp),
            self._heights_ahead(tip, target, lower, upper, xp),
        ]

    def _pushes(
        self,
        frames: AnyArray,
        target: AnyArray,
        lower: AnyArray,
        upper: AnyArray,
        levers: AnyArray,
        xp: Any,
    ) -> list[AnyArray]:
        """How near the arm is, which way each joint takes it clear, and the target's open side."""
        chain = self._chain
        centres = chain.locate(frames, self._feelers, xp)
        points = xp.concat([centres, target[..., None]], axis=2)[..., None]
        away = points - xp.minimum(xp.maximum(points, lower), upper)  # (batch, 3, feelers + 1, K)
        length = xp.sqrt(xp.sum(away * away, axis=1)) + TINY
        gap = xp.maximum(length - xp.asarray(np.append(self._radii, self._radii[:1], 0)), 0.0)
        axes = chain.axes(frames, xp)
        origins = chain.origins(frames, xp)
        parts = []
        for within in FELT_WITHIN:
            weight = xp.exp(xp.maximum(gap * (-1 / (within * chain.reach)), -20.0))
            pushes = xp.sum(away * (weight / length)[:, None], axis=3)
            push = pushes[..., :-1]
            moment = chain.locate(cross(centres, push), self._carried, xp)
            moment = moment - cross(origins, chain.locate(push, self._carried, xp))
            parts.append(xp.tanh(xp.sum(axes * moment, axis=1) * (levers * 0.3)) * 2)
            parts.append(xp.max(xp.max(weight, axis=2)[:, :-1], axis=1, keepdims=True) * 2)
        # On the tip and on the target, in the first link's frame.
        ends = xp.permute_dims(pushes[..., [0, -1]], (0, 2, 1))
        return [*parts, xp.reshape(product(ends, frames[:, :, 4:7], xp), (-1, 6)) * 2]

    def _heights_ahead(
        self, tip: AnyArray, target: AnyArray, lower: AnyArray, upper: AnyArray, xp: Any
    ) -> AnyArray:
        """How far the boxes' tops rise above the tip along its way, scaled to ±1.5."""
        reach = self._chain.reach
        ends = xp.stack([tip, target], axis=2) - xp.asarray(self._base[:, None])
        x, y = ends[:, 0], ends[:, 1]
        # From straight ahead, so that the way never leads round behind the base.
        cosine, sine = float(np.cos(self._forward)), float(np.sin(self._forward))
        bearing = angle_of(y * cosine - x * sine, x * cosine + y * sine, xp)
        shares = np.stack([1 - WAY, WAY])
        bearing = bearing @ shares + self._forward
        radius = xp.sqrt(x * x + y * y) @ (shares * RING)
        way = xp.stack([xp.sin(bearing + np.pi / 2) * radius, xp.sin(bearing) * radius], axis=1)
        way = (way + xp.asarray(self._base[:2, None]))[..., None]

        outside = xp.max(xp.maximum(lower[:, :2] - way, way - upper[:, :2]), axis=1)
        # The arm goes under a box whose underside is above both ends of the way.
        highest = xp.maximum(tip[:, 2:], target[:, 2:])[..., None]
        outside = xp.maximum(outside, lower[:, 2] - highest)
        tops = upper[:, 2] - xp.maximum(outside - FOOT * reach, 0.0) * SLOPE
        return xp.tanh((xp.max(tops, axis=2) - tip[:, 2:]) * (5 / reach) + 0.5) * 1.5


def _spread_out(places: Floats, links: Ints) -> list[int]:
    """FEELERS of the spheres at `places` (S, 3), the tip first, each far from those before it."""
    chosen = [len(places) - 1]
    # The first link can do little to get out of a box's way.
    nearest = np.where(links >= min(1, links.max()), np.inf, -1.0)
    while len(chosen) < FEELERS:
        nearest = np.minimum(nearest, np.linalg.norm(places - places[chosen[-1]], axis=1))
        chosen.append(int(nearest.argmax()))
    return chosen
