"""The action head for continuous actions: a Gaussian squashed into (−1, 1)."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...controller.arrays import AnyArray
from .heads import Blend, Judged
from .network import Networks

# log σ = LOWEST + SPAN · sigmoid(output + START), so a fresh actor has σ near 0.55.
LOWEST, SPAN, START = -5.0, 6.0, 1.0


class _Draw(NamedTuple):
    """a = tanh(u), with u = μ + σ·ε. Each has shape (action_size, batch)."""

    gate: Tensor  # The sigmoid within log σ.
    log_sigma: Tensor
    epsilon: Tensor
    offset: Tensor  # σ·ε
    u: Tensor

    def log_policy(self) -> Tensor:
        """log π(a), shape (batch,)."""
        # −log(1 − tanh² u) = 2·(u + softplus(−2u) − log 2), which stays finite where tanh is ±1.
        terms = softplus(self.u, beta=-2).mul_(-4).add_(self.u, alpha=2).sub_(self.log_sigma)
        terms.addcmul_(self.epsilon, self.epsilon, value=-0.5)
        return terms.sum(0).sub_(len(terms) * math.log(4 * math.sqrt(2 * math.pi)))


class GaussianHead:
    """`size` independent actions. The target entropy is `entropy_per_action` [nat] for each."""

    def __init__(self, size: int, entropy_per_action: float = -1.0) -> None:
        self.action_size, self.actor_outputs = size, 2 * size
        self.critic_inputs, self.critic_outputs = size, 1
        self.target_entropy = entropy_per_action * size

    def _draw(self, outputs: Tensor, generator: torch.Generator) -> _Draw:
        mean, spread = outputs.chunk(2)
        gate = (spread + START).sigmoid_()
        log_sigma = (gate * SPAN).add_(LOWEST)
        epsilon = torch.randn(mean.shape, generator=generator, device=mean.device)
        offset = log_sigma.exp().mul_(epsilon)
        return _Draw(gate, log_sigma, epsilon, offset, mean + offset)

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        return self._draw(outputs, generator).u.tanh_()

    def greedy(self, outputs: AnyArray, xp: Any) -> AnyArray:
        return xp.tanh(outputs[:, : self.action_size])

    def judge(self, critics: Networks, features: Tensor, action: Tensor) -> Judged:
        trace = critics.trace(torch.cat([features, action]))
        return Judged(trace, trace.output[:, 0], 1.0)

    def soft_value(
        self,
        outputs: Tensor,
        critics: Networks,
        features: Tensor,
        alpha: Tensor,
        blend: Blend,
        generator: torch.Generator,
    ) -> Tensor:
        draw = self._draw(outputs, generator)
        values = self.judge(critics, features, draw.u.tanh()).values
        return (blend(values) * values).sum(0).addcmul_(alpha, draw.log_policy(), value=-1)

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
        draw = self._draw(outputs, generator)
        action = draw.u.tanh()
        trace, values, _ = self.judge(critics, features, action)
        gain = critics.input_slope(trace, blend(values)[:, None], self.action_size)  # ∂Q/∂a
        # With ε held, ∂(log π)/∂u = 2a and ∂a/∂u = 1 − a².
        by_u = (action * action).sub_(1).mul_(gain).addcmul_(alpha, action, value=2)
        by_spread = (by_u * draw.offset).sub_(alpha).mul_(draw.gate * (1 - draw.gate)).mul_(SPAN)
        return torch.cat([by_u, by_spread]), -draw.log_policy().mean()
