"""A few capsules that enclose a cloud of points."""

import itertools
import math

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import Capsule, Point
from ...controller.geometry.spheres import SPHERE_SPACING

# What one more collision sphere costs, as a volume, in units of the arm's reach cubed.
SPHERE_COST = 1.5e-4
GRID = 0.006  # Points are thinned to one per cell of this share of the reach while searching.
CUTS = (0.25, 0.5, 0.75)
SLACKS = np.array([1.0, 1.05, 1.12, 1.25, 1.5, 2.0, 3.0])  # A fatter capsule can be shorter.
DIRECTIONS = np.array([d for d in itertools.product((-1.0, 0.0, 1.0), repeat=3) if d > (0, 0, 0)])


def rounded(vector: Floats | Point, digits: int = 4) -> Point:
    x, y, z = (round(float(value), digits) + 0.0 for value in vector)
    return x, y, z


def distance_to_segment(points: Floats, start: Floats, end: Floats) -> Floats:
    along = end - start
    share = np.clip((points - start) @ along / max(float(along @ along), 1e-18), 0, 1)
    return np.linalg.norm(points - start - share[:, None] * along, axis=1)


def fit_capsules(points: Floats, reach: float, most: int) -> tuple[Capsule, ...]:
    """At most `most` capsules around `points` (K×3), trading their volume against their number."""
    cells = np.round(points / (GRID * reach)).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    sparse = points[np.unique(cells, return_index=True)[1]]
    sparse = sparse[:: 1 + len(sparse) // (400 * most)]
    pieces = [_Piece(sparse, reach)]
    while len(pieces) < most:
        piece = max(pieces, key=lambda piece: piece.saving())
        if piece.saving() <= 0:
            break
        pieces.remove(piece)
        pieces += piece.halves or []
    # Each point that the search left out widens the capsule that is nearest.
    distances = np.array([distance_to_segment(points, piece.start, piece.end) for piece in pieces])
    owner = np.argmin(distances - [[piece.radius] for piece in pieces], axis=0)
    radii = [row[owner == i].max(initial=pieces[i].radius) for i, row in enumerate(distances)]
    return tuple(
        Capsule(rounded(piece.start), rounded(piece.end), round(float(radius) + 2e-4, 4))
        for piece, radius in zip(pieces, radii, strict=True)
    )


class _Piece:
    """Some of the points, and the cheapest capsule around them along any of a few axes."""

    def __init__(self, points: Floats, reach: float) -> None:
        self.points, self.reach = points, reach
        self.halves: list[_Piece] | None = None
        centred = points - points.mean(axis=0)
        self.principal = np.linalg.eigh(centred.T @ centred)[1].T
        axes = np.vstack([DIRECTIONS, self.principal])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)

        along = axes @ points.T
        across = points - along[..., None] * axes[:, None]
        squares, rows = np.einsum("akd,akd->ak", across, across), np.arange(len(axes))
        centres = across.mean(axis=1)
        for step in range(2, 40):  # Bădoiu and Clarkson: step towards the farthest point.
            farthest = np.argmax(squares - 2 * centres @ points.T, axis=1)
            centres += (across[rows, farthest] - centres) / step
        off_axis = squares - 2 * centres @ points.T + np.sum(centres**2, axis=1, keepdims=True)

        radii = np.sqrt(np.maximum(off_axis.max(axis=1), (0.01 * reach) ** 2)) * SLACKS[:, None]
        cap = np.sqrt(np.maximum(radii[..., None] ** 2 - off_axis, 0))
        first, last = (along + cap).min(axis=-1), (along - cap).max(axis=-1)
        middle, length = (first + last) / 2, np.maximum(last - first, 0)
        spheres = 1 + np.ceil(length / (SPHERE_SPACING * radii))
        costs = math.pi * radii**2 * (length + 4 / 3 * radii) + SPHERE_COST * reach**3 * spheres
        best = np.unravel_index(np.argmin(costs), costs.shape)
        axis, centre = axes[best[1]], centres[best[1]]
        self.cost, self.radius = float(costs[best]), float(radii[best])
        self.start = centre + axis * (middle[best] - length[best] / 2)
        self.end = centre + axis * (middle[best] + length[best] / 2)

    def saving(self) -> float:
        """What the best cut in two would save."""
        if self.halves is None:
            options = [[self]]
            for axis, cut in itertools.product(self.principal[1:], CUTS):
                along = self.points @ axis
                below = along < along.min() + cut * np.ptp(along)
                if 0 < below.sum() < len(below):
                    options.append(
                        [_Piece(self.points[side], self.reach) for side in (below, ~below)]
                    )
            self.halves = min(options, key=lambda pieces: sum(piece.cost for piece in pieces))
        return self.cost - sum(piece.cost for piece in self.halves)
