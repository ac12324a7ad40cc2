"""Take a servo robot arm from simulation to hardware. Names load when first used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armlet.app.drive.ports import open_port as open_port
    from armlet.app.drive.reaching import reaching as reaching
    from armlet.app.drive.running import Pacer as Pacer
    from armlet.app.reports.animation import save_animation as save_animation
    from armlet.app.train.learning import LearnSettings as LearnSettings
    from armlet.app.train.learning import learn as learn
    from armlet.app.train.training import train as train
    from armlet.controller.arm import Arm as Arm
    from armlet.controller.arm import Reading as Reading
    from armlet.controller.description.arm_file import load_arm as load_arm
    from armlet.controller.errors import ArmletError as ArmletError
    from armlet.controller.errors import Cause as Cause
    from armlet.controller.errors import InputError as InputError
    from armlet.controller.errors import SafetyStop as SafetyStop
    from armlet.controller.geometry.pose import Pose as Pose
    from armlet.controller.loop import Loop as Loop
    from armlet.controller.motion.following import Follower as Follower
    from armlet.controller.motion.outcome import Outcome as Outcome
    from armlet.controller.motion.reacher import Reacher as Reacher
    from armlet.controller.policy import PRETRAINED as PRETRAINED
    from armlet.controller.policy import load_policy as load_policy
    from armlet.controller.recording.reader import load_recording as load_recording
    from armlet.policies.arm.settings import ReachSettings as ReachSettings
    from armlet.policies.export.foreign import export_torch_actor as export_torch_actor
    from armlet.sim.mock.kit import Kit as Kit

# onnxruntime otherwise reports to its makers, from a thread beside the control loop.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Each name's module, and the extra that it needs beyond the base install.
_NAMES: dict[str, tuple[str, str | None]] = {
    "Arm": ("controller.arm", None),
    "ArmletError": ("controller.errors", None),
    "Cause": ("controller.errors", None),
    "Follower": ("controller.motion.following", None),
    "InputError": ("controller.errors", None),
    "Kit": ("sim.mock.kit", None),
    "LearnSettings": ("app.train.learning", "train"),
    "Loop": ("controller.loop", None),
    "Outcome": ("controller.motion.outcome", None),
    "PRETRAINED": ("controller.policy", None),
    "Pacer": ("app.drive.running", None),
    "Pose": ("controller.geometry.pose", None),
    "ReachSettings": ("policies.arm.settings", "train"),
    "Reacher": ("controller.motion.reacher", None),
    "Reading": ("controller.arm", None),
    "SafetyStop": ("controller.errors", None),
    "export_torch_actor": ("policies.export.foreign", "train"),
    "learn": ("app.train.learning", "train"),
    "load_arm": ("controller.description.arm_file", None),
    "load_policy": ("controller.policy", None),
    "load_recording": ("controller.recording.reader", None),
    "open_port": ("app.drive.ports", None),
    "reaching": ("app.drive.reaching", None),
    "save_animation": ("app.reports.animation", "sim"),
    "train": ("app.train.training", "train"),
}

# `from armlet import *` must work on the base install.
__all__ = [name for name, (_, extra) in _NAMES.items() if extra is None]


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module 'armlet' has no attribute {name!r}")
    module, extra = _NAMES[name]
    if extra is None:
        return getattr(import_module(f"armlet.{module}"), name)
    from armlet.controller.errors import require

    return getattr(require(f"armlet.{module}", extra), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_NAMES})
