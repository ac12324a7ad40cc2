"""Take a servo robot arm from simulation to hardware. Names load when first used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armlet.app.ports import open_port
    from armlet.app.reaching import reaching
    from armlet.controller.arm import Arm, Reading
    from armlet.controller.arm_file import load_arm
    from armlet.controller.errors import ArmletError, InputError, SafetyStop
    from armlet.controller.following import Follower
    from armlet.controller.loop import Loop
    from armlet.controller.policy import load_policy
    from armlet.controller.reacher import Outcome, Reacher
    from armlet.controller.recording import load_recording

# onnxruntime otherwise reports to its makers, from a thread beside the control loop.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Arm",
    "ArmletError",
    "Follower",
    "InputError",
    "Loop",
    "Outcome",
    "Reacher",
    "Reading",
    "SafetyStop",
    "load_arm",
    "load_policy",
    "load_recording",
    "open_port",
    "reaching",
]

_MODULES = {
    "app.ports": ("open_port",),
    "app.reaching": ("reaching",),
    "controller.arm": ("Arm", "Reading"),
    "controller.arm_file": ("load_arm",),
    "controller.errors": ("ArmletError", "InputError", "SafetyStop"),
    "controller.following": ("Follower",),
    "controller.loop": ("Loop",),
    "controller.policy": ("load_policy",),
    "controller.reacher": ("Outcome", "Reacher"),
    "controller.recording": ("load_recording",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"armlet.{module}"), name)
    raise AttributeError(f"module 'armlet' has no attribute {name!r}")
