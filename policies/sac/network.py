"""ReLU networks side by side, with their backward pass written out.

At these sizes autograd costs more than the arithmetic. Tests hold every gradient to autograd's.
Batches run along the last axis, which vectorises the heads' small softmaxes.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ...controller.arrays import Floats

WIDE = 128  # Units in a layer.
OUTPUT_GAIN = 0.1  # A small last layer starts the policy near uniform and the values near zero.


class Activations(NamedTuple):
    """What a forward pass leaves for the backward pass."""

    inputs: list[Tensor]  # Of each layer.
    output: Tensor  # float32, shape (members, outputs, batch)


class Networks:
    """`members` networks with layers of `sizes`, all stored in the flat float32 `weights`.

    The arithmetic runs in `dtype`, on a copy that `refresh` brings up to date.
    """

    def __init__(
        self, members: int, sizes: Sequence[int], generator: torch.Generator, dtype: torch.dtype
    ) -> None:
        self.members, self.sizes, self.dtype = members, tuple(sizes), dtype
        total = sum(members * (inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.weights = torch.zeros(total, device=generator.device)
        for depth, (matrix, _) in enumerate(self.split(self.weights), 2):
            bound = (OUTPUT_GAIN if depth == len(sizes) else 1.0) * math.sqrt(3 / matrix.shape[2])
            matrix.uniform_(-bound, bound, generator=generator)
        self._working = self.weights.to(dtype)
        self.gradient = torch.zeros_like(self._working)
        self._layers, self._gradients = self.split(self._working), self.split(self.gradient)

    def split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Per layer, views of shapes (members, outputs, inputs) and (members, outputs, 1)."""
        shapes = [
            (self.members, out, n) for inputs, out in pairwise(self.sizes) for n in (inputs, 1)
        ]
        parts = flat.split([math.prod(shape) for shape in shapes])  # type: ignore[no-untyped-call]
        views = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def refresh(self) -> None:
        """Call after changing `weights`."""
        if self._working is not self.weights:
            self._working.copy_(self.weights)

    def trace(self, inputs: Tensor) -> Activations:
        """Run every member on `inputs`, shape (inputs, batch)."""
        layer_inputs = [inputs.to(self.dtype).expand(self.members, -1, -1)]
        for matrix, bias in self._layers[:-1]:
            layer_inputs.append(torch.bmm(matrix, layer_inputs[-1]).add_(bias).relu_())
        matrix, bias = self._layers[-1]
        return Activations(layer_inputs, torch.bmm(matrix, layer_inputs[-1]).float().add_(bias))

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.trace(inputs).output

    def backward(self, trace: Activations, slope: Tensor) -> None:
        """Fill `gradient`, given the loss's `slope` with respect to the output."""
        slope = slope.to(self.dtype)
        for depth in reversed(range(len(self._layers))):
            matrix_gradient, bias_gradient = self._gradients[depth]
            torch.bmm(slope, trace.inputs[depth].mT, out=matrix_gradient)
            torch.sum(slope, dim=2, keepdim=True, out=bias_gradient)
            if depth:
                slope = self._through(depth, trace, slope)

    def input_slope(self, trace: Activations, slope: Tensor, last: int) -> Tensor:
        """The loss's slope with respect to the `last` inputs, shape (last, batch)."""
        slope = slope.to(self.dtype)
        for depth in range(len(self._layers) - 1, 0, -1):
            slope = self._through(depth, trace, slope)
        return torch.bmm(self._layers[0][0][:, :, -last:].mT, slope).sum(0, dtype=torch.float32)

    def _through(self, depth: int, trace: Activations, slope: Tensor) -> Tensor:
        below = torch.bmm(self._layers[depth][0].mT, slope)
        return torch.ops.aten.threshold_backward.default(below, trace.inputs[depth], 0)

    def layers(self) -> list[tuple[Floats, Floats]]:
        """The first member in NumPy: per layer, shapes (inputs, outputs) and (outputs,)."""
        return [
            (matrix[0].T.numpy(force=True).copy(), bias[0, :, 0].numpy(force=True).copy())
            for matrix, bias in self.split(self.weights)
        ]


def fastest_dtype(device: torch.device, width: int) -> torch.dtype:
    """bfloat16 for wide layers on a CPU with instructions for it; otherwise it is the slower."""
    probes = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    native = any(getattr(torch.cpu, probe, lambda: False)() for probe in probes)
    return torch.bfloat16 if native and device.type == "cpu" and width >= WIDE else torch.float32
