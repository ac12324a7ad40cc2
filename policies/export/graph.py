"""An array namespace that writes ONNX, so that the NumPy code for features is also the graph.

General exporters take seconds and emit several nodes an operation, and the control loop pays for
every node on every tick. This one covers only the operations that armlet's policies use.
"""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18
IR_VERSION = 8


class Symbol:
    """A value in the graph. `example` is what it is for two sample rows, giving shape and type."""

    __array_ufunc__ = None  # So that `array * symbol` comes here.

    def __init__(self, graph: "Graph", name: str, example: Any) -> None:
        self.graph, self.name, self.example = graph, name, example

    def _binary(self, kind: str, compute: Callable[..., Any], other: Any) -> "Symbol":
        return self.graph.elementwise(kind, compute, self, other)

    __add__ = __radd__ = partialmethod(_binary, "Add", operator.add)
    __mul__ = __rmul__ = partialmethod(_binary, "Mul", operator.mul)
    __sub__ = partialmethod(_binary, "Sub", operator.sub)
    __truediv__ = partialmethod(_binary, "Div", operator.truediv)
    __matmul__ = partialmethod(_binary, "MatMul", operator.matmul)
    __gt__ = partialmethod(_binary, "Greater", operator.gt)
    __eq__ = partialmethod(_binary, "Equal", operator.eq)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def reshape(self, shape: Sequence[int]) -> "Symbol":
        return self.graph.reshape(self, shape)

    def __getitem__(self, key: Any) -> "Symbol":
        """Indexing by slices, numbers or one list, which leaves the batch axis whole."""
        graph, items = self.graph, list(key if isinstance(key, tuple) else (key,))
        if Ellipsis in items:
            at, named = items.index(Ellipsis), sum(item is not None for item in items) - 1
            items[at : at + 1] = [slice(None)] * (self.example.ndim - named)
        result, axis = self, 0
        for item in items:
            example = result.example[(*[slice(None)] * axis, item)]
            if item is None:
                result = graph.node("Unsqueeze", [result, [axis]], example)
            elif item != slice(None):
                # Slices too: each kind of node is more code for every tick to bring into cache.
                indices = np.arange(result.example.shape[axis])[item]
                result = graph.node("Gather", [result, indices], example, axis=axis)
            axis += not isinstance(item, int)
        return result


