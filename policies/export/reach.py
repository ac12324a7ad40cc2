"""A trained reach actor as a policy file."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from ...controller.arm import STAY
from ...controller.arrays import AnyArray, Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.steering.stepping import step_size
from ..arm.features import ReachFeatures
from ..sac.heads import Head
from ..sac.network import Networks
from .actor import export_actor

SAMPLES = 256


def reach_metadata(spec: ArmSpec, training: Mapping[str, Any]) -> dict[str, Any]:
    joints = tuple(msgspec.structs.replace(joint, calibration=None) for joint in spec.joints)
    arm = msgspec.to_builtins(msgspec.structs.replace(spec, joints=joints))
    return {"kind": "reach", "arm": arm, "rate": spec.control.rate, "training": dict(training)}


def sample_observations(spec: ArmSpec) -> Floats:
    """Seeded float32 observations across the joint ranges and the workspace's box."""
    lower = np.concatenate([spec.column("lower"), spec.workspace.lower])
    upper = np.concatenate([spec.column("upper"), spec.workspace.upper])
    return np.random.default_rng(0).uniform(lower, upper, (SAMPLES, len(lower))).astype(np.float32)


def export_reach(
    actor: Networks,
    head: Head,
    features: ReachFeatures,
    scaled: Callable[[AnyArray, Any], AnyArray],
    free: Flags,
    training: Mapping[str, Any],
) -> bytes:
    """The policy file. The actor takes `scaled` features. Joints that are not `free` stay."""
    spec = features.spec

    def seen(observation: AnyArray, xp: Any, **further: AnyArray) -> AnyArray:
        return scaled(features(observation, xp, **further), xp)

    def command(
        outputs: AnyArray, observation: AnyArray, xp: Any, **further: AnyArray
    ) -> dict[str, AnyArray]:
        action = head.greedy(outputs, xp)
        if (moving := features.moving(free, xp, **further)) is not None:
            action = (action - STAY) * moving + STAY
        distance = features.distance(observation, xp, **further)
        return {"action": action, "step": step_size(spec.control, distance, xp)}

    metadata = reach_metadata(spec, training)
    samples = sample_observations(spec)
    return export_actor(actor, seen, command, samples, metadata, features.further_inputs(SAMPLES))
