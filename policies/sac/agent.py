"""Soft Actor-Critic (arXiv 1812.05905). It knows features and an action head, and no arms."""

import math
import re
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta, Struct
from torch import Tensor

from ...controller.arrays import AnyArray, Floats
from ...controller.errors import InputError
from ..checkpoint import State
from .heads import Head
from .network import Networks, fastest_dtype
from .optimisers import Adam, Soap
from .replay import Batch

BatchSize = Annotated[int, Meta(ge=1, le=65536)]
Lookahead = Annotated[int, Meta(ge=1, le=20)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Width = Annotated[int, Meta(ge=1, le=4096)]
Layers = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)]
Nats = Annotated[float, Meta(ge=-5, le=0.6)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Updates = Annotated[int, Meta(ge=0, le=10**9)]
Share = Annotated[float, Meta(ge=0, le=1)]

FIRST_CAP, LAST_CAP = 0.5, 50.0  # On the critics' errors while they ease in, in units of reward.


class SacSettings(Struct, frozen=True, forbid_unknown_fields=True):
    hidden: Layers = (128, 128)
    batch: BatchSize = 256
    updates: Count = 2  # Per step of the vector environment.
    actor_every: Count = 1  # Updates of the critics for each one of the actor.
    warm_up: Count = 2048  # Environment steps before the first update.
    replay: Count = 300_000  # Transitions kept.
    rate: Rate = 3e-3
    final_rate: Share = 0.03  # The share of `rate` left at the end of the budget.
    turn_every: Updates = 50  # SOAP's, in updates. 0 is plain Adam.
    # For this many updates the critics' errors are capped, so rare large rewards drown nothing.
    ease_in: Updates = 0
    gamma: Share = 0.97
    lookahead: Lookahead = 1  # Real rewards summed before bootstrapping.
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
    """An actor, twin critics with targets, and a temperature.

    The last `hints` of the features are for the critics alone, which are never deployed.
    """

    def __init__(
        self, features: int, head: Head, settings: SacSettings, seed: int, hints: int = 0
    ) -> None:
        self._seen = seen = features - hints
        self.head, self.settings = head, settings
        self.device = open_device(settings.device)
        self.generator = generator = torch.Generator(self.device).manual_seed(seed)
        widest = max(settings.hidden, default=0) if settings.precision == "fastest" else 0
        dtype = fastest_dtype(self.device, widest)
        critic_sizes = (features + head.critic_inputs, *settings.hidden, head.critic_outputs)
        self.actor = Networks(1, (seen, *settings.hidden, head.actor_outputs), generator, dtype)
        self.critics = Networks(2, critic_sizes, generator, dtype)
        self.targets = Networks(2, critic_sizes, generator, dtype)
        self.targets.weights.copy_(self.critics.weights)
        self.targets.refresh()
        self.log_alpha = torch.tensor([math.log(settings.alpha)], device=self.device)
        self.actor_adam, self.critic_adam = (
            Soap(networks, settings.turn_every) if settings.turn_every else Adam(networks.weights)
            for networks in (self.actor, self.critics)
        )
        self.alpha_adam = Adam(self.log_alpha)
        self.blend = mean_of if settings.critics == "mean" else min_of
        self.entropy = self.td_error = torch.zeros(())  # Of the latest update.

    def _outputs(self, features: Floats) -> Tensor:
        return self.actor(torch.as_tensor(features[:, : self._seen], device=self.device).T)[0]

    def act(self, features: Floats) -> AnyArray:
        """Draw actions from the policy: (batch, features) → (batch, action_size)."""
        return self.head.sample(self._outputs(features), self.generator).T.numpy(force=True)

    def act_greedily(self, features: Floats) -> AnyArray:
        """The best actions, with the same shapes."""
        return self.head.greedy(self._outputs(features).T.numpy(force=True), np)

    def update(self, batch: Batch, rate: float) -> None:
        """One gradient step for the critics, the actor and the temperature."""
        head, settings, size = self.head, self.settings, len(batch.reward)
        alpha = self.log_alpha.exp()
        soft = alpha, self.blend, self.generator

        # Critics: Q(s, a) ← r + γ·E[Q′(s′, a′) − α·log π(a′|s′)]. A time-out is no ending.
        features, following = (part.to(self.actor.dtype) for part in batch[:2])
        outputs = self.actor(following[: self._seen])[0]
        next_value = head.soft_value(outputs, self.targets, following, *soft)
        target = torch.addcmul(batch.reward, batch.continues, next_value, value=settings.gamma)
        judged = head.judge(self.critics, features, batch.action)
        error = self.td_error = judged.values - target
        if self.critic_adam.steps < settings.ease_in:
            cap = FIRST_CAP * (LAST_CAP / FIRST_CAP) ** (self.critic_adam.steps / settings.ease_in)
            error = error.clamp(-cap, cap)
        self.critics.backward(judged.trace, error[:, None] / size * judged.selector)

        # Actor: minimise E[α·log π(a|s) − Q(s, a)].
        if self.critic_adam.steps % settings.actor_every == 0:
            trace = self.actor.trace(features[: self._seen])
            slope, self.entropy = head.actor_slope(
                trace.output[0], self.critics, features, judged, *soft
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
            f"{name}.{part}": tensor
            for name, adam in self._adams().items()
            for part, tensor in adam.tensors().items()
        }

    def state(self) -> State:
        return {
            "tensors": {k: part.float().numpy(force=True) for k, part in self._tensors().items()},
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