class Graph:
    """Pass it as `xp`, compute from `observation`, then call `model`."""

    float32, int64 = np.float32, np.int64

    def __init__(self, samples: Any) -> None:
        self.observation = Symbol(self, "observation", samples[:2])
        self._inputs = [_describe("observation", self.observation)]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[object, Symbol] = {}  # What is asked for twice is computed once.
        self._names = (f"v{number}" for number in itertools.count())

    def optional(self, name: str, samples: Any, default: Any) -> Symbol:
        """A further input, which is `default` where it is not given. Only its last axis is fixed.

        `default` has a batch of one, so nothing may rely on this input for the batch's size.
        """
        sizes = [f"{name}_{axis}" for axis in range(default.ndim - 1)]
        kind = helper.np_dtype_to_tensor_dtype(default.dtype)
        self._inputs.append(helper.make_tensor_value_info(name, kind, [*sizes, default.shape[-1]]))
        self._constants.append(numpy_helper.from_array(default, name))
        return Symbol(self, name, samples[:2])

    def asarray(self, values: Any) -> Symbol:
        if isinstance(values, Symbol):
            return values
        array = np.asarray(values)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._known[key] = Symbol(self, next(self._names), array)
            self._constants.append(numpy_helper.from_array(array, self._known[key].name))
        return self._known[key]

    def node(self, kind: str, inputs: Sequence[Any], example: Any, **attributes: Any) -> Symbol:
        names = tuple(self.asarray(value).name for value in inputs)
        if (key := (kind, names, *attributes.items())) not in self._known:
            self._known[key] = Symbol(self, next(self._names), example)
            self._nodes.append(helper.make_node(kind, names, [self._known[key].name], **attributes))
        return self._known[key]

    def elementwise(
        self, kind: str, compute: Callable[..., Any], x: Symbol, *others: Any
    ) -> Symbol:
        """Plain numbers take the type of `x`, as they do in NumPy."""
        typed = [y if isinstance(y, Symbol) else np.asarray(y, x.example.dtype) for y in others]
        inputs = [x, *map(self.asarray, typed)]
        return self.node(kind, inputs, compute(*(value.example for value in inputs)))

    abs = partialmethod(elementwise, "Abs", np.abs)
    atan = partialmethod(elementwise, "Atan", np.atan)
    exp = partialmethod(elementwise, "Exp", np.exp)
    log = partialmethod(elementwise, "Log", np.log)
    sin = partialmethod(elementwise, "Sin", np.sin)
    sqrt = partialmethod(elementwise, "Sqrt", np.sqrt)
    tanh = partialmethod(elementwise, "Tanh", np.tanh)
    relu = partialmethod(elementwise, "Relu", lambda x: np.maximum(x, 0))
    maximum = partialmethod(elementwise, "Max", np.maximum)
    minimum = partialmethod(elementwise, "Min", np.minimum)

    def _reduce(
        self, kind: str, compute: Callable[..., Any], x: Symbol, axis: int, keepdims: bool = False
    ) -> Symbol:
        example = compute(x.example, axis=axis, keepdims=keepdims)
        return self.node(kind, [x, [axis]], example, keepdims=int(keepdims))

    sum = partialmethod(_reduce, "ReduceSum", np.sum)
    max = partialmethod(_reduce, "ReduceMax", np.max)

    def permute_dims(self, x: Symbol, axes: tuple[int, ...]) -> Symbol:
        return self.node("Transpose", [x], x.example.transpose(axes), perm=axes)

    def argmax(self, x: Symbol, axis: int) -> Symbol:
        return self.node("ArgMax", [x], x.example.argmax(axis), axis=axis, keepdims=0)

    def astype(self, x: Symbol, dtype: Any) -> Symbol:
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.node("Cast", [x], x.example.astype(dtype), to=to)

    def reshape(self, x: Symbol, shape: Sequence[int]) -> Symbol:
        example = x.example.reshape(shape)
        return x if example.shape == x.shape else self.node("Reshape", [x, shape], example)

    def take(self, x: Symbol, indices: Symbol, axis: int) -> Symbol:
        return self.node("Gather", [x, indices], x.example.take(indices.example, axis), axis=axis)

    def concat(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        return self.node("Concat", parts, np.concat([x.example for x in parts], axis), axis=axis)

    def stack(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        wider = [
            self.node("Unsqueeze", [x, [axis]], np.expand_dims(x.example, axis)) for x in parts
        ]
        return self.concat(wider, axis)

    def if_any(self, values: Symbol, compute: Callable[[], Symbol], otherwise: Symbol) -> Symbol:
        """`compute()` if any of `values` in the whole batch is over 0. It is skipped if none is.

        A second call with the same `values` and `otherwise` gets the first one's result.
        """
        condition = self.max(self.reshape(values, (-1,)), axis=0) > 0.0
        if (key := ("If", condition.name, otherwise.name)) in self._known:
            return self._known[key]
        outer = self._nodes, self._known
        self._nodes, self._known = [], dict(self._known)
        result = compute()
        branches = {"then_branch": self._branch(self._nodes, result)}
        branches["else_branch"] = self._branch([], otherwise)
        self._nodes, self._known = outer
        name = next(self._names)
        self._nodes.append(helper.make_node("If", [condition.name], [name], **branches))
        self._known[key] = Symbol(self, name, result.example)
        return self._known[key]

    def _branch(self, nodes: list[onnx.NodeProto], result: Symbol) -> onnx.GraphProto:
        name = next(self._names)
        nodes = [*nodes, helper.make_node("Identity", [result.name], [name])]
        return helper.make_graph(nodes, name, [], [_describe(name, result)])

    def inline(self, model: onnx.ModelProto, x: Symbol, example: Any) -> Symbol:
        """Apply `model`, of this opset and with one input and one output, to `x`."""
        inner = onnx.compose.add_prefix_graph(model.graph, "inner/")
        self._nodes += [helper.make_node("Identity", [x.name], [inner.input[0].name]), *inner.node]
        self._constants += inner.initializer
        return Symbol(self, inner.output[0].name, example)

    def model(self, outputs: Mapping[str, Symbol]) -> onnx.ModelProto:
        """The graph from `observation` to `outputs`, each with a batch as its first axis."""
        graph = helper.make_graph(
            self._nodes + [helper.make_node("Identity", [x.name], [n]) for n, x in outputs.items()],
            "policy",
            self._inputs,
            [_describe(name, x) for name, x in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="armlet"
        )


def _describe(name: str, x: Symbol) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(x.example.dtype)
    return helper.make_tensor_value_info(name, kind, ["batch", *x.example.shape[1:]])
