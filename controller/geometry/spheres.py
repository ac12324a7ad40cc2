"""An arm's capsules as spheres, between which distances are cheap."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..description.spec import ArmSpec, Capsule

BASE = -1  # The link that stands still.
SPHERE_SPACING = 1.0  # In radii. Spheres then need 12% more radius to cover their capsule.
MAX_SPHERES_PER_CAPSULE = 12
ROD_SPACING = 0.01  # [m]
MAX_SPHERES_PER_ROD = 24

Row = tuple[int, Floats, float, float, bool]  # One sphere's part of each field of `Spheres`.


class Spheres(NamedTuple):
    """Each field has a row for every sphere. Lengths are in metres."""

    links: Ints
    centres: Floats  # In their links' frames, shape (S, 3).
    radii: Floats  # Of their capsules.
    covers: Floats  # The radii at which they also cover the capsule between them.
    ends: Flags  # At an end of the capsule, which is where it comes nearest to a plane.


def spheres_of(spec: ArmSpec) -> Spheres:
    shapes = [spec.base.shapes, *(joint.shapes for joint in spec.joints)]
    rows: list[Row] = []
    for link, capsules in enumerate(shapes, BASE):
        for capsule in capsules:
            rows += _along_capsule(link, capsule)
    for link, start, end in _bare_rods(spec):
        rows += _along_rod(link, start, end)
    # The tip counts even where no shape covers it.
    rows.append((len(spec.joints) - 1, np.array(spec.tool.xyz), 0.0, 0.0, True))
    return Spheres(*(np.array(column) for column in zip(*rows, strict=True)))


def _along_capsule(link: int, capsule: Capsule) -> Iterator[Row]:
    length = math.dist(capsule.start, capsule.end)
    spans = math.ceil(length / (SPHERE_SPACING * capsule.radius) - 1e-9)
    spans = min(spans, MAX_SPHERES_PER_CAPSULE)
    # The capsule's surface is furthest from any centre half-way between two.
    cover = math.hypot(capsule.radius, length / max(spans, 1) / 2)
    for index, centre in enumerate(np.linspace(capsule.start, capsule.end, spans + 1)):
        yield link, centre, capsule.radius, cover, index in (0, spans)


def _along_rod(link: int, start: Floats, end: Floats) -> Iterator[Row]:
    length = math.dist(start, end)
    spans = min(math.ceil(length / ROD_SPACING), MAX_SPHERES_PER_ROD)
    for middle in np.linspace(start, end, 2 * spans + 1)[1::2]:
        yield link, middle, 0.0, length / spans / 2, False
    for point in (start, end):
        yield link, point, 0.0, 0.0, True


def _bare_rods(spec: ArmSpec) -> Iterator[tuple[int, Floats, Floats]]:
    """What must be there though no shape says so: a link with none, and the shaft out to the tip.

    Each is its link, and a segment in that link's frame.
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
    along = np.clip((point - start) @ axis / max(axis @ axis, 1e-18), 0, 1)
    centre = start + along * axis
    outwards = min(capsule.radius / max(math.dist(point, centre), 1e-9), 1)
    return centre + outwards * (point - centre)
