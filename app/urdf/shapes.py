"""Collision capsules and the table's height for the bodies of a URDF."""

import math
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec, Base, Capsule, Table
from ...controller.geometry.collision import Shapes
from ...controller.geometry.kinematics import Chain
from .arm_layout import MIN_SAFE_SHARE, random_poses
from .assumptions import Assumptions
from .capsule_fit import fit_capsules
from .chain import Body
from .reader import UrdfLink
from .surfaces import link_surface, moved, rods

ROD_RADIUS = 0.05  # Of a link whose shape is unknown, as a share of the reach.
MAX_SPHERES = 36  # On the moving links. Training time grows with their square.
NEAR_BASE = 0.35  # Of the reach. Within it the base is fitted closely, to leave the shoulder room.


def body_surfaces(
    body: Body, folder: Path, reach: float, assumed: Assumptions
) -> dict[str, Floats]:
    """Points on each of a body's links, in the body's frame."""
    moves, found = body.joint is not None, {}
    links = {link.name: link for link, _ in body.parts}
    bare = not any(link.solid for link in links.values())
    for link, pose in body.parts:
        if link.joint and link.joint is not body.joint and link.joint.kind != "fixed":
            assumed.about(link.joint.name, "not driven; taken to stay at or nearest to zero")
        carries_next = any(joint.child not in links for joint in link.children)
        if not (link.solid or (bare and (moves or carries_next))):
            continue
        points = link_surface(link, folder, max_size=(3 if moves else 30) * reach)
        if points is None:
            points = _guess_surface(link, links, reach)
            lacking = "mesh missing or unreadable" if link.solid else "no shape in the URDF"
            assumed.about(link.name, f"{lacking}, so the shapes are rods between the joints")
        found[link.name] = moved(points, pose)
    return found


def _guess_surface(link: UrdfLink, links: dict[str, UrdfLink], reach: float) -> Floats:
    """Rods from a link's origin to each of its joints, and through its centre of mass."""
    ends, radius = [], ROD_RADIUS * reach
    for joint in sorted(link.children, key=lambda joint: joint.name):
        end, child = joint.origin[:3, 3], links.get(joint.child)
        length = float(np.linalg.norm(end))
        if child and not child.solid and not child.children and length:
            end = end * max(0.0, 1 - radius / length)  # A tool frame marks where the link ends.
        ends.append(end)
    if np.linalg.norm(link.centre_of_mass) < reach / 2:
        # With no joint to show its length, a link is taken to balance at its middle.
        ends.append(link.centre_of_mass * (1 if ends else 2))
    return rods(np.array(ends or [np.zeros(3)]), radius)


def table_height(bodies: list[Body], base: dict[str, Floats], reach: float) -> float:
    """The level that the arm stands on. A table or floor among the links is taken out of `base`."""
    first, level = bodies[1], 0.0
    assert first.joint is not None
    shoulder = first.origin[2, 3]
    if abs(first.origin[2, :3] @ first.joint.axis) > 0.99:
        feet = [pose[2, 3] for link, pose in bodies[0].parts if link.name in base]
        level = feet[0] if feet and 0 < feet[0] <= shoulder else 0.0
    for name, points in list(base.items()):
        top = points[:, 2].max()
        if np.ptp(points[:, :2], axis=0).min() > 0.7 * reach and top <= shoulder + 1e-3:
            level = max(level, top)
            del base[name]
    return round(float(level), 4) + 0.0


def base_shapes(
    base: dict[str, Floats], shoulder: Floats, reach: float, table: float
) -> tuple[Capsule, ...]:
    """Capsules around what stands still, is above the table and is within reach."""
    points = np.concatenate([np.empty((0, 3)), *base.values()])
    distance = np.linalg.norm(points - shoulder, axis=1) / reach
    matters = (distance < 1.3) & (points[:, 2] > table)
    near, far = (points[matters & side] for side in (distance < NEAR_BASE, distance >= NEAR_BASE))
    parts = ((near, reach), (far, 2 * reach))
    return tuple(c for part, scale in parts if len(part) for c in fit_capsules(part, scale, most=4))


def link_shapes(clouds: list[Floats], reach: float) -> list[tuple[Capsule, ...]]:
    """Capsules around each moving body's points, as close as the number of spheres allows."""
    for scale in reach * np.array([1.0, 1.4, 2.0, 2.8]):
        shapes = [fit_capsules(cloud, scale, most=2) for cloud in clouds[:-1]]
        # The tool is fitted more closely, since its bulge sets how low the tip can go.
        shapes.append(fit_capsules(clouds[-1], 0.6 * scale, most=4))
        spans = (math.dist(c.start, c.end) / c.radius for link in shapes for c in link)
        if sum(1 + math.ceil(span) for span in spans) <= MAX_SPHERES:
            break
    return shapes


def stand_on_floor(spec: ArmSpec, base: dict[str, Floats], reach: float) -> ArmSpec:
    """Move the table to the base's feet if it cuts through the robot, as at a pelvis."""
    feet = min((float(points[:, 2].min()) for points in base.values()), default=math.inf)
    shoulder, table = np.array(spec.joints[0].xyz), spec.table.height
    if feet > table - 0.3 * reach:
        return spec
    shapes = Shapes(spec)
    gaps = shapes.gaps(shapes.chain.frames(random_poses(spec, 500)))[:, shapes.table_gaps]
    if np.mean(gaps.min(axis=1, initial=np.inf) > 0) > MIN_SAFE_SHARE:
        return spec
    lowered = Table(round(feet, 3))
    return replace(spec, table=lowered, base=Base(base_shapes(base, shoulder, reach, feet)))


def clear_of_table(spec: ArmSpec, clouds: list[Floats], assumed: Assumptions) -> ArmSpec:
    """Slim capsules that bulge into the table at a low pivot, where no pose can lift them out."""
    chain, joints = Chain(spec), list(spec.joints)
    frames = chain.frames(random_poses(spec, 200))

    def widest(link: int, capsule: Capsule) -> float:
        ends = chain.locate(frames, chain.attach([link, link], [capsule.start, capsule.end]))
        heights = ends[:, 2] - spec.table.height
        swing = np.ptp(heights, axis=0)
        pivots = (swing > 1e-4) & (swing < capsule.radius) & (heights.min(axis=0) > 0)
        return float(heights[:, pivots].min(initial=np.inf)) - 2 * spec.control.clearance

    for link, joint in enumerate(joints):
        if any(capsule.radius > widest(link, capsule) for capsule in joint.shapes):
            closer = fit_capsules(clouds[link], 0.3 * chain.reach, most=3)
            slim = tuple(
                replace(
                    capsule, radius=round(max(min(capsule.radius, widest(link, capsule)), 1e-3), 4)
                )
                for capsule in closer
            )
            if slim != closer:
                assumed.about(
                    joint.name, "its shapes are slimmer than the link, to clear the table"
                )
            joints[link] = replace(joint, shapes=slim)
    return replace(spec, joints=tuple(joints))
