"""What the actor of the whole task sees. It is computed inside the exported graph."""

from functools import partial
from typing import Any

import numpy as np

from ...controller.arrays import AnyArray, Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.geometry.collision import Shapes
from ...controller.geometry.drawing import draw_boxes
from ...controller.geometry.goal import TURN_LEVER
from ...controller.geometry.kinematics import cross, product
from ...controller.geometry.orientation import rotation_error
from ...controller.geometry.scene import NO_BOX
from ...sim.tasks.poses import MAX_BOXES
from .features import TINY, ReachFeatures, dot, length
from .obstacle_features import ObstacleFeatures

ROLL_LEVER = 0.04  # A joint that moves the tip less than this only rolls the tool, in reaches.


class PoseFeatures(ReachFeatures):
    """`ReachFeatures` over an error of six parts, and the boxes.

    Inputs come apart, as the policy file takes them, or as one of `PoseTask`'s observations. That
    also gives the `hints`.
    """

    def __init__(self, spec: ArmSpec) -> None:
        super().__init__(spec)
        self.hints = 2 * self.chain.count + 1
        levers = self._levers * self.moves_tip
        self._carries = (levers > ROLL_LEVER * self.chain.reach).astype(np.float32)
        self._lever = TURN_LEVER * self.chain.reach
        self._levers = np.maximum(levers, self._lever).astype(np.float32)
        self._obstacles = ObstacleFeatures(spec, self.chain)

    def inputs(self, observations: Floats) -> dict[str, Floats]:
        ends = np.cumsum([self.chain.count + 3, 3, 3, 6 * MAX_BOXES])
        observation, direction, jaws, corners, _ = np.hsplit(observations, ends)
        boxes = corners.T.reshape(MAX_BOXES, 6, -1).transpose(2, 0, 1)  # Keeps the batch last.
        return {"observation": observation, "direction": direction, "jaws": jaws, "boxes": boxes}

    def further_inputs(self, count: int) -> dict[str, tuple[Floats, Floats]]:
        rng = np.random.default_rng(0)
        tool = self.chain.tool_of(self.chain.frames(rng.uniform(-3, 3, (count, self.chain.count))))
        kinds = rng.integers(3, size=(count, 1))
        places = rng.uniform(self.spec.workspace.lower, self.spec.workspace.upper, (count, 2, 3))
        boxes = draw_boxes(Shapes(self.spec), places, rng).astype(np.float32)
        free = np.zeros((1, 3), np.float32)
        return {
            "direction": (tool[..., 2] * (kinds > 0), free),
            "jaws": (tool[..., 0] * (kinds > 1), free),
            "boxes": (boxes, NO_BOX[None, None]),
        }

    def moving(self, free: Flags, xp: Any = np, **further: AnyArray) -> AnyArray:
        """For a bare point a roll stays, or a long series of them would wind it up."""
        direction = further["direction"]
        wanted = xp.sum(direction * direction, axis=1, keepdims=True) + self._carries
        return xp.astype(wanted > 0.5, xp.int64)

    def _rotation(
        self, frames: AnyArray, direction: AnyArray, jaws: AnyArray, xp: Any
    ) -> tuple[AnyArray, AnyArray]:
        """The tool's axes (batch, 3, 3), and what is left to turn [rad], shape (batch, 3, 1)."""
        tool = self.chain.tool_of(frames, xp)
        rotation = partial(rotation_error, tool, direction[..., None], jaws[..., None], xp)
        if xp is np:
            return tool, rotation()
        return tool, xp.if_any(direction * direction, rotation, tool[..., 2:] * 0.0)

    def _boxes(
        self, frames: AnyArray, target: AnyArray, boxes: AnyArray, one: AnyArray, xp: Any
    ) -> list[AnyArray]:
        """`one` is 1, shape (batch, 1). The graph spares an empty scene the work."""
        felt = partial(self._obstacles, frames, target, boxes, xp.asarray(2 / self._levers), xp)
        if xp is np:
            return felt()
        at_home = self.chain.frames(self.spec.column("home")[None])
        nothing = self._obstacles(
            at_home, self.chain.tip_of(at_home), NO_BOX[None, None], self._levers, np
        )
        otherwise = one * np.concat(nothing, axis=1)
        return [xp.if_any(boxes[..., 5] - NO_BOX[5], lambda: xp.concat(felt(), axis=1), otherwise)]

    def distance(self, observation: AnyArray, xp: Any = np, **further: AnyArray) -> AnyArray:
        frames, offset, _ = self._error(observation, xp)
        _, rotation = self._rotation(frames, further["direction"], further["jaws"], xp)
        return length(xp.concat([offset[..., None], rotation * self._lever], axis=1), xp)[:, 0]

    def __call__(self, observation: AnyArray, xp: Any = np, **further: AnyArray) -> AnyArray:
        if further:
            return xp.concat(self._seen(observation, xp, **further), axis=1)
        count = self.chain.count
        inputs = self.inputs(np.asfortranarray(observation))
        guide, last_move = np.hsplit(observation[:, -2 * count :], 2)
        to_guide = (guide - observation[:, :count]) * length(inputs["jaws"], np)[:, None]
        return np.concat([*self._seen(xp=np, **inputs), *_guidance(to_guide), last_move], axis=1)

    def _seen(
        self, observation: AnyArray, xp: Any, direction: AnyArray, jaws: AnyArray, boxes: AnyArray
    ) -> list[AnyArray]:
        chain = self.chain
        scale = 2 / chain.reach
        angles = observation[:, : chain.count]
        target = observation[:, chain.count : chain.count + 3]
        frames, offset, _ = self._error(observation, xp)
        tool, rotation = self._rotation(frames, direction, jaws, xp)
        error = xp.concat([offset[..., None], rotation * self._lever], axis=1)
        distance = length(error, xp)
        ahead = error / (distance[..., None] + TINY)

        axes = chain.axes(frames, xp)
        origins = chain.origins(frames, xp)
        pointing = tool[..., 2:]
        # 1 where it is given. The product with the tool's unit axis gives it the batch's size.
        one = dot(pointing, pointing, xp)
        has_direction = one * xp.sum(direction * direction, axis=1, keepdims=True)
        has_jaws = one * xp.sum(jaws * jaws, axis=1, keepdims=True)
        twist = pointing * dot(pointing, axes, xp)[:, None]
        angular = (axes - twist) * has_direction[..., None] + twist * has_jaws[..., None]
        swing = cross(axes, target[..., None] - origins)
        linear = swing - cross(axes, offset[..., None])
        jacobian = xp.concat([linear, angular * self._lever], axis=1)

        vectors = [
            (target - xp.asarray(self._centre)) * scale,
            offset * scale,
            ahead[:, :3, 0],
            ahead[:, 3:, 0],
            pointing[..., 0],
            direction * one,
            jaws * one,
        ]
        return [
            (angles - xp.asarray(self._middle)) * xp.asarray(2 / self._half_range),
            xp.reshape(product(xp.stack(vectors, axis=1), frames[:, :, 4:7], xp), (-1, 21)),
            xp.log(distance * scale + 0.005) * 0.5 + 1,
            has_direction,
            has_jaws,
            *self._gains(jacobian, ahead, xp),
            # The turn by which each joint alone would best mend the error, in largest steps.
            xp.tanh(
                dot(jacobian, error, xp)
                / (dot(jacobian, jacobian, xp) + (0.02 / scale) ** 2)
                * (0.3 / self.spec.control.max_step)
            ),
            dot(axes, rotation, xp),
            *self._body_features(frames, target, swing, xp),
            *self._boxes(frames, target, boxes, one, xp),
        ]


def _guidance(to_guide: Floats) -> list[Floats]:
    way = np.sqrt(np.einsum("ij,ij->i", to_guide, to_guide))[:, None]
    return [to_guide / (way + 0.05), way]
