"""Lowering the arm to its rest pose, and releasing it only if it got there."""

import numpy as np

from ...controller.arm import Arm
from ...controller.arrays import Floats
from ...controller.collision import Shapes
from ...controller.errors import InputError
from ...controller.kinematics import Chain
from ...controller.spec import ArmSpec
from ..session import recorded_loop

# How far any joint or the tip may be from its place at rest when torque goes off [m]. An arm that
# rests on itself or on the table gets more, since the guard never lets it touch.
MAX_DROP, MAX_DROP_TO_CONTACT = 0.02, 0.07


def require_rest_pose(spec: ArmSpec) -> None:
    if all(joint.rest is None for joint in spec.joints):
        raise InputError(
            f"The arm file gives {spec.name} no rest pose, so it would fall from wherever it is. "
            "Give its joints a `rest` angle, or support it and run `armlet park --release`."
        )


def drop(chain: Chain, angles: Floats, rest: Floats) -> float:
    """How far the joint or tip that is furthest from its place at rest has to go [m]."""
    frames = chain.frames(np.array([angles, rest]))
    points = np.concatenate([chain.origins(frames), chain.tip_of(frames)[..., None]], axis=-1)
    return float(np.linalg.norm(points[0] - points[1], axis=0).max())


def park(arm: Arm, port: str) -> tuple[bool, float]:
    """Return whether the arm is released, and how far from rest it stopped [m].

    A fault or an interruption raises SafetyStop and leaves the arm holding.
    """
    spec, shapes = arm.spec, Shapes(arm.spec)
    require_rest_pose(spec)
    chain = shapes.chain
    gaps = shapes.gaps(chain.frames(spec.rest))[: shapes.keep_out_gaps.start]
    allowed = MAX_DROP_TO_CONTACT if (gaps < spec.control.clearance).any() else MAX_DROP
    with recorded_loop(arm, port=port) as loop:
        # The direct way may be blocked by the table or the arm itself. From home it is open.
        for route in ([spec.rest], [spec.column("home"), spec.rest]):
            for pose in route:
                loop.move_to(pose)
            if (left := drop(chain, loop.reading.angles, spec.rest)) <= allowed:
                break
    if left <= allowed:
        arm.release()
    return left <= allowed, left
