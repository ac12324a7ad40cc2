"""SAC set up for the reach task."""

import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from ..controller.arm import STAY
from ..controller.arm_file import DEFAULT_ARM, load_arm
from ..controller.arrays import AnyArray, Floats
from ..controller.errors import InputError
from ..controller.spec import ArmSpec
from ..sim.reach import ServoChoice
from ..sim.reward import Reward, RewardWeights, Transition
from .budget import RunSettings
from .checkpoint import State
from .curriculum import Unfreezing
from .heads import CategoricalHead
from .reach_export import export_reach
from .reach_features import ReachFeatures
from .reach_task import BinnedHead, ReachTask
from .relabel import Hindsight
from .sac import SacSettings, Share
from .trainer import Trainer

# A PyBullet step costs as much as an update, so it gets fewer arms and reuses each step more.
ARMS = {"batched": 256, "pybullet": 32}
DEFAULT_STEPS = {"batched": 1_400_000, "pybullet": 200_000}
HIT_SHARE = 0.5  # Of the arm's tolerance: the runtime stops moving well inside it.
# With only three to five joints free, some targets take a detour that turns the wrist over. The
# usual reward for getting closer, and the usual short horizon, would teach against that.
SUBSET_DEFAULTS = {
    "relabel": True,
    "reward": {"closer": 10.0, "log_closer": 1.5, "strain": 0.0, "hit": 40.0},
    "sac": {"gamma": 0.99, "lookahead": 5, "entropy_share": 0.35},
}


class ReachSacSettings(SacSettings, frozen=True):
    """The arm's own defaults. A partial table overrides them field by field."""

    entropy_share: Share = 0.2
    gamma: Share = 0.96
    lookahead: Annotated[int, Meta(ge=1, le=20)] = 2
    rate: Annotated[float, Meta(gt=0, le=1)] = 4e-3
    alpha: Annotated[float, Meta(gt=0, le=1e3)] = 0.5


class ReachSettings(RunSettings, frozen=True, kw_only=True):
    arm: str = DEFAULT_ARM
    sim: Literal["batched", "pybullet"] = "batched"
    arms: Annotated[int, Meta(ge=1, le=65536)] | None = None  # Stepped together.
    servos: ServoChoice = "ideal"
    first_joint: Annotated[int, Meta(ge=0)] = 0  # Those before it stay at home.
    unfreeze: bool = False  # Start at the wrist, and free one joint at a time down to first_joint.
    features: Literal["geometry", "raw"] = "geometry"
    actions: Literal["discrete", "binned"] = "discrete"
    sparse: bool = False  # Drop the reward's terms for getting closer.
    relabel: bool | None = None  # Default: when sparse, or in SUBSET_DEFAULTS.
    reward_function: str | None = None  # FILE.py:NAME, in place of the weights.
    reward: RewardWeights = field(default_factory=RewardWeights)
    sac: ReachSacSettings = field(default_factory=ReachSacSettings)

    @staticmethod
    def defaults_for(table: Mapping[str, Any]) -> Mapping[str, Any]:
        if not (held := str(table.get("first_joint", 0))).isdecimal() or not int(held):
            return {}
        free = len(load_arm(str(table.get("arm", DEFAULT_ARM))).joints) - int(held)
        return SUBSET_DEFAULTS if 3 <= free <= 5 else {}


class _Inputs(ReachFeatures):
    """The features or the raw observation, then whatever scaling the trainer applies."""

    def __init__(
        self, spec: ArmSpec, raw: bool, then: Callable[..., AnyArray] | None = None
    ) -> None:
        super().__init__(spec)
        self.raw, self._then = raw, then

    def __call__(self, observation: AnyArray, xp: Any = np) -> AnyArray:
        features = observation if self.raw else super().__call__(observation, xp)
        return self._then(features, xp) if self._then else features


def _paced_for(spec: ArmSpec, first_joint: int) -> ArmSpec:
    """`spec` with steps as much larger as the free part of the arm is shorter than the whole."""
    lengths = [math.hypot(*joint.xyz) for joint in spec.joints[1:]] + [math.hypot(*spec.tool.xyz)]
    gain = spec.control.step_gain * (sum(lengths) / (sum(lengths[first_joint:]) or sum(lengths)))
    return replace(spec, control=replace(spec.control, step_gain=gain))


class ReachLearner(Trainer):
    """`reward` replaces the settings' weights."""

    env: ReachTask

    def __init__(
        self, spec: ArmSpec, settings: ReachSettings, seed: int, reward: Reward | None = None
    ) -> None:
        spec = _paced_for(spec, settings.first_joint)
        self.spec, self.task, count = spec, settings, len(spec.joints)
        self.inputs = _Inputs(spec, settings.features == "raw")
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
        env = self.make_task(settings.arms or ARMS[settings.sim], first, self._watch_reward)
        relabel = settings.sparse if settings.relabel is None else settings.relabel
        self.hindsight = Hindsight(env, seed) if relabel else None
        self.head: BinnedHead | CategoricalHead
        if settings.actions == "binned":
            self.head = BinnedHead(count, settings.sac.entropy_per_action)
        else:
            self.head = CategoricalHead([3] * count, settings.sac.entropy_share)
        super().__init__(env, self.inputs, self.head, settings.sac, seed)
        self._hold_frozen()

    def make_task(self, arms: int, first_joint: int, reward: Reward | None = None) -> ReachTask:
        tolerance, task = HIT_SHARE * self.spec.control.tolerance, self.task
        free = range(first_joint, len(self.spec.joints))
        return ReachTask(arms, self.spec, task.sim, task.servos, reward, tolerance, free)

    def _watch_reward(self, step: Transition) -> Floats:
        self._step = step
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
            tick = *self.env.last_move, action, self._step, self._ages
            start, end, *rest = self.hindsight.relabel(*tick)
            self.replay.add(self.features(start), self.features(end), *rest)  # type: ignore[arg-type]

    def scalars(self) -> dict[str, float]:
        stage = {"first_joint": self.curriculum.lowest} if self.task.unfreeze else {}
        return super().scalars() | stage

    def export(self, training: dict[str, object]) -> bytes:
        """The policy file, with `training` as its account of how it was made."""
        if not self.env.free.all():
            training = {**training, "free": np.flatnonzero(self.env.free).tolist()}
        inputs = _Inputs(self.spec, self.inputs.raw, self.scaled)
        free = self.env.free & inputs.moves_tip
        return export_reach(self.sac.actor, self.head, inputs, free, training)

    def _fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.spec)).hexdigest()

    def state(self) -> State:
        return super().state() | {
            "arm": self._fingerprint(),
            "lowest": self.curriculum.lowest,
            "hindsight": self.hindsight and self.hindsight.state(),
        }

    def restore(self, state: State) -> None:
        if state["arm"] != self._fingerprint():
            raise InputError("the arm file has changed since it was saved.")
        if state["lowest"] != self.curriculum.lowest:
            self.curriculum.lowest = state["lowest"]
            self._free_joints()
        if self.hindsight:
            self.hindsight.restore(state["hindsight"])
        super().restore(state)
