"""What the reach actor sees. It is computed inside the exported graph, from the N + 3 values."""

from typing import Any

import numpy as np

from ...controller.arrays import AnyArray, Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.geometry.kinematics import Chain, cross, product
from ...controller.geometry.scene import box_offsets
from ...controller.geometry.spheres import BASE, spheres_of

TINY = 1e-6
FELT_WITHIN = 0.1  # In reaches. Nearness falls e-fold over this gap.
NEAR_SCALES = np.array([0.01, 0.03, 0.08, 0.2], np.float32)  # In half reaches.


class ReachFeatures:
    """Geometry that a small network would be slow to discover, scaled to about ±1.

    `landing` adds what saves the last ticks of a reach, at a cost to every tick. Given setpoints
    after the observation, it also appends `hints` values that tell of the motion still in flight.
    """

    def __init__(self, spec: ArmSpec, landing: bool = False) -> None:
        self.spec, self.chain, self.landing = spec, Chain(spec, np.float32), landing
        self.hints = (len(spec.joints) + 1) * landing
        lower, upper = spec.column("lower"), spec.column("upper")
        self._middle = ((lower + upper) / 2).astype(np.float32)
        self._half_range = ((upper - lower) / 2).astype(np.float32)
        self._centre = np.array(spec.joints[0].xyz, dtype=np.float32)
        poses = np.random.default_rng(0).uniform(lower, upper, (256, len(lower)))
        levers = np.linalg.norm(self.chain.jacobian(self.chain.frames(poses)), axis=1).max(axis=0)
        # A joint that cannot move the tip would only jitter, so the policy leaves it alone.
        self.moves_tip = levers > 1e-4 * self.chain.reach
        self._levers = np.where(self.moves_tip, levers, 1.0).astype(np.float32)
        lag = np.maximum(spec.servo.lag, TINY)
        self._coasted = np.asarray(-np.expm1(-spec.period / lag), np.float32)
        self._useful = np.flatnonzero(self.moves_tip).tolist()
        self._pairs = np.flatnonzero(np.triu(np.outer(self.moves_tip, self.moves_tip))).tolist()

        links, centres, _, radii, _ = spheres_of(spec)
        links, centres, radii = (part[links != BASE] for part in (links, centres, radii))
        self._spheres, self._radii = self.chain.attach(links, centres), radii.astype(np.float32)
        self._carried = (links[:, None] >= np.arange(len(lower))).astype(np.float32)
        self._body = max(int((links < len(lower) - spec.tool.links).sum()), 1)

    def inputs(self, observations: Floats) -> dict[str, Floats]:
        """A task's `observations` as the policy file takes them."""
        return {"observation": observations}

    def further_inputs(self, count: int) -> dict[str, tuple[Floats, Floats]]:
        """Inputs besides the observation: `count` samples of each, and its default."""
        return {}

    def moving(self, free: Flags, xp: Any = np) -> AnyArray | None:
        """1 for each joint that the policy file may move, of those `free`; None for them all."""
        moving = free & self.moves_tip
        return None if moving.all() else xp.asarray(moving.astype(np.int64))

    def _error(self, observation: AnyArray, xp: Any) -> tuple[AnyArray, AnyArray, AnyArray]:
        count = self.chain.count
        frames = self.chain.frames(observation[:, :count], xp)
        error = observation[:, count : count + 3] - self.chain.tip_of(frames, xp)
        return frames, error, xp.sqrt(xp.sum(error * error, axis=1, keepdims=True))

    def distance(self, observation: AnyArray, xp: Any = np) -> AnyArray:
        """From tip to target [m], shape (batch,)."""
        return self._error(observation, xp)[2][:, 0]

    def __call__(self, observation: AnyArray, xp: Any = np) -> AnyArray:
        """float32 (batch, N + 3) → (batch, features)."""
        chain, count, scale = self.chain, self.chain.count, 2 / self.chain.reach
        observation = np.asfortranarray(observation) if xp is np else observation
        angles, target = observation[:, :count], observation[:, count : count + 3]
        frames, error, distance = self._error(observation, xp)
        direction = error / (distance + TINY)
        vectors = xp.stack(
            [(target - xp.asarray(self._centre)) * scale, error * scale, direction], axis=1
        )
        axes, origins, ahead = (
            chain.axes(frames, xp),
            chain.origins(frames, xp),
            direction[..., None],
        )
        # How a point at the target would move with each joint; the tip moves alike once near it.
        arm = target[..., None] - origins
        swing = cross(axes, arm)
        jacobian = swing - cross(axes, error[..., None])
        levers = xp.asarray(2 / self._levers)
        parts = [
            (angles - xp.asarray(self._middle)) * xp.asarray(2 / self._half_range),
            # In the first link's frame, so that what is learned holds whichever way the arm faces.
            xp.reshape(product(vectors, frames[:, :, 4:7], xp), (-1, 9)),
            xp.log(distance * scale + 0.005) * 0.5 + 1,
            *self._gains(jacobian, ahead, xp),
            *self._body_features(frames, target, swing, xp),
        ]

        # For each box: how near the arm is, and which way each joint takes it clear.
        centres = chain.locate(frames, self._spheres, xp) if self.spec.keep_out else None
        for box in self.spec.keep_out:
            lower, upper = (
                xp.asarray(np.array(at, np.float32)[:, None]) for at in (box.lower, box.upper)
            )
            away, every = centres - xp.minimum(xp.maximum(centres, lower), upper), len(self._radii)
            nearness, push = self._repel(away, 0.0, every, xp)
            moment = self._borne(cross(centres, push), every, xp)
            moment = moment - cross(origins, self._borne(push, every, xp))
            sides = box_offsets(xp.stack([target, target - error], axis=-1), box, np.float32, xp)
            parts += [nearness, xp.tanh(dot(axes, moment, xp) * levers)]
            parts.append(xp.tanh(xp.reshape(sides, (-1, 6)) * (2 * scale)))
        if self.landing:
            parts += self._landing(error, distance, axes, arm, jacobian, swing, xp)
        if observation.shape[1] > count + 3:
            parts += self._hints(error, distance, jacobian, observation[:, count + 3 :] - angles)
        return xp.concat(parts, axis=1)

    def _gains(self, jacobian: AnyArray, ahead: AnyArray, xp: Any) -> list[AnyArray]:
        """What each joint does along the unit error `ahead`, and across it."""
        scale = 2 / self.chain.reach
        gain = dot(jacobian, ahead, xp)
        # Where the tip would stray if every joint simply did what helps it most.
        stray = product(jacobian, xp.tanh(gain * (4 * scale))[..., None], xp)
        stray = stray / (length(stray, xp)[..., None] + 0.002 / scale)
        stray = stray - ahead * dot(stray, ahead, xp)[..., None]
        levers = xp.asarray(2 / self._levers)
        return [
            gain * levers,
            gain / (length(jacobian, xp) + 0.01 / scale),
            dot(jacobian, stray, xp) * (levers * 3),
        ]

    def _body_features(
        self, frames: AnyArray, target: AnyArray, swing: AnyArray, xp: Any
    ) -> list[AnyArray]:
        """The joints' heights, how near the body is to the target, and who takes it clear."""
        chain = self.chain
        heights = chain.origins(frames, xp)[:, 2, 2:] - float(self._centre[2])
        away = chain.locate(frames, self._spheres[:, : self._body], xp) - target[..., None]
        nearness, push = self._repel(away, self.spec.workspace.ball_radius, self._body, xp)
        relief = dot(swing, self._borne(push, self._body, xp), xp) * xp.asarray(2 / self._levers)
        return [heights * (2 / chain.reach), nearness, xp.tanh(relief)]

    def _landing(
        self,
        error: AnyArray,
        distance: AnyArray,
        axes: AnyArray,
        arm: AnyArray,
        jacobian: AnyArray,
        swing: AnyArray,
        xp: Any,
    ) -> list[AnyArray]:
        """`arm` leads from each joint to the target; it and the next two are (batch, 3, N)."""
        scale, error = 2 / self.chain.reach, error[..., None]
        # Half the turn by which each joint alone would point the tip at the target.
        sine, cosine = dot(jacobian, error, xp), dot(jacobian, swing, xp) + 0.01 / scale**2
        turn = xp.atan(sine / (xp.sqrt(sine * sine + cosine * cosine) + cosine + TINY))
        # What no turn of a joint can mend: the error away from it, and along its axis.
        stretch = (length(arm, xp) - length(arm - error, xp))[:, 1:]
        along, half_way = dot(axes, error, xp), (distance + 2e-4 / scale) * 0.5
        # How alike each two joints move the tip, which decides the moves that cancel sideways.
        alike = dot(jacobian[..., None], jacobian[:, :, None], xp)
        return [
            turn[:, self._useful] * 3,
            stretch * (2.5 * scale),
            stretch / half_way,
            along[:, self._useful] / half_way,
            xp.exp(distance * (-scale / NEAR_SCALES)) * 3,
            alike.reshape((-1, self.chain.count**2))[:, self._pairs] * (1.5 * scale**2),
        ]

    def _hints(
        self, error: Floats, distance: Floats, jacobian: Floats, in_flight: Floats
    ) -> list[Floats]:
        """The error that will be left after a tick of coasting: who can mend it, and its size."""
        left = error[..., None] - product(jacobian, (in_flight * self._coasted)[..., None])
        size, floor = length(left, np), 0.001 * self.chain.reach
        gain = dot(jacobian, left, np) / (size + TINY)
        return [gain * (2 / self._levers), np.log((size + floor) / (distance + floor)) * 2]

    def _repel(
        self, away: AnyArray, radius: float, count: int, xp: Any
    ) -> tuple[AnyArray, AnyArray]:
        """From offsets (batch, 3, count) of the first spheres: nearness, and a push on each."""
        apart = length(away, xp) + TINY
        gap = xp.maximum(apart - xp.asarray(self._radii[:count] + radius), 0.0)
        weight = xp.exp(gap * (-1 / (FELT_WITHIN * self.chain.reach)))
        return xp.max(weight, axis=1, keepdims=True) * 3, away * (weight / apart)[:, None, :]

    def _borne(self, values: AnyArray, count: int, xp: Any) -> AnyArray:
        """Sum (batch, 3, count) over the spheres that each joint carries: (batch, 3, N)."""
        return self.chain.locate(values, self._carried[:count], xp)


class RawFeatures(ReachFeatures):
    """The observation as it is."""

    def __call__(self, observation: AnyArray, xp: Any = np) -> AnyArray:
        return observation


def length(vectors: AnyArray, xp: Any) -> AnyArray:
    return xp.sqrt(dot(vectors, vectors, xp))


def dot(a: AnyArray, b: AnyArray, xp: Any) -> AnyArray:
    """(batch, 3, K) · (batch, 3, K) → (batch, K)."""
    return xp.sum(a * b, axis=1)
