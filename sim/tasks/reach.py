"""The reach task, and its Gymnasium environments."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env

from ...controller.arrays import Flags, Floats, Ints
from ...controller.description.arm_file import DEFAULT_ARM, load_arm
from ...controller.description.spec import ArmSpec
from ...controller.geometry.collision import Shapes
from ...controller.geometry.facing import Facing
from ...controller.geometry.workspace import draw_targets
from ..physics.thinning import telling_pairs
from ..plant import Physics
from .arms import ArmVectorEnv, Info, ServoChoice
from .reward import Reward, RewardWeights, Transition
from .starts import POOL
from .task import Moved

REDRAWS = 4  # Tries at a target that the body does not touch already.
APPROACH_SLOPE = 0.6  # Room wanted around the arm, per metre left to go.
FACING_WITHIN = 0.8  # Any bearing up to this counts as facing the target [rad].
ELBOW_ROOM = 0.06  # In reaches. The body is charged for coming nearer the target than this.


class Standing(NamedTuple):
    """How each arm stands to its target."""

    distance: Floats  # From the tip [m].
    bearing: Floats  # How far the first joint is from facing it [rad].


class ReachTask:
    """Touch a target with the tip.

    | | Values |
    |---|---|
    | Observation | The target's x, y and z [m] |
    | Reward | `RewardWeights`, or any function of a `Transition` |
    | Over | The tip is within `tolerance` [m], or the arm touched something |
    """

    skimming_weight = 1.0  # In `Transition.crowded`, beside grazing the target.

    def __init__(
        self, spec: ArmSpec, arms: int, reward: Reward | None = None, tolerance: float | None = None
    ) -> None:
        self.reward = reward or RewardWeights()
        self.tolerance: Floats | float = tolerance or spec.control.tolerance
        self.shapes = Shapes(spec, np.float32, pairs=telling_pairs(spec))
        self.chain = self.shapes.chain
        self.target: Floats = np.zeros((arms, 3))
        self.bound = np.full(3, np.abs([spec.workspace.lower, spec.workspace.upper]).max())
        self._standing = Standing(np.zeros(arms), np.zeros(arms))
        self._facing = Facing(spec)
        self._clearance = spec.control.clearance

    @property
    def distance(self) -> Floats:
        return self._standing.distance

    def use_joints(self, free: Flags | None, rng: np.random.Generator) -> None:
        self._targets = draw_targets(self.shapes, POOL, rng, free)

    def begin(self, rows: Ints, angles: Floats, rng: np.random.Generator) -> None:
        frames = self.chain.frames(angles)
        self.target[rows] = self.draw_points(frames, rng)
        standing = self.standing(angles, frames, self.target[rows])
        self._standing.distance[rows] = standing.distance
        self._standing.bearing[rows] = standing.bearing

    def draw_points(self, frames: Floats, rng: np.random.Generator) -> Floats:
        """A target [m] for each arm at `frames`, which its body does not touch."""
        options = self._targets[rng.integers(len(self._targets), size=(REDRAWS, len(frames)))]
        clear = self.shapes.body_gap(frames, options) > 0
        return options[clear.argmax(axis=0), np.arange(len(frames))]

    def obstructs(self, frames: Floats) -> Flags:
        return np.zeros(len(frames), dtype=bool)

    def observe(self) -> Floats:
        return self.target

    def judge(self, moved: Moved) -> tuple[Floats, Flags, Flags]:
        step, self._standing = self.transition(self._standing, moved, self.target)
        return self.reward(step), step.ended, step.hit

    def standing(self, angles: Floats, frames: Floats, targets: Floats) -> Standing:
        distance = np.linalg.norm(self.chain.tip_of(frames) - targets, axis=1)
        return Standing(distance, self.bearing(angles, targets))

    def bearing(self, angles: Floats, targets: Floats) -> Floats:
        # Not wrapped: the short way round may lead through the joint's limit.
        askew = self._facing.first_angle(targets) - angles[:, 0]
        return np.maximum(np.abs(askew) - FACING_WITHIN, 0)

    def transition(
        self, before: Standing, moved: Moved, targets: Floats
    ) -> tuple[Transition, Standing]:
        """The reward's terms for a move towards `targets` [m], and how the arms then stand."""
        after = self.standing(moved.angles, moved.frames, targets)
        step = Transition(
            before=before.distance / self.chain.reach,
            after=after.distance / self.chain.reach,
            strained=moved.strained,
            turned=before.bearing - after.bearing,
            crowded=self._crowding(moved.frames, targets, after.distance),
            hit=(after.distance < self.tolerance) & ~moved.crashed & ~moved.body,
            table=moved.crashed,
            body=moved.body,
            blocked=moved.blocked,
        )
        return step, after

    def _crowding(self, frames: Floats, targets: Floats, distance: Floats) -> Floats:
        room = ELBOW_ROOM * self.chain.reach
        body = 1 - self.shapes.body_gap(frames, targets) / room
        # Real servos make the guard slow an arm that skims things, so come in at an angle.
        headroom = np.minimum(APPROACH_SLOPE * distance, 1.5 * room) + 1e-6
        outside = self._outer_gap(frames) - self._clearance
        skimming = (1 - outside / headroom).clip(0, 1) ** 2
        return np.maximum(body, 0) ** 2 + self.skimming_weight * skimming

    def _outer_gap(self, frames: Floats) -> Floats:
        return self.shapes.outer_gaps(frames).min(axis=-1, initial=np.inf)

    def state(self) -> dict[str, Any]:
        distance, bearing = self._standing
        return {"target": self.target, "distance": distance, "bearing": bearing}

    def restore(self, state: dict[str, Any]) -> None:
        self.target = state["target"]
        self._standing = Standing(state["distance"], state["bearing"])


class ReachVectorEnv(ArmVectorEnv[ReachTask]):
    """Arms on the reach task. `ArmVectorEnv` and `ReachTask` explain the keywords."""

    def __init__(
        self,
        num_envs: int = 1,
        arm: str | Path | ArmSpec = DEFAULT_ARM,
        sim: Physics = "batched",
        servos: ServoChoice = "ideal",
        reward: Reward | None = None,
        tolerance: float | None = None,
        free: Sequence[int] | None = None,
        pool: int = 0,
    ) -> None:
        spec = load_arm(arm)
        task = ReachTask(spec, num_envs, reward, tolerance)
        super().__init__(task, num_envs, spec, sim, servos, free, pool)


class ReachEnv(Env[Floats, Ints]):
    """One arm of `ReachVectorEnv`, which takes the same keywords. Each episode starts afresh."""

    def __init__(self, **settings: Any) -> None:
        self.arms = ReachVectorEnv(1, **settings)
        self.observation_space = self.arms.single_observation_space
        self.action_space = self.arms.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        super().reset(seed=seed)
        self.arms.np_random = self.np_random
        return self.arms.reset()[0][0], {}

    def step(self, action: Ints) -> tuple[Floats, float, bool, bool, Info]:
        actions = np.asarray(action)[None]
        observation, reward, terminated, truncated, hit = self.arms.advance(actions)
        info = {"is_success": bool(hit[0])}
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def close(self) -> None:
        self.arms.close()
