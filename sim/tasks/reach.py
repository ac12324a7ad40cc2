"""The reach task, written once for any number of arms on either simulator."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ...controller.arm import STAY
from ...controller.arrays import Flags, Floats, Ints
from ...controller.description.arm_file import DEFAULT_ARM, load_arm
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.motion.stepping import step_size
from ...controller.safety.guard import Guard
from ...controller.servos.compensation import Compensator
from ...controller.servos.model import SUBSTEP
from ..physics.servo_draws import ideal_servos, randomised_figures
from ..plant import SIMULATORS, Physics
from .reward import Reward, RewardWeights, Transition
from .starts import Starts

ServoChoice = Literal["ideal", "modelled", "randomised"]
Info = dict[str, Any]

TIME_LIMIT = 5.0  # [s]
CHAINED_SHARE = 0.5  # Of episodes that start where the last one left the arm.
APPROACH_SLOPE = 0.6  # Room wanted around the arm, per metre left to go.
FACING_WITHIN = 0.8  # Any bearing up to this counts as facing the target [rad].
ELBOW_ROOM = 0.06  # In reaches. The body is charged for coming nearer the target than this.


class ReachVectorEnv(VectorEnv[Floats, Ints, Any]):
    """Touch a target with the tip.

    | | Values |
    |---|---|
    | Observation | N joint angles [rad], target xyz [m] |
    | Action | Per joint: 0 left, 1 stay, 2 right, by `step_size`, through the guard |
    | Reward | `RewardWeights`, or any function of a `Transition` |
    | Terminated | The tip is within `tolerance` [m], or the arm touched something |
    | Truncated | After TIME_LIMIT |

    `servos` matters only for arms that use lag compensation: `ideal` is how they then appear to
    the policy, and the other two run the servo model and the compensator. `free` lists the
    joints that may move. An episode's last step already returns the next one's first observation.
    """

    metadata: ClassVar[Info] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(
        self,
        num_envs: int = 1,
        arm: str | Path | ArmSpec = DEFAULT_ARM,
        sim: Physics = "batched",
        servos: ServoChoice = "ideal",
        reward: Reward | None = None,
        tolerance: float | None = None,
        free: Sequence[int] | None = None,
    ) -> None:
        self.num_envs, self.arm = num_envs, load_arm(arm)
        spec, control, joints = self.arm, self.arm.control, len(self.arm.joints)
        self.reward = reward or RewardWeights()
        self.tolerance: Floats | float = tolerance or control.tolerance
        self._compensated = control.compensate and servos != "ideal"
        true = ideal_servos(spec) if control.compensate and servos == "ideal" else spec
        # A fixed draw, so that the seed given to `reset` alone decides an episode.
        varied = randomised_figures(true, num_envs, np.random.default_rng(0))
        # With no delay and no ramp to resolve, one substep a tick is exact.
        self._substeps = math.ceil(spec.period / SUBSTEP - 1e-9) if varied.delay.any() else 1
        self.simulator = SIMULATORS[sim](
            true,
            num_envs,
            varied if servos == "randomised" else None,
            spec.period / self._substeps,
            np.float32,
        )
        self.shapes, self.chain = self.simulator.shapes, self.simulator.chain
        self.guard = Guard(self.shapes)
        self._home = spec.column("home")
        room = np.array([spec.column("lower"), spec.column("upper")]) - self._home
        self._room = np.minimum(room[0], -0.5), np.maximum(room[1], 0.5)
        at_home = self.chain.frames(self._home)
        tip, axis = self.chain.tip_of(at_home) - spec.joints[0].xyz, self.chain.axes(at_home)[:, 0]
        self._heading = np.stack([np.cross(np.cross(axis, tip), axis), np.cross(axis, tip)], axis=1)
        self.set_free(free)

        extent = np.abs([spec.workspace.lower, spec.workspace.upper]).max()
        bound = np.array([2 * np.pi + 1] * joints + [extent] * 3, dtype=np.float32)
        self.single_observation_space = spaces.Box(-bound, bound)
        self.single_action_space = spaces.MultiDiscrete([3] * joints)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def set_free(self, free: Sequence[int] | None) -> None:
        """Choose the joints that may move. Episodes that start from now on suit them."""
        joints = range(self.chain.count)
        if free is not None and not (free and set(free) <= set(joints)):
            raise InputError(f"Free joints are numbered 0 to {joints[-1]}, not {list(free)}.")
        self.free: Flags = np.isin(joints, joints if free is None else free)
        subset = None if self.free.all() else self.free
        self._starts = Starts(self.shapes, subset, np.random.default_rng(0))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        super().reset(seed=seed)
        shape = (self.num_envs, self.chain.count)
        self.setpoint: Floats = np.zeros(shape)
        self.observed: Floats = np.zeros(shape)
        self.target = np.zeros((self.num_envs, 3))
        self._distance: Floats = np.zeros(self.num_envs)
        self._ticks = np.zeros(self.num_envs, dtype=int)
        self._bearing: Floats = np.zeros(self.num_envs)
        self._compensator = Compensator(self.arm, self.setpoint, self.observed)
        self._restart(np.arange(self.num_envs), np.zeros(self.num_envs, dtype=bool))
        return self._observation(), {}

    def _observation(self) -> Floats:
        return np.concatenate([self.observed, self.target], axis=1, dtype=np.float32)

    def _restart(self, rows: Ints, may_chain: Flags) -> None:
        rng = self.np_random
        fresh = rows[~may_chain | (rng.random(len(rows)) >= CHAINED_SHARE)]
        self.setpoint[fresh] = self.observed[fresh] = poses = self._starts.pose(len(fresh), rng)
        self.simulator.place(poses, fresh)
        if self._compensated:
            self._compensator.restart(poses, fresh)
        frames = self.chain.frames(self.observed[rows])
        self.target[rows] = self._starts.target(frames, rng)
        self._distance[rows] = self._distances(frames, self.target[rows])
        self._bearing[rows] = self.bearing(self.observed[rows], self.target[rows])
        self._ticks[rows] = 0

    def _distances(self, frames: Floats, targets: Floats) -> Floats:
        return np.linalg.norm(self.chain.tip_of(frames) - targets, axis=1)

    def crowding(self, frames: Floats, targets: Floats) -> Floats:
        """`Transition.crowded`, for arms at `frames`."""
        room = ELBOW_ROOM * self.chain.reach
        body = 1 - self.shapes.body_gap(frames, targets) / room
        # Real servos make the guard slow an arm that skims things, so come in at an angle.
        headroom = np.minimum(APPROACH_SLOPE * self._distances(frames, targets), 1.5 * room) + 1e-6
        outside = self.shapes.outer_gaps(frames).min(axis=-1, initial=np.inf) - self.guard.clearance
        return np.maximum(body, 0) ** 2 + (1 - outside / headroom).clip(0, 1) ** 2

    def bearing(self, angles: Floats, targets: Floats) -> Floats:
        """How far the first joint is from facing each target, as it faces the tip at home [rad]."""
        ahead, aside = ((targets - self.arm.joints[0].xyz) @ self._heading).T
        # Not wrapped: the short way round may lead through the joint's limit.
        askew = np.arctan2(aside, ahead) - (angles[..., 0] - self._home[0])
        return np.maximum(np.abs(askew) - FACING_WITHIN, 0)

    def _strain(self) -> Floats:
        offset = self.setpoint - self._home
        share = np.maximum(offset / self._room[1], offset / self._room[0])
        return np.einsum("ij,ij->i", share, share)

    def _move(self, actions: Ints) -> Flags:
        """Step the setpoints through the guard; return which arms it kept off something."""
        guard, size = self.guard, step_size(self.arm.control, self._distance)[:, None]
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
        self.setpoint += move * size
        return blocked

    def advance(self, actions: Ints) -> tuple[Floats, Floats, Flags, Flags, Flags]:
        """One tick with no reset: observation, reward, terminated, truncated and success."""
        simulator, strain = self.simulator, self._strain()
        blocked = self._move(actions)
        simulator.weigh()
        simulator.advance(self.setpoint, self._substeps)
        frames, self.observed = simulator.frames, simulator.angles.copy()
        touches = simulator.contacts(self.target)
        if self._compensated:
            angles = simulator.servos.figures.encode(simulator.angles, self.np_random)
            self.observed = self._compensator.update(self.setpoint, angles)
            frames = self.chain.frames(self.observed)

        before, self._distance = self._distance, self._distances(frames, self.target)
        askew, self._bearing = self._bearing, self.bearing(self.observed, self.target)
        crashed = touches.table | touches.itself | touches.keep_out
        hit = (self._distance < self.tolerance) & ~crashed & ~touches.body
        reach = self.chain.reach
        step = Transition(
            *(before / reach, self._distance / reach),
            *(self._strain() - strain, askew - self._bearing, self.crowding(frames, self.target)),
            *(hit, crashed, touches.body, blocked),
        )
        terminated = hit | crashed | touches.body
        self._ticks += 1
        truncated = ~terminated & (self._ticks * self.arm.period >= TIME_LIMIT - 1e-9)
        return self._observation(), self.reward(step), terminated, truncated, hit

    def step(self, actions: Ints) -> tuple[Floats, Floats, Flags, Flags, Info]:
        observation, reward, terminated, truncated, hit = self.advance(np.asarray(actions))
        ended, info = terminated | truncated, {}
        if len(rows := np.flatnonzero(ended)):
            final = {"is_success": hit, "_is_success": ended}
            info = {"final_obs": observation, "final_info": final}
            info |= {"_final_obs": ended, "_final_info": ended}
            self._restart(rows, (hit | truncated)[rows])
            observation = self._observation()
        return observation, reward, terminated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self.simulator.close()


class ReachEnv(Env[Floats, Ints]):
    """One arm of `ReachVectorEnv`, which takes the same keywords. Each episode starts afresh."""

    def __init__(self, **settings: Any) -> None:
        self.task = ReachVectorEnv(1, **settings)
        self.observation_space = self.task.single_observation_space
        self.action_space = self.task.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        super().reset(seed=seed)
        self.task.np_random = self.np_random
        return self.task.reset()[0][0], {}

    def step(self, action: Ints) -> tuple[Floats, float, bool, bool, Info]:
        observation, reward, terminated, truncated, hit = self.task.advance(
            np.asarray(action)[None]
        )
        info = {"is_success": bool(hit[0])}
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def close(self) -> None:
        self.task.close()
