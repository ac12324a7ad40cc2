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
from .geometry.goal import Goal
from .geometry.kinematics import tool_rotation
from .geometry.scene import NO_BOX, Scene

POLICY_FORMAT = 2
METADATA_KEY = "armlet"
PRETRAINED = Path(__file__).parents[1] / "policies" / "pretrained"
MAX_BYTES = 500_000_000
INPUTS = ("observation", "direction", "jaws", "boxes")  # Format 1 has only the first.
SAME_WITHIN = 1e-4  # [m or rad]
NO_BOXES = NO_BOX[None]

_view = onnxruntime.OrtValue.ortvalue_from_numpy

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
    """Whether the session turns `observation` and any further inputs into its outputs."""
    names = [name for name in vectors if name not in INPUTS]
    if not len(vectors["observation"]):
        return True
    inputs = {name: np.array(vectors[name], np.float32) for name in INPUTS if name in vectors}
    found = session.run(names, inputs)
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
            if not 1 <= header.format <= POLICY_FORMAT:
                raise InputError(
                    f"Policy {self.source} has format {header.format}; "
                    f"this armlet reads up to {POLICY_FORMAT}. Upgrade it."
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

    @property
    def takes_poses(self) -> bool:
        """Whether it can be given an orientation and boxes, and not only a point."""
        return self.metadata.format > 1

    def _bind(self, joints: int) -> None:
        """Fixed buffers spare each call onnxruntime's checks and conversions."""
        self._observation = np.zeros((1, joints + 3), np.float32)
        self._direction = np.zeros((1, 3), np.float32)
        self._jaws = np.zeros((1, 3), np.float32)
        self._boxes: Floats | None = None
        self._action = np.zeros((1, joints), np.int64)
        self._step = np.zeros(1, np.float32)
        self._in_use = threading.Lock()  # Arms on different threads may share one policy.
        self._binding = self._session.io_binding()
        self._binding.bind_ortvalue_input("observation", _view(self._observation))
        if self.takes_poses:
            self._binding.bind_ortvalue_input("direction", _view(self._direction))
            self._binding.bind_ortvalue_input("jaws", _view(self._jaws))
        self._binding.bind_ortvalue_output("action", _view(self._action))
        self._binding.bind_ortvalue_output("step", _view(self._step))

    def __call__(
        self,
        observation: Floats,
        direction: Floats | float = 0.0,
        jaws: Floats | float = 0.0,
        boxes: Floats = NO_BOXES,
    ) -> tuple[Ints, float]:
        """One that `takes_poses` also heeds a `Goal`'s orientation, and `Scene.corners`."""
        if observation.shape != self._observation.shape[1:]:
            raise InputError(
                f"An observation is {self._action.size} angles and a target's x, y and z, "
                f"not an array of shape {observation.shape}."
            )
        with self._in_use:
            self._observation[0] = observation
            self._direction[0] = direction
            self._jaws[0] = jaws
            if self.takes_poses and boxes is not self._boxes:
                self._boxes = boxes
                self._binding.bind_ortvalue_input("boxes", _view(boxes[None]))
            self._session.run_with_iobinding(self._binding)
            return self._action[0].copy(), self._step.item()

    def require_fit(self, spec: ArmSpec) -> None:
        """Raise InputError, naming the difference, unless `spec` has the chain it learned."""
        if difference := chain_difference(self.arm, spec):
            raise InputError(
                f"Policy {self.source} was trained for {self.arm.name}, not for this "
                f"{spec.name}: {difference}. Train one with `armlet train`."
            )


def takes_poses(policy: Policy) -> bool:
    """Whether it is called as an `OnnxPolicy` of format 2 is, and not only with an observation."""
    return bool(getattr(policy, "takes_poses", False))


def turns_tool(policy: Policy, spec: ArmSpec) -> bool:
    """Whether it takes poses, and means by one what `spec` does."""
    trained = policy.arm if isinstance(policy, OnnxPolicy) else spec
    same = np.allclose(tool_rotation(trained), tool_rotation(spec), rtol=0, atol=SAME_WITHIN)
    return same and takes_poses(policy)


def require_poses(policy: Policy, spec: ArmSpec) -> None:
    """Raise InputError unless `policy` can turn the tool of `spec`."""
    name = f"Policy {policy.source}" if isinstance(policy, OnnxPolicy) else "This policy"
    if not takes_poses(policy):
        raise InputError(
            f"{name} reaches points only. For a tilt or a turn, use a built-in arm's policy, or "
            "train one with `armlet train --task all`."
        )
    if isinstance(policy, OnnxPolicy) and not turns_tool(policy, spec):
        raise InputError(
            f"{name} was trained with tool.rpy = {policy.arm.tool.rpy}, and the arm has "
            f"{spec.tool.rpy}. Make the arm file agree, or train one with `armlet train`."
        )


def steer(policy: Policy, angles: Floats, goal: Goal, scene: Scene) -> tuple[Ints, float]:
    """What `policy` does at `angles` [rad], told as much of `goal` and `scene` as it takes."""
    observation = np.concatenate([angles, goal.point])
    further = (goal.direction, goal.jaws, scene.corners) if takes_poses(policy) else ()
    return policy(observation, *further)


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
