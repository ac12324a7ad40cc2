"""Loading a policy file and checking that it belongs to the arm."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnxruntime

from .arrays import Flags, Floats, Ints
from .description.arm_file import built_in_arms
from .description.spec import ArmSpec, Point
from .errors import InputError

POLICY_FORMAT = 1
METADATA_KEY = "armlet"
PRETRAINED = Path(__file__).parents[1] / "policies" / "pretrained"
MAX_BYTES = 500_000_000
SAME_WITHIN = 1e-4  # [m or rad]

# Observation (N angles [rad], target [m]) → (action per joint, step [rad]).
Policy = Callable[[Floats], tuple[Ints, float]]


class _Kind(msgspec.Struct):
    format: int
    kind: str


class ReachMetadata(_Kind):
    """The JSON under a reach policy's `armlet` key."""

    arm: dict[str, Any]  # The arm file that it was trained on, less calibration.
    rate: float
    training: dict[str, Any]
    test_vectors: dict[str, list[Any]]


def open_session(model: bytes) -> Any:
    """An onnxruntime session on one thread, which never spins or logs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def reproduces(session: Any, vectors: Mapping[str, Any]) -> bool:
    """Whether the session turns `observation` into each of the other entries."""
    names = [name for name in vectors if name != "observation"]
    if not len(vectors["observation"]):
        return True
    found = session.run(names, {"observation": np.array(vectors["observation"], np.float32)})
    return all(
        values.shape == np.shape(vectors[name]) and np.allclose(values, vectors[name], 1e-3, 1e-4)
        for name, values in zip(names, found, strict=True)
    )


class OnnxPolicy:
    """A reach policy that has passed its own test vectors. Call it with one observation."""

    def __init__(self, model: bytes, source: str) -> None:
        self.source = source
        try:
            self._session = open_session(model)
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise InputError(f"{source} is not an ONNX model, or is cut short.") from error
        self.metadata = self._read_metadata()
        try:
            self.arm = msgspec.convert(self.metadata.arm, ArmSpec)
            intact = reproduces(self._session, self.metadata.test_vectors)
            self._bind(len(self.arm.joints))
            self(np.zeros(len(self.arm.joints) + 3))
        except Exception as error:
            raise InputError(f"Policy {source} is damaged: {error}") from error
        if not intact:
            raise InputError(f"Policy {source} fails its own test vectors; export it again.")

    def _read_metadata(self) -> ReachMetadata:
        text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise InputError(f"{self.source} is an ONNX model but not an armlet policy.")
        try:
            header = msgspec.json.decode(text, type=_Kind)
            if header.format != POLICY_FORMAT:
                raise InputError(
                    f"Policy {self.source} has format {header.format}; "
                    f"this armlet reads {POLICY_FORMAT}. Upgrade it."
                )
            if header.kind != "reach":
                raise InputError(
                    f"{self.source} is a '{header.kind}' policy; "
                    "an arm needs one from `armlet train`."
                )
            return msgspec.json.decode(text, type=ReachMetadata)
        except msgspec.DecodeError as error:
            raise InputError(f"Policy {self.source} has damaged metadata: {error}") from error

    @property
    def free(self) -> Flags | None:
        """Which joints it drives, shape (N,), or None if it was trained on them all."""
        joints = self.metadata.training.get("free")
        return None if joints is None else np.isin(range(len(self.arm.joints)), joints)

    def _bind(self, joints: int) -> None:
        """Fixed buffers spare each call onnxruntime's checks and conversions."""
        self._observation = np.zeros((1, joints + 3), np.float32)
        self._action, self._step = np.zeros((1, joints), np.int64), np.zeros(1, np.float32)
        self._in_use = threading.Lock()  # Arms on different threads may share one policy.
        self._binding, view = self._session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy
        self._binding.bind_ortvalue_input("observation", view(self._observation))
        self._binding.bind_ortvalue_output("action", view(self._action))
        self._binding.bind_ortvalue_output("step", view(self._step))

    def __call__(self, observation: Floats) -> tuple[Ints, float]:
        if observation.shape != self._observation.shape[1:]:
            raise InputError(
                f"An observation is {self._action.size} angles and a target's x, y and z, "
                f"not an array of shape {observation.shape}."
            )
        with self._in_use:
            self._observation[0] = observation
            self._session.run_with_iobinding(self._binding)
            return self._action[0].copy(), self._step.item()

    def require_fit(self, spec: ArmSpec) -> None:
        """Raise InputError, naming the difference, unless `spec` has the chain it learned."""
        if difference := chain_difference(self.arm, spec):
            raise InputError(
                f"Policy {self.source} was trained for {self.arm.name}, not for this "
                f"{spec.name}: {difference}. Train one with `armlet train`."
            )


def chain_difference(trained: ArmSpec, actual: ArmSpec) -> str | None:
    """The first difference in joint order, chain or tip, in words."""
    if trained.names != actual.names:
        return f"it drives ({', '.join(trained.names)}), the arm has ({', '.join(actual.names)})"
    pairs: list[tuple[str, Point, Point]] = [
        (f"{key} of joint {ours.name}", getattr(ours, key), getattr(theirs, key))
        for ours, theirs in zip(trained.joints, actual.joints, strict=True)
        for key in ("xyz", "rpy", "axis")
    ]
    for what, ours, theirs in [*pairs, ("tool.xyz", trained.tool.xyz, actual.tool.xyz)]:
        if not np.allclose(ours, theirs, rtol=0, atol=SAME_WITHIN):
            return f"{what} was {list(ours)} and is {list(theirs)}"
    return None


def load_policy(policy: str | Path) -> OnnxPolicy:
    """Load an ONNX file, or a built-in arm's pretrained policy by name. Raises InputError."""
    built_in = isinstance(policy, str) and policy in built_in_arms()
    path = PRETRAINED / f"{policy}.onnx" if built_in else Path(policy)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"Policy {policy} is over the limit of {MAX_BYTES / 1e6:g} MB.")
        return OnnxPolicy(path.read_bytes(), str(policy))
    except OSError as error:
        raise InputError(
            f"Cannot read policy {policy}: {error.strerror}. "
            f"Give an ONNX file or one of {', '.join(built_in_arms())}."
        ) from error
