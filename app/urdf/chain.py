"""The one chain of a URDF that armlet drives, and the rigid bodies along it."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import MAX_JOINTS
from ...controller.errors import InputError
from .reader import Robot, UrdfJoint, UrdfLink

HALF_TURN = 3.1  # [rad] Just short of π: one encoder turn must tell the two ends apart.
UNKNOWN_RANGE = 1.57  # [rad] Each way. Every hobby servo turns this far.
GRIPPER = re.compile("grip|jaw|finger|knuckle|claw|thumb", re.IGNORECASE)
WRIST = re.compile("wrist|roll|pitch|yaw|rot", re.IGNORECASE)
# Names of tool frames, likeliest first.
TOOL_WORDS = ("tcp|grasp|tip", "tool", r"end_?eff|(\b|_)eef?(\b|_)", "grip", "flange")
NO_TOOL = re.compile("cam|optical|sensor|imu|range|accel", re.IGNORECASE)


@dataclass(frozen=True)
class Body:
    """The base, or all that one driven joint turns: each link and its 4×4 pose in that frame."""

    joint: UrdfJoint | None
    origin: Floats  # Of the joint, in the previous body's frame.
    parts: list[tuple[UrdfLink, Floats]]

    def pose_of(self, link: str) -> Floats:
        return next(pose for part, pose in self.parts if part.name == link)


def choose_tip(robot: Robot, tip: str | None) -> str:
    """`tip` if the file has it, or else the end of the file's only arm."""
    if tip in robot.links:
        return tip
    ends = _arm_ends(robot)
    if tip is not None:
        advice = f"; try {' or '.join(ends)}" if ends else ""
        raise InputError(f"URDF {robot.path} has no link named {tip}{advice}.")
    if not ends:
        raise InputError(f"URDF {robot.path} has no revolute joint, so there is no arm to drive.")
    if len(ends) > 1:
        raise InputError(
            f"URDF {robot.path} has several limbs. Choose one with --tip: {', '.join(ends[:12])}."
        )
    return ends[0]


def _moving(robot: Robot, link: str) -> list[UrdfJoint]:
    return [joint for joint in robot.joints_to(link) if joint.kind != "fixed"]


def _arm_ends(robot: Robot) -> list[str]:
    """The likeliest tip of each limb, longest limb first. Fingers are no limbs."""
    ends: dict[tuple[str, ...], list[str]] = {}
    for link in robot.links:
        joints = _moving(robot, link)
        # Sliding and mimic joints at the end are fingers, whatever they are called.
        if joints and not (_is_finger(robot, joints[-1]) or joints[-1].kind == "prismatic"):
            ends.setdefault(tuple(joint.name for joint in joints), []).append(link)
    inner = {chain[:length] for chain in ends for length in range(len(chain))}
    limbs = sorted(set(ends) - inner, key=lambda chain: (-len(chain), chain))
    # A one-joint stub beside a real arm is a camera's or an antenna's.
    limbs = [chain for chain in limbs if len(chain) > 1] or limbs
    return [min(ends[chain], key=lambda link: _unlikeliness(robot, link)) for chain in limbs]


def _is_finger(robot: Robot, joint: UrdfJoint) -> bool:
    if joint.mimics or any(other.mimics == joint.name for other in _siblings(robot, joint)):
        return True
    chain = _moving(robot, joint.child)
    if len(chain) <= 2 or GRIPPER.search(chain[0].name):  # The whole robot may be a finger.
        return False
    if GRIPPER.search(joint.name) and not WRIST.search(joint.name):
        return True
    # A link named "gripper" is often the hand itself, so only these names count.
    return re.search("finger|knuckle|moving_?jaw", joint.child, re.IGNORECASE) is not None


def _siblings(robot: Robot, joint: UrdfJoint) -> list[UrdfJoint]:
    return robot.links[joint.parent].children


def _unlikeliness(robot: Robot, name: str) -> tuple[bool, bool, int, int, str]:
    link = robot.links[name]
    frame = not link.solid and not link.children
    ranks = (rank for rank, words in enumerate(TOOL_WORDS) if re.search(words, name, re.IGNORECASE))
    rank = next(ranks, len(TOOL_WORDS)) if frame else 0
    return bool(NO_TOOL.search(name)), not frame, rank, -len(robot.joints_to(name)), name


