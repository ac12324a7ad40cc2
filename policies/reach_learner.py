"""SAC set up for the reach task."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ..controller.spec import ArmSpec
from ..sim.reach import ReachVectorEnv, ServoChoice
from ..sim.reward import RewardWeights
from .heads import CategoricalHead
from .reach_export import export_reach
from .reach_features import ReachFeatures
from .sac import Count, SacSettings
from .trainer import Trainer

# A PyBullet step costs as much as an update, so it gets fewer arms and reuses each step more.
ARMS = {"batched": 256, "pybullet": 32}
DEFAULT_STEPS = {"batched": 1_200_000, "pybullet": 200_000}
HIT_SHARE = 0.5  # Of the arm's tolerance: the runtime stops moving well inside it.


class ReachSettings(Struct, frozen=True, forbid_unknown_fields=True):
    sim: Literal["batched", "pybullet"] = "batched"
    arms: Count | None = None  # Stepped together.
    servos: ServoChoice = "ideal"
    entropy: Annotated[float, Meta(ge=0, le=1)] = 0.15  # Target, as a share of the largest.
    reward: RewardWeights = field(default_factory=RewardWeights)
    sac: SacSettings = field(default_factory=SacSettings)


class ReachLearner:
    def __init__(self, spec: ArmSpec, settings: ReachSettings, seed: int) -> None:
        self.features = ReachFeatures(spec)
        self.env = ReachVectorEnv(
            settings.arms or ARMS[settings.sim],
            spec,
            settings.sim,
            settings.servos,
            settings.reward,
            HIT_SHARE * spec.control.tolerance,
        )
        self.head = CategoricalHead([3] * len(spec.joints), settings.entropy)
        self.trainer = Trainer(self.env, self.features, self.head, settings.sac, seed)

    def export(self, training: dict[str, object]) -> bytes:
        """The policy file, with `training` as its account of how it was made."""
        free = self.env.free & self.features.moves_tip
        return export_reach(self.trainer.sac.actor, self.head, self.features, free, training)
