"""Soft Actor-Critic (arXiv 1812.05905). It knows features and an action head, and no arms."""

import math
import re
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta, Struct
from torch import Tensor

from ..controller.arrays import AnyArray, Floats
from ..controller.errors import InputError
from .checkpoint import State
from .heads import Head
from .network import Adam, Networks, fastest_dtype
from .replay import Batch

Count = Annotated[int, Meta(ge=1, le=10**9)]
Width = Annotated[int, Meta(ge=1, le=4096)]
Layers = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)]
Nats = Annotated[float, Meta(ge=-5, le=0.6)]
Share = Annotated[float, Meta(ge=0, le=1)]


class SacSettings(Struct, frozen=True, forbid_unknown_fields=True):
    hidden: Layers = (128, 128)
    batch: Annotated[int, Meta(ge=1, le=65536)] = 256
    updates: Count = 2  # Per step of the vector environment.
    actor_every: Count = 1  # Updates of the critics for each one of the actor.
    warm_up: Count = 2048  # Environment steps before the first update.
    replay: Count = 300_000  # Transitions kept.
    rate: Annotated[float, Meta(gt=0, le=1)] = 3e-3
    final_rate: Share = 0.03  # The share of `rate` left at the end of the budget.
    gamma: Share = 0.97
    lookahead: Annotated[int, Meta(ge=1, le=20)] = 1  # Real rewards summed before bootstrapping.
    tau: Share = 0.02
    alpha: Annotated[float, Meta(gt=0, le=1e3)] = 0.02  # The first temperature.
    learn_alpha: bool = True
    # What the temperature steers towards: a share of the most that discrete actions can have,
    entropy_share: Share = 0.15
    entropy_per_action: Nats = -1.0  # or this, for continuous ones.
    # Standardise the features, and scale the rewards to this root mean square. 0 does neither.
    normalise: Annotated[float, Meta(ge=0, le=1e3)] = 0.0
    critics: Literal["mean", "min"] = "mean"
    precision: Literal["fastest", "float32"] = "fastest"
    device: str = "cpu"


def mean_of(values: Tensor) -> Tensor:
    return torch.full_like(values, 1 / len(values))


def min_of(values: Tensor) -> Tensor:
    first = (values[0] <= values[1]).float()
    return torch.stack([first, 1 - first])


def open_device(name: str) -> torch.device:
    """The torch device of that name. Raises InputError where there is none."""
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"Unknown device {name!r}; choose cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        cause = "finds no such GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"Cannot use {name}: this torch {cause}. Use --device cpu.")
    return device


class Sac:
    """An actor, twin critics with targets, and a temperature."""

    def __init__(self, features: int, head: Head, settings: SacSettings, seed: int) -> None:
        self.head, self.settings = head, settings
        self.device = open_device(settings.device)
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

    def act_greedily(self, features: Floats) -> AnyArray:
        """The best actions, with the same shapes."""
        outputs = self.actor(torch.as_tensor(features, device=self.device).T)[0]
        return self.head.greedy(outputs.T.numpy(force=True), np)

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
        if self.critic_adam.steps % settings.actor_every == 0:
            trace = self.actor.trace(batch.features)
            slope, self.entropy = head.actor_slope(
                trace.output[0], self.critics, batch.features, judged, *soft
            )
            self.actor.backward(trace, slope[None] / size)
            self.actor_adam.step(self.actor.gradient, rate)
            self.actor.refresh()
            if settings.learn_alpha:
                self.alpha_adam.step((self.entropy - head.target_entropy)[None], rate)

        self.critic_adam.step(self.critics.gradient, rate)
        self.targets.weights.lerp_(self.critics.weights, settings.tau)
        self.critics.refresh()
        self.targets.refresh()

    def _adams(self) -> dict[str, Adam]:
        return {"actor": self.actor_adam, "critics": self.critic_adam, "alpha": self.alpha_adam}

    def _tensors(self) -> dict[str, Tensor]:
        return {"targets": self.targets.weights} | {
            f"{name}.{part}": getattr(adam, part)
            for name, adam in self._adams().items()
            for part in ("weights", "mean", "square")
        }

    def state(self) -> State:
        return {
            "tensors": {name: part.numpy(force=True) for name, part in self._tensors().items()},
            "steps": {name: adam.steps for name, adam in self._adams().items()},
            "generator": self.generator.get_state().numpy(),
        }

    def restore(self, state: State) -> None:
        for name, part in self._tensors().items():
            part.copy_(torch.from_numpy(state["tensors"][name]))
        for name, adam in self._adams().items():
            adam.steps = state["steps"][name]
        self.generator.set_state(torch.from_numpy(state["generator"]))
        for networks in (self.actor, self.critics, self.targets):
            networks.refresh()
