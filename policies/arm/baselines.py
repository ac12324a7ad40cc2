"""Classical controllers with a policy's interface, moves and step rule, to compare it against."""

import itertools

import numpy as np

from ...controller.arm import STAY
from ...controller.arrays import Flags, Floats, Ints
from ...controller.description.spec import ArmSpec
from ...controller.geometry.inverse import least_motion
from ...controller.geometry.kinematics import Chain
from ...controller.motion.stepping import step_size
from ...controller.safety.limits import JointLimits

DAMPING = 0.05  # In reaches.
MOVE_ABOVE = 0.35  # Of the largest joint's wanted motion, or of one step if that is larger.
MAX_SEARCHED = 9  # Joints; longer chains search those that move the tip most.


class Baseline:
    """Knows the Jacobian and the joint limits, and nothing of collisions."""

    def __init__(self, spec: ArmSpec) -> None:
        self.spec, self.chain = spec, Chain(spec)
        self.limits = JointLimits(spec, spec.control.limit_margin)

    def __call__(self, observation: Floats) -> tuple[Ints, float]:
        angles, target = observation[:-3], observation[-3:]
        frames = self.chain.frames(angles)
        error = target - self.chain.tip_of(frames)
        size = float(step_size(self.spec.control, np.linalg.norm(error)))
        falls, rises = angles - size >= self.limits.lower, angles + size <= self.limits.upper
        return STAY + self.move(self.chain.jacobian(frames), error, size, falls, rises), size

    def move(
        self, jacobian: Floats, error: Floats, size: float, falls: Flags, rises: Flags
    ) -> Ints:
        """−1, 0 or 1 per joint. `falls` and `rises` say which ways each joint may go."""
        raise NotImplementedError


class DampedLeastSquares(Baseline):
    def move(
        self, jacobian: Floats, error: Floats, size: float, falls: Flags, rises: Flags
    ) -> Ints:
        while True:
            wanted = least_motion(jacobian, error, DAMPING * self.chain.reach)
            barred = ((wanted < 0) & ~falls) | ((wanted > 0) & ~rises)
            if not barred.any():
                break
            jacobian = jacobian * ~barred
        largest = np.abs(wanted).max()
        threshold = min(MOVE_ABOVE * max(largest, size), largest)
        return np.sign(wanted).astype(int) * (np.abs(wanted) >= threshold)


class GreedySearch(Baseline):
    """Of all 3ᴺ moves, the one that the Jacobian says ends nearest the target."""

    def __init__(self, spec: ArmSpec) -> None:
        super().__init__(spec)
        count = min(self.chain.count, MAX_SEARCHED)
        # Staying comes first, so it wins ties.
        self._moves = np.array(list(itertools.product((0.0, -1.0, 1.0), repeat=count))).T.copy()

    def move(
        self, jacobian: Floats, error: Floats, size: float, falls: Flags, rises: Flags
    ) -> Ints:
        joints = np.argsort(-np.linalg.norm(jacobian, axis=0))[:MAX_SEARCHED]
        miss = (size * jacobian[:, joints].round(9)) @ self._moves - error[:, None]
        cost = np.einsum("ik,ik->k", miss, miss)
        for way, allowed in ((-1, falls), (1, rises)):
            cost[(self._moves[~allowed[joints]] == way).any(axis=0)] = np.inf
        move = np.zeros(self.chain.count, dtype=int)
        move[joints] = self._moves[:, cost.argmin()]
        return move


BASELINES = {"damped least squares": DampedLeastSquares, "greedy search": GreedySearch}