def split_into_bodies(robot: Robot, tip: str) -> list[Body]:
    """The base, then one body per driven joint. Other joints are frozen, nearest to zero."""
    path = robot.joints_to(tip)
    driven = _moving(robot, tip)
    for joint in driven:
        if problem := _unsupported(joint):
            raise InputError(
                f"URDF {robot.path}: joint {joint.name}, on the way to {tip}, {problem}"
            )
    if not 1 <= len(driven) <= MAX_JOINTS:
        raise InputError(
            f"URDF {robot.path}: {len(driven)} joints move {tip}; an arm has 1 to {MAX_JOINTS}. "
            "Name the link at the arm's end with --tip."
        )
    names = {joint.name for joint in driven}
    bodies = [Body(None, np.eye(4), _rigid_parts(robot, path[0].parent, names))]
    for joint in driven:
        origin = bodies[-1].pose_of(joint.parent) @ joint.origin
        bodies.append(Body(joint, origin, _rigid_parts(robot, joint.child, names)))
    return bodies


def _unsupported(joint: UrdfJoint) -> str | None:
    way_out = 'Change its type to "fixed" to hold it still, or choose an earlier link with --tip.'
    if joint.kind not in ("revolute", "continuous"):
        return f"is {joint.kind}, and armlet drives only turning joints. {way_out}"
    if joint.mimics:
        return f"is a mimic of {joint.mimics}, and armlet needs a servo for each joint. {way_out}"
    if not joint.axis.any():
        return 'has a zero axis. Give it one, such as <axis xyz="0 0 1"/>.'
    if joint.kind == "revolute" and joint.limits[0] > joint.limits[1]:
        return "has its lower limit above its upper one. Swap them."
    return None


def _rigid_parts(robot: Robot, first: str, driven: set[str]) -> list[tuple[UrdfLink, Floats]]:
    parts: list[tuple[UrdfLink, Floats]] = [(robot.links[first], np.eye(4))]
    for link, pose in parts:  # The list grows as the loop finds children.
        for joint in sorted(link.children, key=lambda joint: joint.name):
            if joint.name not in driven:
                parts.append((robot.links[joint.child], pose @ joint.origin @ _frozen(joint)))
    return parts


def _frozen(joint: UrdfJoint) -> Floats:
    motion, position = np.eye(4), float(np.clip(0.0, *joint.limits))
    if joint.kind == "prismatic" and math.isfinite(position):
        motion[:3, 3] = position * joint.axis
    elif joint.kind == "revolute" and math.isfinite(position):
        turn = np.cross(np.eye(3), joint.axis)
        motion[:3, :3] += math.sin(position) * turn + (1 - math.cos(position)) * turn @ turn
    return motion


def joint_range(joint: UrdfJoint) -> tuple[float, float, str | None]:
    """Lower and upper limit [rad], and what was assumed to get them."""
    lower, upper = joint.limits
    largest = max(abs(lower), abs(upper))
    assumed = None
    if joint.kind == "continuous" or largest > 360:
        lower, upper = -math.inf, math.inf
    elif lower == upper:
        return (
            -UNKNOWN_RANGE,
            UNKNOWN_RANGE,
            "no limits in the URDF; taken as a quarter turn each way",
        )
    elif largest > 15:
        # Degrees or a placeholder: degrees is the narrower reading.
        lower, upper = math.radians(lower), math.radians(upper)
        assumed = "limits too large for radians; read as degrees"
    if upper - lower > 2 * HALF_TURN:
        middle = min(max(0.0, lower + HALF_TURN), upper - HALF_TURN)
        lower, upper = middle - HALF_TURN, middle + HALF_TURN
        assumed = "a full turn or more in the URDF; kept just within one"
    return lower, upper, assumed


def roll_pitch_yaw(pose: Floats) -> tuple[float, float, float]:
    """The inverse of `pose_matrix` for the rotation, exact at a pitch of ±90° too."""
    cos_pitch = math.hypot(pose[0, 0], pose[1, 0])
    yaw = math.atan2(pose[1, 0], pose[0, 0]) if cos_pitch > 1e-9 else 0.0
    unyawed = math.cos(yaw) * pose[1] - math.sin(yaw) * pose[0]
    return math.atan2(-unyawed[2], unyawed[1]), math.atan2(-pose[2, 0], cos_pitch), yaw
