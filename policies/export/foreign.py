"""A torch actor that was trained elsewhere, as a policy file for an arm."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import onnx
import torch
from torch.distributions import Distribution

from ...controller.arrays import AnyArray
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.steering.stepping import step_size
from ..arm.environment import three_bins
from ..arm.features import ReachFeatures
from .actor import finish_model
from .graph import OPSET, Graph
from .reach import reach_metadata, sample_observations


def export_torch_actor(
    actor: torch.nn.Module, spec: ArmSpec, training: Mapping[str, Any] | None = None
) -> bytes:
    """The policy file of an `actor` that takes float32 (batch, N + 3): angles, then the target.

    It returns integer actions (batch, N), numbers from −1 to 1 (batch, N), which are cut into
    three bins, or logits (batch, 3·N) or (batch, N, 3). The step size follows the arm's own rule.
    """
    samples, count, features = sample_observations(spec), len(spec.joints), ReachFeatures(spec)
    try:
        with torch.no_grad():
            outputs = actor(torch.from_numpy(samples)).numpy()
    except Exception as error:  # The actor's own code may raise anything.
        raise InputError(
            f"The actor must turn {count + 3} values a row ({spec.name}'s angles, then the "
            f"target) into one tensor, but: {error}"
        ) from error
    choose = _reader(outputs, count)

    def command(outputs: AnyArray, observation: AnyArray, xp: Any) -> dict[str, AnyArray]:
        step = step_size(spec.control, features.distance(observation, xp), xp)
        return {"action": choose(outputs, xp), "step": step}

    graph = Graph(samples)
    traced = graph.inline(_trace(actor, samples), graph.observation, outputs[:2])
    model = graph.model(command(traced, graph.observation, graph))
    vectors = {"observation": samples, **command(outputs, samples, np)}
    metadata = reach_metadata(spec, {"source": "torch", **(training or {})})
    return finish_model(model, vectors, metadata)


def _reader(outputs: AnyArray, count: int) -> Any:
    """The function (outputs, namespace) → actions that suits what the actor returned."""
    shape, whole = outputs.shape[1:], outputs.dtype.kind in "iu"
    if whole and shape == (count,) and np.isin(outputs, range(3)).all():
        return lambda values, xp: xp.astype(values, xp.int64)
    if not whole and shape == (count,) and (np.abs(outputs) <= 1).all():
        return three_bins
    if not whole and shape in ((3 * count,), (count, 3)) and np.isfinite(outputs).all():
        return lambda values, xp: xp.argmax(xp.reshape(values, (-1, count, 3)), axis=-1)
    raise InputError(
        f"The actor returned {outputs.dtype} of shape {shape} a row, from {outputs.min():.3g} to "
        f"{outputs.max():.3g}. The arm needs {count} integers from 0 to 2, {count} numbers from "
        f"-1 to 1, or {3 * count} logits."
    )


@contextmanager
def _tracing() -> Iterator[None]:
    """Silences torch, and its distributions' checks of their arguments, which it cannot trace."""
    checks = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
        Distribution.set_default_validate_args(checks)


def _trace(actor: torch.nn.Module, samples: AnyArray) -> onnx.ModelProto:
    try:
        with _tracing():
            program = torch.onnx.export(
                actor,
                (torch.from_numpy(samples),),
                dynamo=True,
                opset_version=OPSET,
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(f"torch cannot turn this actor into ONNX: {cause}") from error
    assert program is not None
    return program.model_proto
