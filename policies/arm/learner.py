"""SAC set up for an arm's tasks."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from ...controller.arm import STAY
from ...controller.arrays import AnyArray, Floats
from ...controller.description.migration import migrate
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.motion.settling import STOP_WITHIN
from ...sim.tasks.poses import PoseTask
from ...sim.tasks.reach import ReachTask
from ...sim.tasks.reward import Reward, Transition
from ..checkpoint import State
from ..export.reach import export_reach
from ..sac.agent import SacSettings
from ..sac.heads import CategoricalHead
from ..sac.trainer import Trainer
from .curriculum import Unfreezing
from .environment import BinnedHead, LearnerEnv
from .features import RawFeatures, ReachFeatures
from .migration import from_format_1
from .pose_features import PoseFeatures
from .relabel import Hindsight
from .settings import ReachSettings

HELPED_ARMS = 1024  # With fewer, two threads mostly wait for each other.
# Of the arm's tolerance. The runtime stops moving well inside it, but landing is a race to it.
HIT_SHARES = {"geometry": 0.5, "raw": 0.5, "landing": 0.9}
FINER_EVERY = 8  # So one arm in this many still goes on to where the runtime stops.
TRAINING_POOL, SCORING_POOL = 0, 1  # Seeds of the starts and targets that episodes come from.
LANDING_PACE = 0.8  # Of the step, since motion in flight covers part of the way.


def _features_for(spec: ArmSpec, settings: ReachSettings) -> ReachFeatures:
    if settings.task == "all":
        return PoseFeatures(spec)
    if settings.features == "raw":
        return RawFeatures(spec)
    return ReachFeatures(spec, landing=settings.features == "landing")


def _paced_for(spec: ArmSpec, settings: ReachSettings) -> ArmSpec:
    """`spec` with steps as much larger as the free part of the arm is shorter than the whole."""
    lengths = [math.hypot(*joint.xyz) for joint in spec.joints[1:]] + [math.hypot(*spec.tool.xyz)]
    whole, free = sum(lengths), sum(lengths[settings.first_joint :])
    gain = spec.control.step_gain * (whole / (free or whole))
    gain *= LANDING_PACE if settings.features == "landing" else 1.0
    return replace(spec, control=replace(spec.control, step_gain=gain))


class ReachLearner(Trainer):
    """`reward` replaces the settings' weights."""

    env: LearnerEnv

    def __init__(
        self, spec: ArmSpec, settings: ReachSettings, seed: int, reward: Reward | None = None
    ) -> None:
        settings = settings.filled()
        self._arm_as_loaded = spec
        spec = _paced_for(spec, settings)
        self.spec, self.run_settings, count = spec, settings, len(spec.joints)
        self.inputs = _features_for(spec, settings)
        wrist = int(np.flatnonzero(self.inputs.moves_tip).max(initial=0))
        if settings.first_joint > wrist:
            raise InputError(
                f"The first free joint of {spec.name} is 0 to {wrist}, not {settings.first_joint}: "
                "no later joint moves its tip."
            )
        first = wrist if settings.unfreeze else settings.first_joint
        self.curriculum = Unfreezing(first, settings.first_joint)
        shaping = dict.fromkeys(("closer", "log_closer", "facing") if settings.sparse else (), 0.0)
        self._reward = reward or replace(settings.reward, **shaping)
        env = self._make_env(settings.arms or 1, first, TRAINING_POOL, self._watch_reward)
        if self.inputs.landing:
            env.show_setpoint = True
            finer = np.arange(env.num_envs) % FINER_EVERY == 0
            finest = STOP_WITHIN * spec.control.tolerance
            env.task.tolerance = np.where(finer, finest, env.task.tolerance)
        self.hindsight = Hindsight(env.task, seed) if settings.relabel else None
        sac: SacSettings = settings.sac
        self.head: BinnedHead | CategoricalHead
        if settings.actions == "binned":
            self.head = BinnedHead(count, sac.entropy_per_action)
        else:
            self.head = CategoricalHead([3] * count, sac.entropy_share)
        super().__init__(env, self.inputs, self.head, sac, seed, self.inputs.hints)
        self._hold_frozen()
        if settings.sim == "batched" and env.num_envs >= HELPED_ARMS:
            self.helper = ThreadPoolExecutor(1, "simulator")

    def scoring_env(self, arms: int) -> LearnerEnv:
        """The task on starts and targets that training never meets. The caller closes it."""
        return self._make_env(arms, self.run_settings.first_joint, SCORING_POOL)

    def _make_env(
        self, arms: int, first_joint: int, pool: int, reward: Reward | None = None
    ) -> LearnerEnv:
        run = self.run_settings
        tolerance = HIT_SHARES[run.features or "geometry"] * self.spec.control.tolerance
        free = range(first_joint, len(self.spec.joints))
        if run.task == "all":
            # Such a policy is told of the arm file's boxes when it runs, as of any other.
            spec = replace(self.spec, keep_out=())
            task: ReachTask = PoseTask(spec, arms, reward, tolerance)
        else:
            spec = self.spec
            task = ReachTask(spec, arms, reward, tolerance)
        return LearnerEnv(task, arms, spec, run.sim, run.servos, free, pool)

    def _watch_reward(self, step: Transition) -> Floats:
        self._transition = step
        return self._reward(step)

    def _hold_frozen(self) -> None:
        """Or frozen joints, whose choices cost nothing, would meet the entropy target for all."""
        if isinstance(self.head, CategoricalHead):
            self.head.allow(self.env.free[:, None] | (np.arange(3) == STAY))

    def _free_joints(self) -> None:
        self.env.set_free(range(self.curriculum.lowest, len(self.spec.joints)))
        self._hold_frozen()

    def _round(self, used: float) -> None:
        if self.curriculum.advance(self.successes, used):
            self.successes.clear()
            self._free_joints()
        super()._round(used)

    def _store_more(self, action: AnyArray) -> None:
        if self.hindsight:
            tick = *self.env.last_move, action, self._transition, self._ages
            start, end, *rest = self.hindsight.relabel(*tick)
            self.replay.add(self.features(start), self.features(end), *rest)  # type: ignore[arg-type]

    def scalars(self) -> dict[str, float]:
        stage = {"first_joint": self.curriculum.lowest} if self.run_settings.unfreeze else {}
        return super().scalars() | stage

    def export(self, training: dict[str, object]) -> bytes:
        """The policy file, with `training` as its account of how it was made."""
        if not self.env.free.all():
            training = {**training, "free": np.flatnonzero(self.env.free).tolist()}
        free = self.env.free
        return export_reach(self.sac.actor, self.head, self.inputs, self.scaled, free, training)

    def state(self) -> State:
        return super().state() | {
            "arm": msgspec.to_builtins(self._arm_as_loaded),
            "lowest": self.curriculum.lowest,
            "hindsight": self.hindsight and self.hindsight.state(),
        }

    def restore(self, state: State) -> None:
        spec = self._arm_as_loaded
        if state.get("format") == 1:
            state = from_format_1(state, spec, partial(_paced_for, settings=self.run_settings))
        # Read as an arm file is, so that keys and migrations that came since apply to both.
        if not state["arm"] or migrate(msgspec.convert(state["arm"], ArmSpec)) != migrate(spec):
            raise InputError("the arm file has changed since it was saved.")
        if state["lowest"] != self.curriculum.lowest:
            self.curriculum.lowest = state["lowest"]
            self._free_joints()
        if self.hindsight:
            self.hindsight.restore(state["hindsight"])
        super().restore(state)
