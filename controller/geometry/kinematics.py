"""Forward kinematics over [..., N], for NumPy and for the array namespace that traces ONNX.

NumPy results have the batch last in memory, whatever their shape says, and arithmetic on them
keeps that order. Its inner loops then run over the arms, not over three coordinates.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import AnyArray, Floats
from ..description.spec import ArmSpec

GRAVITY = 9.81  # [m/s²]
FEW_ARMS = 32  # NumPy's `@` calls BLAS once an arm, which beats einsum only up to about this many.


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


def tool_rotation(spec: ArmSpec) -> Floats:
    """The tool's axes in the last link's frame, as columns, shape (3, 3).

    With no `tool.rpy`, it points along whichever of the link's axes leads most nearly to the tip.
    """
    if spec.tool.rpy is not None:
        return pose_matrix(spec.tool.xyz, spec.tool.rpy)[:3, :3]
    towards = np.array(spec.tool.xyz if any(spec.tool.xyz) else spec.joints[-1].axis)
    along = np.abs(towards).argmax()
    z = np.eye(3)[along] * np.sign(towards[along])
    x = np.eye(3)[1 if along == 0 else 0]
    return np.stack([x, np.cross(z, x), z], axis=1)


def cross(a: AnyArray, b: AnyArray) -> AnyArray:
    """Cross product of vectors stored along the second-last axis, shape [..., 3, K]."""
    ahead, behind = (..., [1, 2, 0], slice(None)), (..., [2, 0, 1], slice(None))
    return a[ahead] * b[behind] - a[behind] * b[ahead]


def product(a: AnyArray, b: AnyArray, xp: Any = np) -> AnyArray:
    """Each arm's matrix product, for shapes (arms, I, K) and (arms, K, J)."""
    if xp is np and len(a) > FEW_ARMS:
        return np.einsum("bik,bkj->bij", a, b)
    return a @ b


def _times(rows: AnyArray, matrix: Floats, xp: Any) -> AnyArray:
    return (matrix.T @ rows.T).T if xp is np else rows @ matrix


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
        # As sin(π/2), sin(θ) and sin(θ + π/2), those take one call for all the joints.
        self._spread = np.kron(np.eye(count), [0, 1, 1]).astype(dtype)
        self._phase = np.tile([np.pi / 2, 0, np.pi / 2], count).astype(dtype)
        table = np.zeros((count, 3, count + 1, 4, 4), dtype)  # The base comes first.
        table[0, 0, 0], table[range(count), :, range(1, count + 1)] = np.eye(4), terms
        self._terms = table.reshape(3 * count, -1)

        links = range(count)
        self._tip = self.attach([count - 1], [spec.tool.xyz])
        self._origins = self.attach(links, np.zeros((count, 3)))
        self._tool = self.attach([count - 1] * 3, tool_rotation(spec).T) - self._origins[:, -1:]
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
        turns = _times(angles.reshape((-1, self.count)), self._spread, xp) + self._phase
        local = _times(xp.sin(turns), self._terms, xp).reshape((-1, 4 * (self.count + 1), 4))
        parts = [local[:, :3], local[:, 4:7]]
        for row in range(8, 4 * (self.count + 1), 4):
            parts.append(product(parts[-1], local[:, row : row + 4], xp))
        return xp.concat(parts, axis=-1).reshape((*batch, 3, 4 * (self.count + 1)))

    @staticmethod
    def locate(frames: AnyArray, attached: Floats, xp: Any = np) -> AnyArray:
        """Where attached points are in the base frame [m], shape [..., 3, K]."""
        if xp is not np or frames.ndim == 2:
            return frames @ attached
        found = attached.T @ frames.reshape(-1, *frames.shape[-2:]).transpose(1, 2, 0)
        return found.transpose(2, 0, 1).reshape(*frames.shape[:-1], attached.shape[1])

    def tip_of(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """The tip [m], shape [..., 3]."""
        return self.locate(frames, self._tip, xp)[..., 0]

    def tip(self, angles: Floats) -> Floats:
        """The tip [m] at `angles` [..., N], shape [..., 3]."""
        return self.tip_of(self.frames(angles))

    def tool_of(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """The tool's x, y and z axes, as columns, shape [..., 3, 3]."""
        return self.locate(frames, self._tool, xp)

    def origins(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """Each joint's position [m], shape [..., 3, N]."""
        return self.locate(frames, self._origins, xp)

    def axes(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """Each joint's unit axis, shape [..., 3, N]."""
        return self.locate(frames, self._axes, xp)

    def jacobian(self, frames: AnyArray, xp: Any = np) -> AnyArray:
        """Tip motion per joint motion [m/rad], shape [..., 3, N]."""
        return cross(self.axes(frames, xp), self.locate(frames, self._tip - self._origins, xp))

    def gravity_torque(self, frames: Floats) -> Floats:
        """What gravity does about each joint [N·m], shape [..., N]."""
        axes, moments = self.axes(frames), self.locate(frames, self._moments)
        x, y = (..., 0, slice(None)), (..., 1, slice(None))
        return GRAVITY * (axes[y] * moments[x] - axes[x] * moments[y])

    def heaviest_torque(self) -> Floats:
        """The most that gravity does about each joint, over a sample of poses [N·m], shape (N,)."""
        poses = np.random.default_rng(0).uniform(-np.pi, np.pi, (256, self.count))
        return np.abs(self.gravity_torque(self.frames(poses))).max(axis=0)
