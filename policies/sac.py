"""Soft Actor-Critic (arXiv 1812.05905). It knows features and an action head, and no arms."""

import math
from typing import Annotated, Literal

import torch
from msgspec import Meta, Struct
from torch import Tensor

from ..controller.arrays import AnyArray, Floats
from .heads import Head
from .network import Adam, Networks, fastest_dtype
from .replay import Batch

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class SacSettings(Struct, frozen=True, forbid_unknown_fields=True):
    hidden: tuple[Count, ...] = (128, 128)
    batch: Count = 256
    updates: Count = 2  # Per step of the vector environment.
    warm_up: Count = 2048  # Environment steps before the first update.
    replay: Count = 300_000  # Transitions kept.
    rate: Annotated[float, Meta(gt=0, le=1)] = 3e-3
    final_rate: Share = 0.03  # The share of `rate` left at the end of the budget.
    gamma: Share = 0.97
    tau: Share = 0.02
    alpha: Annotated[float, Meta(gt=0, le=1e3)] = 0.02  # The first temperature.
    learn_alpha: bool = True
    critics: Literal["mean", "min"] = "mean"
    precision: Literal["fastest", "float32"] = "fastest"
    device: str = "cpu"


def mean_of(values: Tensor) -> Tensor:
    return torch.full_like(values, 1 / len(values))


def min_of(values: Tensor) -> Tensor:
    first = (values[0] <= values[1]).float()
    return torch.stack([first, 1 - first])


class Sac:
    """An actor, twin critics with targets, and a temperature."""

    def __init__(self, features: int, head: Head, settings: SacSettings, seed: int) -> None:
        self.head, self.settings = head, settings
        self.device = torch.device(settings.device)
        self.generator = generator = torch.Generator(self.device).manual_seed(seed)
        dtype = fastest_dtype(self.device) if settings.precision == "fastest" else torch.float32
        critic_sizes = (features + head.critic_inputs, *settings.hidden, head.critic_outputs)
        self.actor = Networks(1, (features, *settings.hidden, head.actor_outputs), generator, dtype)
        self.critics = Networks(2, critic_sizes, generator, dtype)
        self.targets = Networks(2, critic_sizes, generator, dtype)
        self.targets.weights.copy_(self.critics.weights)
        self.targets.refresh()
        self.log_alpha = torch.tensor([math.log(settings.alpha)], device=self.device)
        self.actor_adam, self.critic_adam = Adam(self.actor.weights), Adam(self.critics.weights)
        self.alpha_adam = Adam(self.log_alpha)
        self.blend = mean_of if settings.critics == "mean" else min_of
        self.entropy = self.td_error = torch.zeros(())  # Of the latest update.

    def act(self, features: Floats) -> AnyArray:
        """Draw actions from the policy: (batch, features) → (batch, action_size)."""
        outputs = self.actor(torch.as_tensor(features, device=self.device).T)[0]
        return self.head.sample(outputs, self.generator).T.numpy(force=True)

    def update(self, batch: Batch, rate: float) -> None:
        """One gradient step for the critics, the actor and the temperature."""
        head, settings, size = self.head, self.settings, len(batch.reward)
        alpha = self.log_alpha.exp()
        soft = alpha, self.blend, self.generator

        # Critics: Q(s, a) ← r + γ·E[Q′(s′, a′) − α·log π(a′|s′)]. A time-out is no ending.
        following = batch.next_features
        next_value = head.soft_value(self.actor(following)[0], self.targets, following, *soft)
        target = torch.addcmul(batch.reward, batch.continues, next_value, value=settings.gamma)
        judged = head.judge(self.critics, batch.features, batch.action)
        self.td_error = judged.values - target
        self.critics.backward(judged.trace, self.td_error[:, None] / size * judged.selector)

        # Actor: minimise E[α·log π(a|s) − Q(s, a)].
        trace = self.actor.trace(batch.features)
        slope, self.entropy = head.actor_slope(
            trace.output[0], self.critics, batch.features, judged, *soft
        )
        self.actor.backward(trace, slope[None] / size)

        self.critic_adam.step(self.critics.gradient, rate)
        self.actor_adam.step(self.actor.gradient, rate)
        if settings.learn_alpha:
            self.alpha_adam.step((self.entropy - head.target_entropy)[None], rate)
        self.targets.weights.lerp_(self.critics.weights, settings.tau)
        for networks in (self.actor, self.critics, self.targets):
            networks.refresh()
