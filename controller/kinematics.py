"""Forward kinematics over [..., N], for NumPy and for the array namespace that traces ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import AnyArray, Floats
from .spec import ArmSpec

GRAVITY = 9.81  # [m/s²]


def pose_matrix(xyz: Sequence[float], rpy: Sequence[float]) -> Floats:
    """The 4×4 transform of a URDF origin."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(rpy), np.sin(rpy)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr, xyz[0]],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr, xyz[1]],
            [-sp, cp * sr, cp * cr, xyz[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def cross(a: AnyArray, b: AnyArray, xp: Any = np) -> AnyArray:
    """Cross product of vectors stored along the second-last axis, shape [..., 3, K]."""
    ahead, behind = xp.asarray([1, 2, 0]), xp.asarray([2, 0, 1])
    forward = xp.take(a, ahead, axis=-2) * xp.take(b, behind, axis=-2)
    return forward - xp.take(a, behind, axis=-2) * xp.take(b, ahead, axis=-2)


class Chain:
    """An arm's joints as matrices.

    `frames` lays every link's 3×4 transform side by side. Any set of points fixed to the links is
    then one matrix product away (`attach`, `locate`), however many there are.
    """

    def __init__(self, spec: ArmSpec, dtype: DTypeLike = np.float64) -> None:
        self.dtype = dtype
        self.count = count = len(spec.joints)
        axes = np.array([joint.axis for joint in spec.joints], dtype=float)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        turn = np.zeros((count, 4, 4))
        turn[:, :3, :3] = np.cross(np.eye(3), axes[:, None])
        origin = np.array([pose_matrix(joint.xyz, joint.rpy) for joint in spec.joints])
        # Rodrigues: a joint's transform is linear in (1, sin, cos) of its angle.
        terms = np.stack([origin + origin @ turn @ turn, origin @ turn, -origin @ turn @ turn], 1)
        self._terms = terms.reshape(count, 3, 16).astype(dtype)

        links = range(count)
        self._tip = self.attach([count - 1], [spec.tool.xyz])
        self._origins = self.attach(links, np.zeros((count, 3)))
        self._axes = self.attach(links, axes) - self._origins
        masses = np.append(spec.column("mass"), spec.tool.payload)
        centres = [*(joint.centre_of_mass for joint in spec.joints), spec.tool.xyz]
        offsets = self.attach([*links, count - 1], centres)[:, None] - self._origins[..., None]
        self._moments = (offsets * np.triu(np.ones((count, count + 1))) * masses).sum(-1)
        offsets = np.array([*(joint.xyz for joint in spec.joints[1:]), spec.tool.xyz])
        self.reach = float(np.linalg.norm(offsets, axis=1).sum())  # Upper bound [m].

    def attach(self, links: Sequence[int], points: Any) -> Floats:
        """Fix `points` (K×3, each in its link's frame) for `locate`. Link −1 is the base."""
        matrix = np.zeros((self.count + 1, 4, len(links)), self.dtype)
        for column, (link, point) in enumerate(zip(links, points, strict=True)):
            matrix[link + 1, :, column] = *point, 1.0
        return matrix.reshape(4 * (self.count + 1), len(links))

    def frames(self, angles: AnyArray, xp: Any = np) -> AnyArray:
        """The base's and each link's transform side by side: [..., N] → [..., 3, 4 (N + 1)]."""
        batch = angles.shape[:-1] if xp is np else (-1,)
        if xp is np:
            angles = angles.astype(self.dtype, copy=False)
        columns = xp.reshape(angles, (-1, self.count)).mT
        basis = xp.stack([columns * 0 + 1, xp.sin(columns), xp.cos(columns)], axis=-1)
        local = xp.reshape(basis @ xp.asarray(self._terms), (self.count, -1, 4, 4))
        frame = local[0, :, :3, :]
        parts = [frame * 0 + xp.asarray(np.eye(3, 4, dtype=self.dtype)), frame]
        for joint in range(1, self.count):
            frame = frame @ local[joint, ...]
            parts.append(frame)
        return xp.reshape(xp.concat(parts, axis=-1), (*batch, 3, 4 * (self.count + 1)))

    @staticmethod
    def locate(frames: AnyArray, attached: Floats, xp: Any = np) -> AnyArray:
        """Where attached points are in the base frame [m], shape [..., 3, K]."""
        if xp is not np:
            return frames @ xp.asarray(attached)
        # NumPy would run one small product per arm; flattened, it runs a single large one.
        flat = frames.reshape(-1, frames.shape[-1]) @ attached
        return flat.reshape(*frames.shape[:-1], attached.shape[1])

    def tip_of(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """The tip [m], shape [..., 3]."""
        return self.locate(frames, self._tip, xp)[..., 0]

    def tip(self, angles: Floats) -> Floats:
        """The tip [m] at `angles` [..., N], shape [..., 3]."""
        return self.tip_of(self.frames(angles))

    def origins(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """Each joint's position [m], shape [..., 3, N]."""
        return self.locate(frames, self._origins, xp)

    def axes(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """Each joint's unit axis, shape [..., 3, N]."""
        return self.locate(frames, self._axes, xp)

    def jacobian(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """Tip motion per joint motion [m/rad], shape [..., 3, N]."""
        return cross(self.axes(frames, xp), self.locate(frames, self._tip - self._origins, xp), xp)

    def gravity_torque(self, frames: Floats) -> Floats:
        """What gravity does about each joint [N·m], shape [..., N]."""
        axes, moments = self.axes(frames), self.locate(frames, self._moments)
        x, y = (..., 0, slice(None)), (..., 1, slice(None))
        return GRAVITY * (axes[y] * moments[x] - axes[x] * moments[y])
