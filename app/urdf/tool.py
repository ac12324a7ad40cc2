"""Where a URDF's tool ends, which way it points and how its jaws lie."""

import numpy as np

from ...controller.arrays import Floats
from .assumptions import Assumptions
from .capsule_fit import rounded
from .chain import GRIPPER, Body
from .reader import UrdfJoint

OUTWARD = 0.5  # A frame's z is the tool's if its cosine to the way out is at least this.


def place_tip(body: Body, end: str, cloud: Floats, guess: bool, assumed: Assumptions) -> Floats:
    """The tip in the last body's frame: the origin of link `end`, or a gripper's far end."""
    assert body.joint is not None
    origin = body.pose_of(end)[:3, 3]
    link = next(link for link, _ in body.parts if link.name == end)
    if not link.solid:
        assumed.add(f"The tip is the frame {end}.")
        return origin
    outward = (cloud.min(axis=0) + cloud.max(axis=0)) / 2
    outward /= np.linalg.norm(outward) or 1.0
    if abs(along := outward @ body.joint.axis) > 0.7:
        outward = np.sign(along) * body.joint.axis
    far = outward * (cloud @ outward).max()
    fingers = (part.joint for part, _ in body.parts[1:])
    if guess and any(_is_jaw(joint) for joint in fingers):
        assumed.add(
            "The URDF has no tool frame, so the tip is an estimate of the gripper's far end, "
            f"{np.linalg.norm(far) * 1000:.0f} mm from the last joint. Measure it: see tool.xyz."
        )
        return np.round(far, 3)
    assumed.add(
        f"The tip is the origin of link {end}. For the far end of the tool, as far as its shapes "
        f"show, set tool.xyz = {list(rounded(far, 3))}."
    )
    return origin


def tool_axes(body: Body, end: str, tip: Floats, assumed: Assumptions) -> Floats:
    """As columns (3, 3) in the last body's frame: z where the tool points, x where its jaws close.

    URDFs do not agree on which axis of link `end` leads out of the tool, so the `tip` decides.
    """
    assert body.joint is not None
    frame = body.pose_of(end)[:3, :3]
    outward = frame.T @ (tip / np.linalg.norm(tip) if tip.any() else body.joint.axis)
    along = 2 if outward[2] >= OUTWARD else int(np.abs(outward).argmax())
    z = frame[:, along] * np.sign(outward[along])
    x = _closing(body, z)
    jaws = "the way that its fingers move"
    if x is None:
        across = 1 if along == 0 else 0
        x = frame[:, across]
        jaws = "xyz"[across]
    assumed.add(
        f"The tool points along {'-' * int(outward[along] < 0)}{'xyz'[along]} of {end}, and its "
        f"turn is measured along {jaws}: see tool.rpy."
    )
    return np.stack([x, np.cross(z, x), z], axis=1)


def _closing(body: Body, pointing: Floats) -> Floats | None:
    """The unit vector across `pointing` along which the first finger moves, if there is one."""
    for link, pose in body.parts[1:]:
        if link.joint and link.joint.kind != "fixed":
            axis = pose[:3, :3] @ link.joint.axis
            moves = axis if link.joint.kind == "prismatic" else np.cross(axis, pointing)
            moves = moves - pointing * (moves @ pointing)
            if (length := np.linalg.norm(moves)) > 0.5:
                # Either way round is the same line, so give it one spelling.
                return moves / length * np.sign(moves[np.abs(moves).argmax()])
    return None


def _is_jaw(joint: UrdfJoint | None) -> bool:
    return bool(joint and (joint.kind != "fixed" or GRIPPER.search(joint.child)))
