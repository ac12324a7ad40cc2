"""The panel's 3D view: the arm, its table, workspace and keep-outs, and the target's marker."""

import math

import numpy as np
import viser
from viser.transforms import SO3

from ...controller.arrays import Floats, Ints
from ...controller.description.spec import ArmSpec, Capsule
from ...controller.geometry.kinematics import Chain
from ...controller.geometry.workspace import in_workspace
from ..reports.arm_drawing import AMBER, BLUE, RED, parts_of, table_radius

SEGMENTS, RINGS = 24, 8  # Around a capsule, and along each of its caps.
LEVELS, GRID = 4, 500  # The workspace is outlined at these many heights, this finely.


def capsule_mesh(capsule: Capsule) -> tuple[Floats, Ints]:
    """Vertices [m] in the link's frame, and triangles."""
    along = np.subtract(capsule.end, capsule.start)
    axes = np.linalg.svd(along[None])[2]  # The first lies along the capsule, one way or the other.
    z = axes[0] * (-1 if axes[0] @ along < 0 else 1)
    turn = np.linspace(0, 2 * np.pi, SEGMENTS, endpoint=False)[:, None]
    circle = np.cos(turn) * axes[1] + np.sin(turn) * np.cross(z, axes[1])
    rings = [
        centre + capsule.radius * (math.cos(latitude) * circle + math.sin(latitude) * z)
        for centre, first in ((capsule.start, -np.pi / 2), (capsule.end, 0.0))
        for latitude in np.linspace(first, first + np.pi / 2, RINGS)
    ]
    grid = np.arange(2 * RINGS * SEGMENTS).reshape(-1, SEGMENTS)
    beside = np.roll(grid, -1, axis=1)
    triangles = [(grid[:-1], beside[:-1], beside[1:]), (grid[:-1], beside[1:], grid[1:])]
    return np.concatenate(rings), np.moveaxis(np.array(triangles), 1, -1).reshape(-1, 3)


def workspace_contours(spec: ArmSpec) -> Floats:
    """Points (K, 3) [m] that outline the workspace at several heights."""
    space, extent = spec.workspace, table_radius(spec)
    x, y = np.meshgrid(*[np.linspace(-extent, extent, GRID)] * 2)
    top = min(space.upper[2], space.centre[2] + space.radius[1])
    outlines = []
    for z in np.linspace(max(space.lower[2], spec.table.height), top, 2 * LEVELS + 1)[1::2]:
        points = np.stack([x, y, np.full_like(x, z)], axis=-1)
        inside = in_workspace(spec, points.reshape(-1, 3)).reshape(x.shape)
        edge = (inside != np.roll(inside, 1, axis=0)) | (inside != np.roll(inside, 1, axis=1))
        outlines.append(points[edge])
    return np.concatenate(outlines)


class ArmView:
    def __init__(self, server: viser.ViserServer, spec: ArmSpec) -> None:
        scene, self.chain = server.scene, Chain(spec)
        reach, height = self.chain.reach, spec.table.height
        server.initial_camera.position = (1.1 * reach, -0.95 * reach, height + 0.85 * reach)
        server.initial_camera.look_at = (0.1 * reach, 0.0, height + 0.2 * reach)

        scene.add_cylinder(
            "/table",
            table_radius(spec),
            0.02 * reach,
            (236, 231, 222),
            radial_segments=96,
            cast_shadow=False,
            position=(0, 0, height - 0.01 * reach),
        )
        self._links = [
            scene.add_frame(f"/link{link}", show_axes=False) for link in range(self.chain.count + 1)
        ]
        for number, part in enumerate(parts_of(spec)):
            name = f"/link{part.link + 1}/shape{number}"
            scene.add_mesh_simple(name, *capsule_mesh(part.capsule), color=part.colour)
        for number, box in enumerate(spec.keep_out):
            lower, upper = np.clip([box.lower, box.upper], -1.5 * reach, 1.5 * reach)
            name, centre = f"/keep-out{number}", (lower + upper) / 2
            scene.add_box(
                name, RED, upper - lower, opacity=0.25, cast_shadow=False, position=centre
            )
            scene.add_label(
                f"{name}/name",
                box.name,
                position=(0, 0, upper[2] - centre[2]),
                anchor="bottom-center",
                depth_test=True,
            )
        self.workspace = scene.add_point_cloud(
            "/workspace",
            workspace_contours(spec),
            (150, 185, 230),
            point_size=reach / 400,
            point_shape="circle",
            point_shading="flat",
        )

        size = reach / 40
        self.handle = scene.add_transform_controls(
            "/handle", scale=reach / 4, disable_rotations=True, depth_test=False
        )
        self.marker = scene.add_icosphere("/handle/marker", size, AMBER, opacity=0.7)
        self._goal = scene.add_icosphere("/goal", size / 2, BLUE, visible=False)
        self.show(spec.rest, None)

    def show(self, angles: Floats, goal: list[float] | None) -> Floats:
        """Pose the arm at `angles` [rad] and mark where it is going [m]. Returns the tip [m]."""
        frames = self.chain.frames(angles)
        for link, frame in zip(self._links, np.hsplit(frames, len(self._links)), strict=True):
            link.wxyz, link.position = SO3.from_matrix(frame[:, :3]).wxyz, frame[:, 3]
        self._goal.visible = goal is not None
        if goal is not None:
            self._goal.position = np.array(goal)
        return self.chain.tip_of(frames)
