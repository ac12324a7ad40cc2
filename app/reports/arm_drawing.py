"""What an arm looks like, for the animation and the panel alike."""

from typing import NamedTuple

import numpy as np

from ...controller.description.spec import ORIGIN, ArmSpec, Capsule
from ...controller.geometry.kinematics import Chain
from ...controller.geometry.spheres import BASE

Colour = tuple[int, int, int]

DARK, LIGHT, BLUE = (78, 88, 106), (222, 228, 238), (66, 133, 214)
AMBER, GREEN, RED = (240, 140, 20), (30, 165, 95), (220, 55, 55)
ROD_RADIUS = 0.015  # For links with no shape, as a share of the arm's reach.


class Part(NamedTuple):
    link: int  # BASE, or the index of the joint that turns it.
    capsule: Capsule
    colour: Colour


def parts_of(spec: ArmSpec) -> list[Part]:
    """The arm's collision shapes, with a thin rod for each link that has none."""
    ends = [*(joint.xyz for joint in spec.joints), spec.tool.xyz]
    shapes = [spec.base.shapes, *(joint.shapes for joint in spec.joints)]
    radius, parts = ROD_RADIUS * Chain(spec).reach, []
    for link, (capsules, end) in enumerate(zip(shapes, ends, strict=True), BASE):
        colour = DARK if link in (BASE, len(spec.joints) - 1) else LIGHT if link % 2 else BLUE
        parts += [Part(link, shape, colour) for shape in capsules or [Capsule(ORIGIN, end, radius)]]
    return parts


def table_radius(spec: ArmSpec) -> float:
    """How much of the table to show around the base [m]."""
    corners = np.abs([spec.workspace.lower[:2], spec.workspace.upper[:2]])
    return min(1.08 * float(corners.max()), 1.05 * Chain(spec).reach)
