"""Correcting the joints' zeros and the table's height from marks that the tip is put on by hand.

The marks lie on the table, on a line straight ahead of the base. Their distances need not be
known: every touch of one mark must give one point, at the table's height and on the line.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....controller.arm import Arm
from ....controller.arrays import Floats
from ....controller.description.arm_file import edit_arm
from ....controller.description.spec import ArmSpec
from ....controller.drivers.encoders import COUNT, TURN
from ....controller.errors import InputError
from ....controller.geometry.collision import Shapes
from ....controller.geometry.kinematics import Chain, cross
from ....controller.geometry.workspace import draw_poses
from ...drive.ports import open_port
from ..by_hand import instruct, make_limp, place_in_words, require_hands, sound_angles
from ..keyboard import Keyboard, open_keyboard

MARKS = {"near": 0.35, "middle": 0.62, "far": 0.9}  # Shares of the reach along the table.
POSTURES = (
    "with the tool as upright as it goes",
    "with the tool as flat as it goes",
    "with the tool leaning the other way, or another joint well turned",
    "in a pose unlike the earlier ones",
)
MAX_ROUNDS = 10
HAND_ERROR = 0.001  # Of a careful touch, on each axis [m].
ZERO_PRIOR = math.radians(5)  # Keeps zeros that the touches cannot show where they are.
GOOD_ENOUGH = 0.0015  # The tip's expected error, at which no more touches are asked for [m].
SLIP = 0.005  # A touch that fits worse than this is left out [m].
MAX_SLIPS = 0.2  # Share of the touches.
MAX_CORRECTION = math.radians(15)


@dataclass(frozen=True)
class Refinement:
    corrections: Floats  # To add to each joint's angle [rad].
    table_height: float  # [m]
    misfits: Floats  # Of each touch that was used [m].
    doubt: float  # The tip's expected error over the arm's poses, root mean square [m].


def contact_ball(spec: ArmSpec) -> tuple[Sequence[float], float]:
    """Centre (in the last link's frame) and radius [m] of what touches the table at the tip."""
    balls = [
        (centre, capsule.radius)
        for capsule in spec.joints[-1].shapes
        for centre in (capsule.start, capsule.end)
        if math.dist(centre, spec.tool.xyz) <= 1.5 * capsule.radius
    ]
    return min(balls, key=lambda ball: ball[1], default=(spec.tool.xyz, 0.0))


def fit_zeros(spec: ArmSpec, poses: Floats, marks: Sequence[int]) -> Refinement:
    """Fit `poses` (K, N) [rad], each touching the mark of its number. Raises InputError."""
    shapes, kept = Shapes(spec), np.arange(len(poses))
    while True:
        solution, misfits, covariance = _solve(
            spec, shapes.chain, poses[kept], np.take(marks, kept)
        )
        if misfits.max() <= SLIP:
            break
        kept = np.delete(kept, misfits.argmax())
        if len(kept) < (1 - MAX_SLIPS) * len(poses):
            raise InputError(
                f"The touches disagree by {misfits.max() * 1000:.0f} mm, whatever the zeros. Check "
                "the marks, and the signs and lengths in the arm file. Nothing was saved."
            )
    count = len(spec.joints)
    anywhere = draw_poses(
        shapes, 200, np.random.default_rng(0), spec.column("lower"), spec.column("upper")
    )
    levers = shapes.chain.jacobian(shapes.chain.frames(anywhere))
    variance = np.einsum("kij,jl,kil->k", levers, covariance[:count, :count], levers).mean()
    return Refinement(solution[:count], float(solution[count]), misfits, math.sqrt(variance))


def _solve(
    spec: ArmSpec, chain: Chain, poses: Floats, marks: Floats
) -> tuple[Floats, Floats, Floats]:
    """Gauss-Newton over the corrections, the table's height and each mark's distance."""
    count, (centre, radius) = chain.count, contact_ball(spec)
    ball = chain.attach([count - 1], [centre])
    which = np.unique(marks, return_inverse=True)[1]
    slopes = np.zeros((len(poses), 3, count + 2 + which.max()))
    slopes[:, 2, count] = slopes[np.arange(len(poses)), 0, count + 1 + which] = -1
    prior = np.diag((np.arange(slopes.shape[2]) < count) * (HAND_ERROR / ZERO_PRIOR) ** 2)
    solution = np.zeros(slopes.shape[2])
    for _ in range(10):
        frames = chain.frames(poses + solution[:count])
        points = chain.locate(frames, ball)
        slopes[..., :count] = cross(chain.axes(frames), points - chain.origins(frames))
        errors = points[..., 0] - [0, 0, radius] + slopes[..., count:] @ solution[count:]
        rows = slopes.reshape(-1, len(solution))
        inverse = np.linalg.inv(rows.T @ rows + prior)
        solution = solution - inverse @ (rows.T @ errors.ravel() + prior @ solution)
    scatter = max(math.sqrt((errors**2).sum() / max(errors.size - len(solution), 1)), HAND_ERROR)
    return solution, np.linalg.norm(errors, axis=1), inverse * scatter**2


def mark_distances(spec: ArmSpec) -> list[float]:
    """Roughly where to put the marks, ahead of the base's origin [m]."""
    space = spec.workspace
    height = space.centre[2] - spec.table.height
    reach = math.sqrt(max(min(space.radius[1], Chain(spec).reach) ** 2 - height**2, 0))
    return [space.centre[0] + share * reach for share in MARKS.values()]


def refine(arm: Arm, keyboard: Keyboard) -> Refinement:
    """Ask for touches until they pin the tip down. Raises InputError if they never do."""
    spec, chain = arm.spec, Chain(arm.spec)
    make_limp(arm, keyboard)
    distances = ", ".join(f"{distance * 100:.0f}" for distance in mark_distances(spec))
    keyboard.say(
        "Draw a line on the table, straight ahead from the middle of the base, and mark three "
        f"points on it, about {distances} cm out. The line becomes the x axis. q quits."
    )
    poses: list[Floats] = []
    postures = itertools.chain(POSTURES, itertools.repeat(POSTURES[-1]))
    for rounds, posture in zip(range(1, MAX_ROUNDS + 1), postures, strict=False):
        for mark in MARKS:
            instruct(
                keyboard,
                f"Put the tip on the {mark} mark, {posture}. Enter.",
                lambda: f"tip: {place_in_words(chain.tip(sound_angles(arm)))}",
            )
            poses.append(np.median([sound_angles(arm) for _ in range(3)], axis=0))
        if rounds < len(POSTURES):
            continue
        result = fit_zeros(spec, np.array(poses), list(range(len(MARKS))) * rounds)
        if result.doubt <= GOOD_ENOUGH:
            return result
        keyboard.say(f"The tip is known to {result.doubt * 1000:.1f} mm so far; one more round.")
    raise InputError("The poses were too alike to tell the zeros apart. Nothing was saved.")


def save_refinement(path: Path, spec: ArmSpec, result: Refinement) -> list[str]:
    """Write the new zeros and table height to the arm file, and return a line about each."""
    lines = []
    with edit_arm(path) as document:
        rows = zip(document["joints"], spec.joints, result.corrections.tolist(), strict=True)
        for table, joint, correction in rows:
            if abs(correction) > MAX_CORRECTION or not (old := joint.calibration):
                raise InputError(
                    f"The zero of joint {joint.name} is {math.degrees(correction):.0f}° off, too "
                    "far to refine. Nothing was saved; run `armlet calibrate` without --refine."
                )
            calibration = table["calibration"]
            calibration["zero"] = round((old.zero - old.sign * correction / COUNT) % TURN, 1)
            if old.pulse_zero is not None and old.pulse_slope is not None:
                calibration["pulse_zero"] = round(old.pulse_zero - old.pulse_slope * correction, 1)
            lines.append(f"{joint.name}: corrected by {math.degrees(correction):+.2f}°")
        document.setdefault("table", {})["height"] = round(result.table_height, 4)
    return [
        *lines,
        f"table: at {result.table_height * 1000:+.1f} mm",
        f"{len(result.misfits)} touches fit within {result.misfits.max() * 1000:.1f} mm; expect "
        f"the zeros to leave the tip {result.doubt * 1000:.1f} mm off",
    ]


def refine_file(path: Path, spec: ArmSpec, port: str) -> list[str]:
    """Refine the arm file at `path` on the terminal, and return a line about each change."""
    require_hands(port)
    with open_port(port, spec) as (arm, _), open_keyboard("Refining") as keyboard:
        return save_refinement(path, spec, refine(arm, keyboard))
