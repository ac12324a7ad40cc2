"""SAC set up for any Gymnasium task, and the export of every learner of one."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any

import torch
from msgspec import Meta

from ...controller.arrays import AnyArray, Floats
from ...controller.errors import InputError
from ..checkpoint import State
from ..export.actor import export_actor, finish_model
from ..export.graph import Graph
from ..sac.agent import BatchSize, Count, Layers, Rate, SacSettings, Share
from ..sac.gaussian import GaussianHead
from ..sac.heads import CategoricalHead, Head
from ..sac.trainer import Trainer
from .choosing import Act, best_of
from .copies import Copies
from .spaces import MAX_FEATURES, Actions
from .tabular import Tabular

CANDIDATES = 6  # Policies, evenly spaced over the budget, of which the best is exported.


class GymSacSettings(SacSettings, frozen=True):
    """Defaults for tasks that step one at a time, with any size of observation and reward."""

    hidden: Layers = (64, 64, 64)
    batch: BatchSize = 128
    updates: Count = 1
    actor_every: Count = 2
    warm_up: Count = 1000
    rate: Rate = 6e-3
    gamma: Share | None = None  # type: ignore[assignment]  # Default: `discount_for` the task.
    tau: Share = 0.1
    alpha: Annotated[float, Meta(gt=0, le=1e3)] = 0.05
    entropy_share: Share = 0.5
    normalise: Annotated[float, Meta(ge=0, le=1e3)] = 1.0


def discount_for(episode_steps: int) -> float:
    """γ that looks a fifth of an episode ahead, as in TD-MPC2, but 20 to 100 steps."""
    return 1 - 1 / min(max(episode_steps / 5, 20), 100)


def head_for(actions: Actions, settings: SacSettings) -> Head:
    if actions.sizes is None:
        return GaussianHead(actions.count, settings.entropy_per_action)
    return CategoricalHead(actions.sizes, settings.entropy_share)


class GymSac(Trainer):
    def __init__(self, env: Copies, settings: SacSettings, seed: int) -> None:
        self.observations, self.actions = env.observations, env.actions
        if (count := env.observations.feature_count) > MAX_FEATURES:
            raise InputError(
                f"Its observations hold {count:,} values; SAC here takes {MAX_FEATURES:,} at "
                "most, and no pictures."
            )
        head = head_for(env.actions, settings)
        super().__init__(env, env.observations.features, head, settings, seed)
        self._earlier: list[State] = []

    def _round(self, used: float) -> None:
        if used * CANDIDATES >= len(self._earlier) + 1:
            self._earlier.append(self._policy())
        super()._round(used)

    def _policy(self) -> State:
        weights = self.sac.actor.weights.numpy(force=True)
        return deepcopy({"actor": weights, "scaler": self.scaler and self.scaler.state()})

    def _adopt(self, policy: State) -> Act:
        self.sac.actor.weights.copy_(torch.from_numpy(policy["actor"]))
        self.sac.actor.refresh()
        if self.scaler:
            self.scaler.restore(policy["scaler"])
        return self.act_greedily

    def keep_best(self, players: Copies, episodes: int, first_seed: int) -> None:
        """Act from now on as whichever policy, the last or an earlier one, plays best."""
        candidates = [self._policy(), *reversed(self._earlier)]
        self._adopt(best_of(candidates, self._adopt, players, episodes, first_seed))

    def state(self) -> State:
        state = super().state()
        # Copies, since `keep_best` may change the actor while the checkpoint is being written.
        return state | {"sac": deepcopy(state["sac"]), "earlier": self._earlier}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._earlier = state["earlier"]

    def act_greedily(self, observations: Floats) -> AnyArray:
        """Packed observations → the environment's actions."""
        return self.actions.decode(super().act_greedily(observations))


def export_learner(
    learner: GymSac | Tabular, samples: Floats, metadata: Mapping[str, Any]
) -> bytes:
    """The ONNX file of packed observation → action, checked on the packed `samples`."""
    if isinstance(learner, Tabular):
        graph = Graph(samples)
        rows = learner.states(graph.observation, graph)
        model = graph.model({"action": graph.take(graph.asarray(learner.policy()), rows, axis=0)})
        vectors = {"observation": samples, "action": learner.act_greedily(samples)}
        return finish_model(model, vectors, metadata)

    head = learner.sac.head
    return export_actor(
        learner.sac.actor,
        lambda rows, xp: learner.scaled(learner.observations.features(rows, xp), xp),
        lambda outputs, _, xp: {"action": learner.actions.decode(head.greedy(outputs, xp), xp)},
        samples,
        metadata,
    )
