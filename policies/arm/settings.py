"""The settings of a reach run, and the defaults that depend on one another."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from ...controller.description.arm_file import DEFAULT_ARM
from ...controller.errors import InputError
from ...sim.tasks.arms import ServoChoice
from ...sim.tasks.reward import RewardWeights
from ..budget import RunSettings
from ..sac.agent import BatchSize, Count, Layers, Lookahead, Rate, SacSettings, Share, Updates

DEFAULT_STEPS = {"batched": 1_400_000, "pybullet": 200_000}
# On the batched simulator.
LANDING_STEPS = 3_200_000
DETOUR_STEPS = 5_000_000
POSE_STEPS = 4_000_000
STEPS_A_SECOND = 80_000  # Roughly. It only sizes the learner for a budget in seconds.
# From so many steps up: the batch, and as many arms. Short runs need updates, long ones precision.
BATCHES = {0: 256, 700_000: 512, 1_500_000: 1024}
# A PyBullet step costs as much as an update, so it gets fewer arms and reuses each step more.
PYBULLET_ARMS = 32

# Defaults of the [sac] and [reward] keys that are None below, and changes to them.
USUAL = {"hidden": (128, 128), "rate": 3e-3, "gamma": 0.96, "lookahead": 2, "entropy_share": 0.2}
LANDING = {"hit": 60.0}
# With only three to five joints free, some targets take a detour that turns the wrist over. The
# usual reward for getting closer, and the usual short horizon, would teach against that.
DETOURS = {"closer": 10.0, "log_closer": 1.5, "strain": 0.0, "hit": 60.0}
DETOURS |= {"gamma": 0.99, "lookahead": 5, "entropy_share": 0.45}
# The way round a box is longer than the usual horizon, and few episodes bring the body near a
# target, so those must teach more.
POSES = {"gamma": 0.97, "lookahead": 3, "entropy_share": 0.12}
POSES |= {"hit": 40.0, "blocked": -3.0, "body": -80.0, "crowding": -5.0}
# Settings that only the task `reach` has, and the value that asks nothing of it.
POINTS_ONLY = {"sim": "batched", "first_joint": 0, "unfreeze": False, "detours": False}
POINTS_ONLY |= {"features": "geometry", "actions": "discrete", "sparse": False, "relabel": False}


class ReachSacSettings(SacSettings, frozen=True):
    hidden: Layers | None = None  # type: ignore[assignment]
    batch: BatchSize | None = None  # type: ignore[assignment]
    rate: Rate | None = None  # type: ignore[assignment]
    gamma: Share | None = None  # type: ignore[assignment]
    lookahead: Lookahead | None = None  # type: ignore[assignment]
    entropy_share: Share | None = None  # type: ignore[assignment]
    warm_up: Count = 256
    ease_in: Updates = 300
    alpha: Annotated[float, Meta(gt=0, le=1e3)] = 0.2


class ReachWeights(RewardWeights, frozen=True):
    closer: float | None = None  # type: ignore[assignment]
    log_closer: float | None = None  # type: ignore[assignment]
    strain: float | None = None  # type: ignore[assignment]
    crowding: float | None = None  # type: ignore[assignment]
    hit: float | None = None  # type: ignore[assignment]
    body: float | None = None  # type: ignore[assignment]
    blocked: float | None = None  # type: ignore[assignment]


class ReachSettings(RunSettings, frozen=True, kw_only=True):
    """`filled` chooses whatever is left as None, and a resumed run keeps its own choice."""

    UNSAVED: ClassVar[dict[str, object]] = {"task": "reach"}

    arm: str = DEFAULT_ARM
    # Points, poses and obstacles, or points alone. Default: all, unless a setting is for points.
    task: Literal["all", "reach"] | None = None
    sim: Literal["batched", "pybullet"] = "batched"
    arms: BatchSize | None = None  # Stepped together.
    servos: ServoChoice = "ideal"
    first_joint: Annotated[int, Meta(ge=0)] = 0  # Those before it stay at home.
    unfreeze: bool = False  # Start at the wrist, and free one joint at a time down to first_joint.
    detours: bool = False  # Reward and horizon for three to five free joints.
    features: Literal["geometry", "landing", "raw"] | None = None
    actions: Literal["discrete", "binned"] = "discrete"
    sparse: bool = False  # Drop the reward's terms for getting closer.
    relabel: bool | None = None  # Default: when sparse.
    reward_function: str | None = None  # FILE.py:NAME, in place of the weights.
    reward: ReachWeights = field(default_factory=ReachWeights)
    sac: ReachSacSettings = field(default_factory=ReachSacSettings)

    def filled(self) -> "ReachSettings":
        """These settings, with whatever was left open chosen."""
        batched, landing = self.sim == "batched", self.features == "landing"
        task = self._task()
        steps = self.steps if self.seconds is None else int(self.seconds * STEPS_A_SECOND)
        if steps is None:
            steps = POSE_STEPS if task == "all" else DEFAULT_STEPS[self.sim]
            if batched and (landing or self.detours):
                steps = DETOUR_STEPS if self.detours else LANDING_STEPS

        chosen: dict[str, object] = USUAL | asdict(RewardWeights())
        chosen |= DETOURS if self.detours else LANDING if landing else {}
        chosen |= POSES if task == "all" else {}
        batch = max(size for least, size in BATCHES.items() if least <= steps * batched)
        sac, reward = _fill(self.sac, batch=batch, **chosen), _fill(self.reward, **chosen)
        return _fill(
            replace(self, sac=sac, reward=reward),
            steps=steps if self.seconds is None else None,
            arms=batch if batched else PYBULLET_ARMS,
            task=task,
            features="geometry",
            relabel=self.sparse,
        )

    def _task(self) -> str:
        for key, neutral in POINTS_ONLY.items():
            if (value := getattr(self, key)) not in (None, neutral):
                if self.task == "all":
                    raise InputError(f"Settings: {key} = {value!r} needs the task reach.")
                return "reach"
        return self.task or "all"


def _fill(settings: Any, **defaults: object) -> Any:
    left_open = [key for key, value in asdict(settings).items() if value is None]
    return replace(settings, **{key: defaults.get(key) for key in left_open})
