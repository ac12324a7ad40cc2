"""Any number of arms on either simulator, with their servos and guard, set to work on a `Task`."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ...controller.arm import STAY
from ...controller.arrays import Flags, Floats, Ints
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.geometry.collision import Shapes
from ...controller.safety.guard import Guard
from ...controller.servos.compensation import Compensator
from ...controller.servos.model import SUBSTEP
from ...controller.steering.stepping import step_size
from ..physics.servo_draws import ideal_servos, randomised_figures
from ..physics.thinning import telling_pairs
from ..plant import SIMULATORS, Physics
from .starts import draw_starts
from .task import Moved, Task

ServoChoice = Literal["ideal", "modelled", "randomised"]
Info = dict[str, Any]
SomeTask = TypeVar("SomeTask", bound=Task)

TIME_LIMIT = 5.0  # [s]
CHAINED_SHARE = 0.5  # Of episodes that start where the last one left the arm.
ANGLE_BOUND = 2 * np.pi + 1  # [rad]


class ArmVectorEnv(VectorEnv[Floats, Ints, Any], Generic[SomeTask]):
    """Moves the arms, and leaves goals, rewards and endings to `task`.

    | | Values |
    |---|---|
    | Observation | N joint angles [rad], then the task's values |
    | Action | Per joint: 0 left, 1 stay, 2 right, by `step_size`, through the guard |
    | Truncated | After TIME_LIMIT |

    `servos` matters only for arms that use lag compensation: `ideal` is how they then appear to
    the policy, and the other two run the servo model and the compensator. `free` lists the
    joints that may move. `pool` seeds the starts and goals that episodes are drawn from.
    An episode's last step already returns the next one's first observation.
    """

    metadata: ClassVar[Info] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(
        self,
        task: SomeTask,
        num_envs: int,
        spec: ArmSpec,
        sim: Physics = "batched",
        servos: ServoChoice = "ideal",
        free: Sequence[int] | None = None,
        pool: int = 0,
    ) -> None:
        self.task, self.num_envs, self.arm = task, num_envs, spec
        self._pool = pool
        self._compensated = spec.control.compensate and servos != "ideal"
        true = ideal_servos(spec) if spec.control.compensate and servos == "ideal" else spec
        # A fixed draw, so that the seed given to `reset` alone decides an episode.
        varied = randomised_figures(true, num_envs, np.random.default_rng(0))
        # With no delay and no ramp to resolve, one substep a tick is exact.
        self._substeps = math.ceil(spec.period / SUBSTEP - 1e-9) if varied.delay.any() else 1
        self.simulator = SIMULATORS[sim](
            true,
            num_envs,
            varied if servos == "randomised" else None,
            spec.period / self._substeps,
            Shapes(spec, np.float32, pairs=telling_pairs(spec)),
        )
        self.shapes, self.chain = self.simulator.shapes, self.simulator.chain
        self.guard = Guard(self.shapes)
        self._home = spec.column("home")
        self._room_below = np.minimum(spec.column("lower") - self._home, -0.5)
        self._room_above = np.maximum(spec.column("upper") - self._home, 0.5)
        self.set_free(free)

        bound = np.array([*[ANGLE_BOUND] * self.chain.count, *task.bound], dtype=np.float32)
        self.single_observation_space = spaces.Box(-bound, bound)
        self.single_action_space = spaces.MultiDiscrete([3] * self.chain.count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def set_free(self, free: Sequence[int] | None) -> None:
        """Choose the joints that may move. Episodes that start from now on suit them."""
        joints = range(self.chain.count)
        if free is not None and not (free and set(free) <= set(joints)):
            raise InputError(f"Free joints are numbered 0 to {joints[-1]}, not {list(free)}.")
        self.free: Flags = np.isin(joints, joints if free is None else free)
        subset = None if self.free.all() else self.free
        rng = np.random.default_rng(self._pool)
        self._starts = draw_starts(self.shapes, subset, rng)
        self.task.use_joints(subset, rng)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        super().reset(seed=seed)
        shape = (self.num_envs, self.chain.count)
        self.setpoint: Floats = np.zeros(shape)
        self.observed: Floats = np.zeros(shape)
        self._ticks = np.zeros(self.num_envs, dtype=int)
        self._compensator = Compensator(self.arm, self.setpoint, self.observed)
        self._restart(np.arange(self.num_envs), np.zeros(self.num_envs, dtype=bool))
        return self._observation(), {}

    def _observation(self) -> Floats:
        return np.concatenate([self.observed, self.task.observe()], axis=1, dtype=np.float32)

    def _restart(self, rows: Ints, may_chain: Flags) -> None:
        rng = self.np_random
        fresh = rows[~may_chain | (rng.random(len(rows)) >= CHAINED_SHARE)]
        poses = self._starts[rng.integers(len(self._starts), size=len(fresh))]
        self.setpoint[fresh] = self.observed[fresh] = poses
        self.simulator.place(poses, fresh)
        if self._compensated:
            self._compensator.restart(poses, fresh)
        self.task.begin(rows, self.observed[rows], rng)
        self._ticks[rows] = 0

    def _strain(self) -> Floats:
        offset = self.setpoint - self._home
        share = np.maximum(offset / self._room_above, offset / self._room_below)
        return np.einsum("ij,ij->i", share, share)

    def _move(self, actions: Ints) -> tuple[Ints, Flags]:
        """Step the setpoints through the guard; return the moves, and which arms it held back."""
        guard, size = self.guard, step_size(self.arm.control, self.task.distance)[:, None]
        move = (actions - STAY) * self.free
        move = guard.limits.allowed(self.setpoint, self.simulator.angles, move, size)
        # The guard's search is costly, so only moves that end too near something go through it.
        ahead = self.chain.frames(self.setpoint + move * size)
        blocked = self.shapes.clearance(ahead) < guard.clearance
        if blocked.any():
            pose = self.setpoint[blocked]
            verdict = guard.check(
                pose, pose, np.stack([pose, pose]), move[blocked] + STAY, size[blocked, 0]
            )
            move[blocked], size[blocked, 0] = verdict.action - STAY, verdict.size
        obstructed = self.task.obstructs(ahead)
        move[obstructed] = 0
        self.setpoint += move * size
        return move, blocked | obstructed

    def advance(self, actions: Ints) -> tuple[Floats, Floats, Flags, Flags, Flags]:
        """One tick with no reset: observation, reward, terminated, truncated and success."""
        simulator, strain = self.simulator, self._strain()
        move, blocked = self._move(actions)
        simulator.weigh()
        simulator.advance(self.setpoint, self._substeps)
        frames, self.observed = simulator.frames, simulator.angles.copy()
        touches = simulator.contacts(self.task.target)
        if self._compensated:
            angles = simulator.servos.figures.encode(simulator.angles, self.np_random)
            self.observed = self._compensator.update(self.setpoint, angles)
            frames = self.chain.frames(self.observed)

        crashed = touches.table | touches.itself | touches.keep_out
        strained = self._strain() - strain
        moved = Moved(self.observed, frames, strained, crashed, touches.body, blocked, move)
        reward, terminated, success = self.task.judge(moved)
        self._ticks += 1
        truncated = ~terminated & (self._ticks * self.arm.period >= TIME_LIMIT - 1e-9)
        return self._observation(), reward, terminated, truncated, success

    def step(self, actions: Ints) -> tuple[Floats, Floats, Flags, Flags, Info]:
        observation, reward, terminated, truncated, success = self.advance(np.asarray(actions))
        ended, info = terminated | truncated, {}
        if len(rows := np.flatnonzero(ended)):
            final = {"is_success": success, "_is_success": ended}
            info = {"final_obs": observation, "final_info": final}
            info |= {"_final_obs": ended, "_final_info": ended}
            self._restart(rows, (success | truncated)[rows])
            observation = self._observation()
        return observation, reward, terminated, truncated, info

    def state(self) -> dict[str, Any]:
        """The episodes in progress, as a checkpoint stores them."""
        return {
            "setpoint": self.setpoint,
            "observed": self.observed,
            "ticks": self._ticks,
            "angles": self.simulator.angles,
            "servos": self.simulator.servos.state(),
            "compensator": self._compensator.state(),
            "task": self.task.state(),
            "rng": self.np_random.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> Floats:
        """Go back to `state`, and return the observations there."""
        self.setpoint = state["setpoint"]
        self.observed = state["observed"]
        self._ticks = state["ticks"]
        self.simulator.place(state["angles"])
        self.simulator.servos.restore(state["servos"])
        self._compensator.restore(state["compensator"])
        self.task.restore(state["task"])
        self.np_random.bit_generator.state = state["rng"]
        return self._observation()

    def close_extras(self, **kwargs: Any) -> None:
        self.simulator.close()
