"""Writing a trained actor, with whatever comes before and after it, as one ONNX file."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ndonnx
import numpy as np
import onnx
import torch

from ..controller.arrays import AnyArray, Floats
from ..controller.errors import ArmletError
from ..controller.policy import METADATA_KEY, POLICY_FORMAT, open_session, reproduces
from .network import Networks

IR_VERSION = 10
TEST_VECTORS = 8
NUDGE = 1e-3  # Outputs that change this little must not change a test vector's action.

# Both take an array with the batch first, and the array namespace to work in.
Before = Callable[[AnyArray, Any], AnyArray]
After = Callable[[AnyArray, AnyArray, Any], Mapping[str, AnyArray]]  # Also gets the observation.


def export_actor(
    actor: Networks, before: Before, after: After, samples: Floats, metadata: Mapping[str, Any]
) -> bytes:
    """Return the ONNX file of observation → `before` → actor → `after`.

    The file is checked against torch on `samples` (float32 observations, batch first), and some
    of them go into its metadata as test vectors.
    """
    observation = ndonnx.argument(shape=("batch", samples.shape[1]), dtype=ndonnx.float32)
    outputs = _perceptron(before(observation, ndonnx), actor.layers())
    model = ndonnx.build({"observation": observation}, dict(after(outputs, observation, ndonnx)))

    reference = Networks(1, actor.sizes, torch.Generator(), torch.float32)
    reference.weights.copy_(actor.weights)
    outputs = reference(torch.from_numpy(before(samples, np)).T)[0].T.numpy()
    expected = after(outputs, samples, np)
    clear = np.ones(len(samples), dtype=bool)
    if np.issubdtype(expected["action"].dtype, np.integer):
        for nudge in NUDGE * np.concatenate([np.eye(outputs.shape[1]), -np.eye(outputs.shape[1])]):
            same = after(outputs + nudge, samples, np)["action"] == expected["action"]
            clear &= same.reshape(len(samples), -1).all(axis=1)
    vectors = {name: value[clear] for name, value in {"observation": samples, **expected}.items()}
    return finish_model(model, vectors, metadata)


def finish_model(
    model: onnx.ModelProto, vectors: Mapping[str, AnyArray], metadata: Mapping[str, Any]
) -> bytes:
    """Check that `model` turns the vectors' observations into their outputs; add the metadata."""
    model.ir_version, model.producer_name = IR_VERSION, "armlet"
    for value in model.graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    kept = {name: values[:TEST_VECTORS].tolist() for name, values in vectors.items()}
    facts = {"format": POLICY_FORMAT, **metadata, "test_vectors": kept}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(facts)})
    data = model.SerializeToString()
    if not reproduces(open_session(data), vectors):
        raise ArmletError("The exported ONNX disagrees with torch, so it was not saved.")
    return data


def _perceptron(values: AnyArray, layers: Sequence[tuple[Floats, Floats]]) -> AnyArray:
    for depth, (matrix, bias) in enumerate(layers):
        values = ndonnx.maximum(values, 0.0) if depth else values
        values = values @ ndonnx.asarray(matrix) + ndonnx.asarray(bias)
    return values
