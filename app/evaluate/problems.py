"""The seeded targets that an evaluation sets, and the boxes that they lie among."""

from typing import Literal, NamedTuple

import numpy as np

from ...controller.arm import Arm
from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec, KeepOut
from ...controller.errors import InputError
from ...controller.geometry.collision import Shapes
from ...controller.geometry.drawing import draw_boxes, draw_working_poses, lowered
from ...controller.geometry.workspace import draw_targets, in_workspace
from ...controller.planning.aiming import Aimer
from ...controller.policy import OnnxPolicy, Policy
from ...controller.targets.target import Target, as_point

Task = Literal["reach", "poses", "obstacles"]

MAX_EPISODES = 1_000_000
TILTS = (-15.0, 120.0)  # [degrees]
TARGETS_A_SCENE = 10
TRIES = 50
ROOM_AT_HOME = 0.05  # Between a box and the home pose, in reaches.


class Problem(NamedTuple):
    target: Target
    boxes: tuple[KeepOut, ...] = ()  # Besides the arm file's.


def draw_problems(
    spec: ArmSpec,
    episodes: int,
    seed: int,
    policy: Policy | None = None,
    task: Task = "reach",
    boxes: int = 3,
    arm: Arm | None = None,
) -> list[Problem]:
    """For a `policy` that was trained on some joints, points lie within their reach.

    Poses lie within the range of the open `arm`, if one is given.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"The number of episodes is 1 to {MAX_EPISODES:,}, not {episodes}.")
    shapes = Shapes(spec)
    rng = np.random.default_rng([seed, 1])
    if task == "poses":
        aimer = Aimer.of_arm(arm) if arm else Aimer.of(spec)
        return [Problem(target) for target in _poses(aimer, episodes, rng)]
    if task == "obstacles":
        return _among_boxes(shapes, episodes, boxes, rng)
    subset = policy.free if isinstance(policy, OnnxPolicy) else None
    return as_problems(draw_targets(shapes, episodes, rng, subset))


def as_problems(points: Floats) -> list[Problem]:
    return [Problem(Target((x, y, z))) for x, y, z in points.tolist()]


def _poses(aimer: Aimer, count: int, rng: np.random.Generator) -> list[Target]:
    """Any that `run` would accept. Half point straight down near the table, if the arm can."""
    targets = _accepted(aimer, count // 2, rng, down=True)
    targets += _accepted(aimer, count - len(targets), rng, down=False)
    if len(targets) < count:
        raise InputError(
            f"{aimer.shapes.spec.name} can take too few tilts and turns to be scored on them."
        )
    return [targets[row] for row in rng.permutation(count)]


def _accepted(aimer: Aimer, count: int, rng: np.random.Generator, *, down: bool) -> list[Target]:
    shapes = aimer.shapes
    found: list[Target] = []
    for _ in range(TRIES):
        if len(found) >= count:
            break
        points = draw_targets(shapes, 2 * (count - len(found)) + 16, rng)
        if down:
            points = lowered(shapes, points, rng)
            points = points[in_workspace(shapes.spec, points)]
        drawn = [
            Target(as_point(point), "reach", 0.0 if down else rng.uniform(*TILTS), turn)
            for point, turn in zip(points, rng.uniform(-90, 90, len(points)).tolist(), strict=True)
        ]
        met = aimer.meets(aimer.wish(drawn)).tolist() if drawn else []
        found += [target for target, is_met in zip(drawn, met, strict=True) if is_met]
        if not found:
            break
    return found[:count]


def _among_boxes(shapes: Shapes, count: int, boxes: int, rng: np.random.Generator) -> list[Problem]:
    """Low points, each of which some pose meets with twice the clearance from every box."""
    spec, chain = shapes.spec, shapes.chain
    frames = chain.frames(draw_working_poses(shapes, 2000, rng, low=1.0))
    places = draw_targets(shapes, 2000, rng)
    at_home = chain.frames(spec.column("home"))
    problems: list[Problem] = []
    for _ in range(TRIES * count):
        corners = draw_boxes(shapes, rng.choice(places, 8 * boxes), rng).round(4)
        corners = corners[shapes.gaps_to(at_home, corners) > ROOM_AT_HOME * chain.reach][:boxes]
        tried = frames[rng.choice(len(frames), 10 * TARGETS_A_SCENE, replace=False)]
        gaps = shapes.gaps_to(tried[:, None], corners).min(axis=1, initial=np.inf)
        points = chain.tip_of(tried[gaps > 2 * spec.control.clearance])[:TARGETS_A_SCENE]
        if len(corners) == boxes:
            scene = tuple(
                KeepOut(as_point(box[:3]), as_point(box[3:]), f"random box {number}")
                for number, box in enumerate(corners, 1)
            )
            problems += [Problem(Target(as_point(point)), scene) for point in points]
        if len(problems) >= count:
            return problems[:count]
    raise InputError(f"There is no room for {boxes} boxes around {spec.name}.")
