"""A classical controller with a policy's interface, moves and step rule, to compare it against."""

import numpy as np

from ...controller.arm import STAY
from ...controller.arrays import Floats, Ints
from ...controller.description.spec import ArmSpec, KeepOut
from ...controller.geometry.avoidance import clear_turn
from ...controller.geometry.collision import Shapes
from ...controller.geometry.facing import Facing
from ...controller.geometry.goal import Goal
from ...controller.geometry.scene import NO_BOX, Scene
from ...controller.policy import NO_BOXES
from ...controller.safety.guard import Guard
from ...controller.steering.stepping import step_size

NAME = "classical IK"
FREE = np.zeros(3)
# In reaches.
DAMPING = 0.03
LOOK_AHEAD = 0.12  # It solves for at most this much of the error.
MARGIN = 0.02  # Kept beyond the clearance, or half of the way left if that is less.
POSTURE_FADES = 0.3  # Over this last part of the way.
POSTURE_GAIN = 0.3
MOVE_ABOVE = 0.35  # Of the largest joint's wanted turn.


class Rival:
    """Differential inverse kinematics with limits, collision avoidance and a preferred posture.

    That posture is the home pose, turned to face the target.
    """

    takes_poses = True

    def __init__(self, spec: ArmSpec) -> None:
        self._shapes = Shapes(spec)
        self._limits = Guard(self._shapes).limits
        self._facing = Facing(spec)
        self._boxes: Floats | None = None

    def __call__(
        self,
        observation: Floats,
        direction: Floats = FREE,
        jaws: Floats = FREE,
        boxes: Floats = NO_BOXES,
    ) -> tuple[Ints, float]:
        shapes = self._among(boxes)
        chain = shapes.chain
        angles = observation[:-3]
        goal = Goal(observation[-3:], direction=direction, jaws=jaws)
        frames = chain.frames(angles)
        error = goal.error(chain, frames)
        distance = float(np.linalg.norm(error)) + 1e-9
        fade = min(distance / (POSTURE_FADES * chain.reach), 1.0) ** 2
        turn = clear_turn(
            shapes,
            self._limits,
            angles,
            goal.jacobian(chain, frames),
            error * min(LOOK_AHEAD * chain.reach / distance, 1.0),
            damping=DAMPING * chain.reach,
            margin=min(MARGIN * chain.reach, distance / 2),
            bias=POSTURE_GAIN * fade * (self._facing(goal.point) - angles),
            ball=goal.point,
        )
        moves = np.sign(turn).astype(int) * (np.abs(turn) >= MOVE_ABOVE * np.abs(turn).max())
        return STAY + moves, float(step_size(shapes.spec.control, distance))

    def _among(self, boxes: Floats) -> Shapes:
        if boxes is not self._boxes:
            spec = self._shapes.spec
            given = [corners for corners in boxes.tolist() if corners != NO_BOX.tolist()]
            keep_outs = tuple(KeepOut(tuple(each[:3]), tuple(each[3:])) for each in given)
            self._shapes = Shapes(spec, scene=Scene(spec.table.height, keep_outs))
            self._boxes = boxes
        return self._shapes
