"""The settings of a reach run, and the defaults that depend on the arm and the budget."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from ...controller.description.arm_file import DEFAULT_ARM
from ...controller.description.spec import ArmSpec
from ...sim.tasks.reach import ServoChoice
from ...sim.tasks.reward import RewardWeights
from ..budget import RunSettings
from ..sac.agent import BatchSize, Count, Layers, Lookahead, Rate, SacSettings, Share, Updates

DEFAULT_STEPS = {"batched": 1_400_000, "pybullet": 200_000}
LANDING_STEPS, DETOUR_STEPS = 3_200_000, 5_000_000  # On the batched simulator.
STEPS_A_SECOND = 80_000  # Roughly. It only sizes the learner for a budget in seconds.
# From so many steps up: the batch, and as many arms. Short runs need updates, long ones precision.
BATCHES = {0: 256, 700_000: 512, 1_500_000: 1024}
# A PyBullet step costs as much as an update, so it gets fewer arms and reuses each step more.
PYBULLET_ARMS = 32

# Defaults of the [sac] and [reward] keys that are None below, and changes to them.
USUAL = {"hidden": (128, 128), "rate": 3e-3, "gamma": 0.96, "lookahead": 2, "entropy_share": 0.2}
# So few steps can only teach it to head for the target, as a small, short-sighted learner does.
SPRINT_STEPS = 25_000
SPRINT = {"hidden": (32,), "rate": 1e-2, "gamma": 0.5, "lookahead": 1}
LANDING = {"hit": 60.0}
# With only three to five joints free, some targets take a detour that turns the wrist over. The
# usual reward for getting closer, and the usual short horizon, would teach against that.
DETOURS = {"closer": 10.0, "log_closer": 1.5, "strain": 0.0, "hit": 60.0}
DETOURS |= {"gamma": 0.99, "lookahead": 5, "entropy_share": 0.45}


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
    hit: float | None = None  # type: ignore[assignment]


class ReachSettings(RunSettings, frozen=True, kw_only=True):
    """`suited_to` chooses whatever is left as None."""

    arm: str = DEFAULT_ARM
    sim: Literal["batched", "pybullet"] = "batched"
    arms: BatchSize | None = None  # Stepped together.
    servos: ServoChoice = "ideal"
    first_joint: Annotated[int, Meta(ge=0)] = 0  # Those before it stay at home.
    unfreeze: bool = False  # Start at the wrist, and free one joint at a time down to first_joint.
    features: Literal["geometry", "landing", "raw"] | None = None
    actions: Literal["discrete", "binned"] = "discrete"
    sparse: bool = False  # Drop the reward's terms for getting closer.
    relabel: bool | None = None  # Default: when sparse.
    reward_function: str | None = None  # FILE.py:NAME, in place of the weights.
    reward: ReachWeights = field(default_factory=ReachWeights)
    sac: ReachSacSettings = field(default_factory=ReachSacSettings)

    @staticmethod
    def migrate(saved: Mapping[str, Any]) -> Mapping[str, Any]:
        arms = PYBULLET_ARMS if saved.get("sim") == "pybullet" else 256
        return {"arms": arms, "relabel": saved.get("sparse", False), **saved}

    def suited_to(self, spec: ArmSpec) -> "ReachSettings":
        """These settings, with whatever was left open chosen for the arm and the budget."""
        batched, free = self.sim == "batched", len(spec.joints) - self.first_joint
        detours = self.first_joint > 0 and 3 <= free <= 5
        # Lag that is not compensated hides motion from the policy, which makes landing hard.
        landing = self.features == "landing" if self.features else not spec.control.compensate
        steps = self.steps if self.seconds is None else int(self.seconds * STEPS_A_SECOND)
        if steps is None:
            steps = DEFAULT_STEPS[self.sim]
            if batched and (landing or detours):
                steps = DETOUR_STEPS if detours else LANDING_STEPS
        sprint = batched and 0 < steps < SPRINT_STEPS

        chosen: dict[str, object] = USUAL | asdict(RewardWeights())
        batch = max(size for least, size in BATCHES.items() if least <= steps * batched)
        chosen |= SPRINT if sprint else DETOURS if detours else LANDING if landing else {}
        sac, reward = _fill(self.sac, batch=batch, **chosen), _fill(self.reward, **chosen)
        return _fill(
            replace(self, sac=sac, reward=reward),
            steps=steps if self.seconds is None else None,
            arms=batch if batched else PYBULLET_ARMS,
            features="landing" if landing and not sprint else "geometry",
            relabel=self.sparse,
        )


def _fill(settings: Any, **defaults: object) -> Any:
    left_open = [key for key, value in asdict(settings).items() if value is None]
    return replace(settings, **{key: defaults.get(key) for key in left_open})
