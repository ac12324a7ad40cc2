"""Checkpoints: nested arrays and plain values in one safetensors file. Nothing is unpickled."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..controller.errors import InputError
from ..controller.files import replacing

CHECKPOINT_FORMAT = 2
READABLE = {"1", "2"}
ARRAY = "__array__"

# Values are arrays, whatever JSON can hold, and further such dictionaries.
State = dict[str, Any]


def save_checkpoint(path: Path, state: State) -> None:
    """Replace `path` atomically, so that a crash leaves the checkpoint before it."""
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        arrays[name := str(len(arrays))] = np.asarray(array, order="C")
        return {ARRAY: name}

    metadata = {"format": str(CHECKPOINT_FORMAT), "state": json.dumps(state, default=set_aside)}
    try:
        with replacing(path) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata)  # `save` copies the replay twice.
    except safetensors.SafetensorError as error:
        raise InputError(f"Cannot write {path}: {error}.") from error


def load_checkpoint(path: Path) -> State:
    """The saved state, with the file's version as `format`. Only an arm's state differs in 1."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := metadata.get("format", "none")) not in READABLE:
                raise InputError(
                    f"Checkpoint {path} has format {version}; "
                    f"this armlet reads up to {CHECKPOINT_FORMAT}."
                )
            state = json.loads(
                metadata["state"],
                object_hook=lambda item: file.get_tensor(item[ARRAY]) if ARRAY in item else item,
            )
            return {**state, "format": int(version)}
    except (
        OSError,
        KeyError,
        TypeError,
        json.JSONDecodeError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"Checkpoint {path} is damaged or unreadable: {error}") from error
