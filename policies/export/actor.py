"""Writing a trained actor, with whatever comes before and after it, as one ONNX file."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch

from ...controller.arrays import AnyArray, Floats
from ...controller.errors import ArmletError
from ...controller.policy import METADATA_KEY, POLICY_FORMAT, open_session, reproduces
from ..sac.network import Networks
from .graph import Graph, Symbol

TEST_VECTORS = 8
NUDGE = 1e-3  # Outputs that change this little must not change a test vector's action.

# Both take an array with the batch first, the array namespace, and any further inputs by name.
Before = Callable[..., AnyArray]
After = Callable[..., Mapping[str, AnyArray]]  # Also gets the observation, after the first.


def export_actor(
    actor: Networks,
    before: Before,
    after: After,
    samples: Floats,
    metadata: Mapping[str, Any],
    further: Mapping[str, tuple[Floats, Floats]] | None = None,
) -> bytes:
    """Return the ONNX file of observation → `before` → actor → `after`.

    The file is checked against torch on `samples` (float32 observations, batch first), and some
    of them go into its metadata as test vectors. Each `further` input has samples and a default.
    """
    further = further or {}
    graph = Graph(samples)
    symbols = {name: graph.optional(name, *values) for name, values in further.items()}
    traced = _perceptron(before(graph.observation, graph, **symbols), actor.layers())
    model = graph.model(after(traced, graph.observation, graph, **symbols))

    given = {name: values for name, (values, _) in further.items()}
    before, after = partial(before, **given), partial(after, **given)
    reference = Networks(1, actor.sizes, torch.Generator(), torch.float32)
    reference.weights.copy_(actor.weights)
    outputs = reference(torch.from_numpy(before(samples, np)).T)[0].T.numpy()
    expected = after(outputs, samples, np)
    clear = np.ones(len(samples), dtype=bool)
    if np.issubdtype(expected["action"].dtype, np.integer):
        for nudge in NUDGE * np.concatenate([np.eye(outputs.shape[1]), -np.eye(outputs.shape[1])]):
            same = after(outputs + nudge, samples, np)["action"] == expected["action"]
            clear &= same.reshape(len(samples), -1).all(axis=1)
    vectors = {"observation": samples, **given, **expected}
    return finish_model(model, {name: value[clear] for name, value in vectors.items()}, metadata)


def finish_model(
    model: onnx.ModelProto, vectors: Mapping[str, AnyArray], metadata: Mapping[str, Any]
) -> bytes:
    """Check that `model` turns the vectors' observations into their outputs; add the metadata."""
    kept = {name: values[:TEST_VECTORS].tolist() for name, values in vectors.items()}
    # Format 2 is a file with further inputs.
    version = POLICY_FORMAT if len(model.graph.input) > 1 else 1
    facts = {"format": version, **metadata, "test_vectors": kept}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(facts)})
    data = model.SerializeToString()
    if not reproduces(open_session(data), vectors):
        raise ArmletError("The exported ONNX disagrees with torch, so it was not saved.")
    return data


def _perceptron(values: Symbol, layers: Sequence[tuple[Floats, Floats]]) -> Symbol:
    for depth, (matrix, bias) in enumerate(layers):
        values = (values.graph.relu(values) if depth else values) @ matrix + bias
    return values
