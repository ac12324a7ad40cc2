"""Adam, and Adam in a basis that suits each layer's inputs."""

import math

import torch
from torch import Tensor

from .network import Networks

BETAS = (0.9, 0.99)
EPSILON = 1e-8
SPREAD_EVERY, SPREAD_DECAY = 4, 0.95  # Steps between looks at the gradient; the old looks' share.
FIRST_TURNS = (3, 8, 20)  # The basis also turns after this many steps, while it is still rough.


class Adam:
    """Adam on one flat tensor."""

    def __init__(self, weights: Tensor) -> None:
        self.weights, self.steps = weights, 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint needs, besides `steps`."""
        return {"weights": self.weights, "mean": self.mean, "square": self.square}

    def step(self, gradient: Tensor, rate: float) -> None:
        scale = self._observe(gradient)
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(EPSILON), value=-rate * scale)

    def _observe(self, gradient: Tensor) -> float:
        """Update the moments, and return the factor that corrects their bias."""
        self.steps += 1
        gradient = gradient.float()
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(gradient * gradient, 1 - BETAS[1])
        return math.sqrt(1 - BETAS[1] ** self.steps) / (1 - BETAS[0] ** self.steps)


class Soap(Adam):
    """One-sided SOAP (arXiv 2409.11321): Adam along the eigenvectors of each matrix's GᵀG.

    A layer's inputs are strongly correlated, so plain Adam learns their fine differences slowly.
    The moments are kept in that basis, which is found anew every `turn_every` steps.
    """

    def __init__(self, networks: Networks, turn_every: int) -> None:
        super().__init__(networks.weights)
        self._networks, self._turn_every = networks, turn_every
        self._given, self._turned = (torch.zeros_like(networks.gradient) for _ in range(2))
        self._pairs = list(zip(*map(self._matrices, (self._given, self._turned)), strict=True))
        eyes = [torch.eye(size, device=self.weights.device) for size in networks.sizes[:-1]]
        self._bases = [eye.repeat(networks.members, 1, 1).to(networks.dtype) for eye in eyes]
        self._spreads = [torch.zeros_like(basis, dtype=torch.float32) for basis in self._bases]

    def _matrices(self, flat: Tensor) -> list[Tensor]:
        return [matrix for matrix, _ in self._networks.split(flat)]

    def tensors(self) -> dict[str, Tensor]:
        parts = {"basis": self._bases, "spread": self._spreads}
        return super().tensors() | {
            f"{name}{depth}": tensor
            for name, layers in parts.items()
            for depth, tensor in enumerate(layers)
        }

    def step(self, gradient: Tensor, rate: float) -> None:
        self._given.copy_(gradient)
        if self.steps % SPREAD_EVERY == 0 or self.steps < FIRST_TURNS[-1]:
            for (given, _), spread in zip(self._pairs, self._spreads, strict=True):
                spread.baddbmm_(given.mT.float(), given.float(), beta=SPREAD_DECAY)
        if self.steps % self._turn_every == 0 or self.steps in FIRST_TURNS:
            self._turn()
        scale = self._observe(self._rotated(back=False))
        torch.div(self.mean, self.square.sqrt().add_(EPSILON), out=self._given)
        self.weights.add_(self._rotated(back=True), alpha=-rate * scale)

    def _rotated(self, *, back: bool) -> Tensor:
        self._turned.copy_(self._given)  # For the biases.
        for (given, turned), basis in zip(self._pairs, self._bases, strict=True):
            torch.bmm(given, basis.mT if back else basis, out=turned)
        return self._turned

    def _turn(self) -> None:
        moments = map(self._matrices, (self.mean, self.square))
        for basis, spread, mean, square in zip(self._bases, self._spreads, *moments, strict=True):
            # A run that has diverged must last until the check that says so.
            new = torch.linalg.eigh(spread.nan_to_num().double()).eigenvectors.float()
            change = basis.mT.float() @ new
            mean.copy_(mean @ change)
            square.copy_(square @ change.square())
            basis.copy_(new)
