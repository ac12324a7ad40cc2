"""Action heads: everything about SAC that depends on the kind of action.

Tensors have the batch last. `outputs` is the actor's, shape (actor_outputs, batch).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ...controller.arrays import AnyArray, Flags
from .network import Activations, Networks

# Maps the critics' values (critics, batch) to each critic's share in their mean or minimum.
Blend = Callable[[Tensor], Tensor]


class Judged(NamedTuple):
    """The critics on a batch of stored actions."""

    trace: Activations
    values: Tensor  # Q, shape (critics, batch)
    selector: Tensor | float  # Q's slope with respect to the critics' outputs.


class Head(Protocol):
    action_size: int  # Numbers stored per action.
    actor_outputs: int
    critic_inputs: int  # Beyond the features.
    critic_outputs: int
    target_entropy: float  # [nat]

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        """Draw actions, shape (action_size, batch)."""

    def greedy(self, outputs: AnyArray, xp: Any) -> AnyArray:
        """The best actions, in any array namespace and with the batch first."""

    def judge(self, critics: Networks, features: Tensor, action: Tensor) -> Judged:
        """Q(s, a) for stored actions."""

    def soft_value(
        self,
        outputs: Tensor,
        critics: Networks,
        features: Tensor,
        alpha: Tensor,
        blend: Blend,
        generator: torch.Generator,
    ) -> Tensor:
        """E[Q − α log π] under the policy, shape (batch,)."""

    def actor_slope(
        self,
        outputs: Tensor,
        critics: Networks,
        features: Tensor,
        judged: Judged,
        alpha: Tensor,
        blend: Blend,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """The slope of E[α log π − Q] with respect to `outputs`, and the mean entropy."""


class CategoricalHead:
    """Independent choices among `sizes` options each, with exact expectations.

    Each critic is Q = V + Σⱼ Aⱼ(aⱼ), so its outputs grow with the sum of the sizes and not with
    their product. `entropy_share` sets the target as a share of the largest possible entropy.
    """

    def __init__(self, sizes: Sequence[int], entropy_share: float = 0.15) -> None:
        self.action_size, self.width = len(sizes), max(sizes)
        self.actor_outputs = self.action_size * self.width
        self.critic_inputs, self.critic_outputs = 0, 1 + self.actor_outputs
        self._entropy_share = entropy_share
        self.allow(np.arange(self.width) < np.array(sizes)[:, None])

    def allow(self, options: Flags) -> None:
        """Choose only among `options`, shape (action_size, width), from now on."""
        self.target_entropy = self._entropy_share * float(np.log(options.sum(axis=1)).sum())
        self._padding = None if options.all() else np.where(options, 0, -1e9).astype(np.float32)

    def _log_policy(self, outputs: Tensor) -> Tensor:
        logits = outputs.view(self.action_size, self.width, -1)
        if self._padding is not None:
            logits = logits + torch.as_tensor(self._padding[..., None], device=logits.device)
        return logits.log_softmax(1)

    def _expect(self, policy: Tensor, critic_outputs: Tensor) -> Tensor:
        return critic_outputs[:, 0] + (critic_outputs[:, 1:] * policy.flatten(0, 1)).sum(1)

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        totals = self._log_policy(outputs).exp_().cumsum(1)
        shape = (self.action_size, 1, totals.shape[2])
        draws = torch.rand(shape, generator=generator, device=totals.device) * totals[:, -1:]
        return (totals < draws).sum(1)

    def greedy(self, outputs: AnyArray, xp: Any) -> AnyArray:
        logits = xp.reshape(outputs, (-1, self.action_size, self.width))
        if self._padding is not None:
            logits = logits + xp.asarray(self._padding)
        return xp.argmax(logits, axis=-1)

    def judge(self, critics: Networks, features: Tensor, action: Tensor) -> Judged:
        trace = critics.trace(features)
        selector = action.new_ones(self.critic_outputs, action.shape[1])
        options = torch.arange(self.width, device=action.device)[:, None]
        selector[1:] = (action.contiguous()[:, None] == options).flatten(0, 1)
        return Judged(trace, (trace.output * selector).sum(1), selector)

    def soft_value(
        self,
        outputs: Tensor,
        critics: Networks,
        features: Tensor,
        alpha: Tensor,
        blend: Blend,
        generator: torch.Generator,
    ) -> Tensor:
        log_policy = self._log_policy(outputs)
        policy = log_policy.exp()
        # Blend whole expectations: a minimum taken per action underestimates.
        values = self._expect(policy, critics(features))
        return (blend(values) * values).sum(0) - alpha * (policy * log_policy).sum((0, 1))

    def actor_slope(
        self,
        outputs: Tensor,
        critics: Networks,
        features: Tensor,
        judged: Judged,
        alpha: Tensor,
        blend: Blend,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        log_policy = self._log_policy(outputs)
        policy, known = log_policy.exp(), judged.trace.output
        advantage = (blend(self._expect(policy, known))[:, None] * known[:, 1:]).sum(0)
        cost = policy * (alpha * log_policy - advantage.view_as(policy))
        slope = cost - policy * cost.sum(1, keepdim=True)
        return slope.flatten(0, 1), (policy * log_policy).sum() / -policy.shape[2]
