"""What the reach actor sees. It is computed inside the exported graph, from the N + 3 values."""

from typing import Any

import numpy as np

from ..controller.arrays import AnyArray
from ..controller.collision import box_distance
from ..controller.kinematics import Chain
from ..controller.spec import ArmSpec

TINY = 1e-6


class ReachFeatures:
    """Geometry that a small network would be slow to discover, scaled to about ±1."""

    def __init__(self, spec: ArmSpec) -> None:
        self.spec, self.chain = spec, Chain(spec, np.float32)
        lower, upper = spec.column("lower"), spec.column("upper")
        self._middle = ((lower + upper) / 2).astype(np.float32)
        self._half_range = ((upper - lower) / 2).astype(np.float32)
        self._centre = np.array(spec.joints[0].xyz, dtype=np.float32)
        poses = np.random.default_rng(0).uniform(lower, upper, (256, len(lower)))
        levers = np.linalg.norm(self.chain.jacobian(self.chain.frames(poses)), axis=1).max(axis=0)
        # A joint that cannot move the tip would only jitter, so the policy leaves it alone.
        self.moves_tip = levers > 1e-4 * self.chain.reach
        self._levers = np.where(self.moves_tip, levers, 1.0).astype(np.float32)

    def _error(self, observation: AnyArray, xp: Any) -> tuple[AnyArray, AnyArray, AnyArray]:
        count = self.chain.count
        frames = self.chain.frames(observation[:, :count], xp)
        error = observation[:, count:] - self.chain.tip_of(frames, xp)
        return frames, error, xp.sqrt(xp.sum(error * error, axis=1, keepdims=True))

    def distance(self, observation: AnyArray, xp: Any = np) -> AnyArray:
        """From tip to target [m], shape (batch,)."""
        return self._error(observation, xp)[2][:, 0]

    def __call__(self, observation: AnyArray, xp: Any = np) -> AnyArray:
        """float32 (batch, N + 3) → (batch, features)."""
        chain, scale = self.chain, 2 / self.chain.reach
        angles, target = observation[:, : chain.count], observation[:, chain.count :]
        frames, error, distance = self._error(observation, xp)
        direction = error / (distance + TINY)
        jacobian, origins = chain.jacobian(frames, xp), chain.origins(frames, xp)
        gain = _dot(jacobian, direction[..., None], xp)
        aside = origins - target[..., None]
        parts = [
            (angles - xp.asarray(self._middle)) / xp.asarray(self._half_range) * 2,
            (target - xp.asarray(self._centre)) * scale,
            error * scale,
            direction,
            xp.log(distance * scale + 0.005) * 0.5 + 1,
            gain / xp.asarray(self._levers) * 2,
            gain / (xp.sqrt(_dot(jacobian, jacobian, xp)) + 0.01 / scale),
            (origins[:, 2, 2:] - float(self._centre[2])) * scale,
            xp.sqrt(_dot(aside, aside, xp))[:, 2:] * scale - 1,
        ]
        for box in self.spec.keep_out:
            tip = (target - error)[..., None]
            points = xp.concat([origins[..., 2:], tip, target[..., None]], axis=-1)
            parts.append(xp.tanh(box_distance(points, box, np.float32, xp) * (3 * scale)) * 2 - 1)
        return xp.concat(parts, axis=1)


def _dot(a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
    """(batch, 3, K) · (batch, 3, K) → (batch, K). A product with ones beats NumPy's short sums."""
    return xp.asarray(np.ones(3, np.float32)) @ (a * b)
