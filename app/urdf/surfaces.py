"""Points on the surface of a URDF's links, from primitives and from whatever meshes are there."""

import itertools
import logging
import re
import warnings
from pathlib import Path

import numpy as np

from ...controller.arrays import Floats
from ...controller.errors import require
from .reader import Geometry, UrdfLink

MAX_MESH_BYTES = 100_000_000
MESH_SAMPLES = 1500
FOLDERS_UP = 4  # How far above the URDF its package's folder may be.


def moved(points: Floats, pose: Floats) -> Floats:
    """`points` (K×3) after the 4×4 transform `pose`."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def link_surface(link: UrdfLink, folder: Path, max_size: float) -> Floats | None:
    """Points (K×3) on a link's collision geometry, or else its visual one; None without either.

    A mesh larger than `max_size` [m] is in another unit, and counts as missing.
    """
    for geometries in (link.collisions, link.visuals):
        found = [_surface(geometry, folder, max_size) for geometry in geometries]
        surfaces = [points for points in found if points is not None]
        if found and len(surfaces) == len(found):
            return np.concatenate(surfaces)
    return None


def _surface(geometry: Geometry, folder: Path, max_size: float) -> Floats | None:
    if geometry.kind != "mesh":
        return moved(_primitive(geometry), geometry.origin)
    path = find_mesh(geometry.filename, folder)
    points = None if path is None else _mesh_points(path)
    if points is None or not np.ptp(points * geometry.size, axis=0).max() <= max_size:
        return None
    return moved(points * geometry.size, geometry.origin)


def _primitive(geometry: Geometry) -> Floats:
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 13), repeat=3)))
    points, half = grid[np.abs(grid).max(axis=1) == 1], np.abs(geometry.size) / 2
    if geometry.kind == "cylinder":
        points[:, :2] /= np.maximum(np.linalg.norm(points[:, :2], axis=1, keepdims=True), 1.0)
    elif geometry.kind in ("sphere", "capsule"):
        ball = half[0] * points / np.linalg.norm(points, axis=1, keepdims=True)
        return ball + points * [0.0, 0.0, half[2] - half[0]]
    return points * half


def find_mesh(filename: str, folder: Path) -> Path | None:
    """Look for ever shorter ends of a mesh's path in the URDF's folder and those above it."""
    name = re.sub(r"^\w+://|\$\(find ([^)]*)\)", r"\1", filename.replace("\\", "/"))
    parts = Path(name).parts
    folders = [folder, *folder.resolve().parents[:FOLDERS_UP]]
    candidates = [
        base.joinpath(*parts[skipped:])
        for skipped in range(len(parts))
        # A bare name such as base.stl could be another robot's, anywhere but beside the URDF.
        for base in (folders if skipped < len(parts) - 1 else [folder])
    ]
    for path in candidates:
        try:
            if path.is_file() and path.stat().st_size <= MAX_MESH_BYTES:
                return path
        except OSError:
            continue
    return None


def _mesh_points(path: Path) -> Floats | None:
    trimesh = require("trimesh", "urdf")
    logging.getLogger("trimesh").setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            scene = trimesh.load_scene(path, process=False, skip_materials=True)
            if path.suffix.lower() == ".dae" and scene.units:
                scene = scene.convert_units("meters")
            mesh = scene.to_mesh()
            samples, _ = trimesh.sample.sample_surface(mesh, MESH_SAMPLES, seed=0)
            return np.concatenate([mesh.triangles.reshape(-1, 3), samples])
    except Exception:  # Each format's loader fails in its own way; the caller reports the link.
        return None


def rods(ends: Floats, radius: float) -> Floats:
    """Points on rods of `radius` from the origin to each of `ends` (K×3)."""
    ball = _primitive(Geometry("sphere", np.eye(4), np.full(3, 2 * radius)))[::7]
    centres = np.linspace(0, 1, 9)[:, None, None] * ends
    return (centres.reshape(-1, 1, 3) + ball).reshape(-1, 3)
