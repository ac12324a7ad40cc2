"""Where targets may lie: checking a user's, and drawing random ones."""

from collections.abc import Callable, Iterable

import numpy as np

from ..arrays import Flags, Floats
from ..description.spec import ArmSpec
from ..errors import InputError
from ..safety.limits import JointLimits
from .collision import Shapes
from .inverse import least_motion
from .scene import Scene, box_distance

DRAWS = 4096  # Candidates tried at a time.
MAX_EMPTY_DRAWS = 25
CELLS_PER_REACH = 12  # Targets drawn from poses are evened out over cells of this size.
SEED_POSES = 2048
SOLVER_STARTS = 12
SOLVER_STEPS = 25


def _rules(spec: ArmSpec, scene: Scene, points: Floats) -> dict[str, Flags]:
    """Per reason for refusing a target, which of `points` (K, 3) it applies to."""
    space, clearance = spec.workspace, spec.control.clearance
    offset = points - space.centre
    radius = np.linalg.norm(offset, axis=1)
    near, far = space.radius
    rules = {
        "is in or under the table": points[:, 2] < scene.table_height + clearance,
        f"is out of reach, over {far:g} m from {list(space.centre)}": radius > far,
        f"is too near the arm, under {near:g} m from {list(space.centre)}": radius < near,
        f"is too near the base, under {space.axis_distance:g} m from its axis": (
            np.hypot(offset[:, 0], offset[:, 1]) < space.axis_distance
        ),
        f"is outside the workspace, which spans {list(space.lower)} to {list(space.upper)}": (
            (points < space.lower) | (points > space.upper)
        ).any(axis=1),
    }
    for number, box in enumerate(scene.boxes, 1):
        inside = box_distance(points.T, box, float) < clearance
        rules[f"is inside keep-out {number} ({box.name})"] = inside
    return rules


def in_workspace(spec: ArmSpec, points: Floats, scene: Scene | None = None) -> Flags:
    """Which of `points` (K, 3) [m] lie in the workspace, clear of `scene` or the file's own."""
    return ~np.any(list(_rules(spec, scene or Scene.of(spec), points).values()), axis=0)


def in_brackets(point: Iterable[float]) -> str:
    return f"({', '.join(f'{value:g}' for value in point)})"


def check_targets(
    spec: ArmSpec,
    targets: Floats,
    places: Callable[[int], str] = lambda _: "Target",
    scene: Scene | None = None,
) -> None:
    """Raise InputError for the first of `targets` (K, 3) [m] that the arm cannot go to.

    `places` names a target, given its row, for the start of the message.
    """

    def refuse(row: int, reason: str) -> InputError:
        return InputError(f"{places(row)} {in_brackets(targets[row])} {reason}.")

    scene = scene or Scene.of(spec)
    if targets.ndim != 2 or targets.shape[1] != 3:
        raise InputError("A target is three numbers: x, y and z in metres.")
    if not (finite := (np.abs(targets) < 1e100).all(axis=1)).all():
        raise refuse(int(finite.argmin()), "is not a finite point")
    if not (inside := in_workspace(spec, targets, scene)).all():
        row = int(inside.argmin())
        point = targets[row : row + 1]
        rules = _rules(spec, scene, point)
        reason = next(reason for reason, broken in rules.items() if broken[0])
        for unit, per_metre in (("millimetres", 1000), ("centimetres", 100)):
            if in_workspace(spec, point / per_metre)[0]:
                raise refuse(row, f"{reason}; it looks like {unit}, and targets are in metres")
        raise refuse(row, reason)
    if not spec.workspace.all_reachable and not (solved := reachable(spec, targets)).all():
        raise refuse(int(solved.argmin()), "is out of reach within the joint limits")


def require_clear_home(spec: ArmSpec) -> None:
    """Raise InputError if the guard would keep the arm out of its own home pose."""
    shapes = Shapes(spec)
    gaps = shapes.gaps(shapes.chain.frames(spec.column("home")))
    if (gaps < shapes.least).any():
        link, other = shapes.between[(gaps - shapes.least).argmin()]
        raise InputError(
            f"In the home pose, link {link} is too near {other}. "
            "Give the joints `home` angles that are clear of everything."
        )


def box_at_rest(shapes: Shapes, within: float) -> tuple[str, str] | None:
    """The link and the box that are nearest in the rest pose, if nearer than `within` [m]."""
    gaps = shapes.gaps(shapes.chain.frames(shapes.spec.rest))[shapes.keep_out_gaps]
    if not (gaps < within).any():
        return None
    return shapes.between[shapes.keep_out_gaps][gaps.argmin()]


def require_clear_rest(spec: ArmSpec) -> None:
    """Raise InputError if a simulated arm, which starts at rest, would start in a keep-out box."""
    if not spec.keep_out:
        return
    if found := box_at_rest(Shapes(spec), 0.0):
        link, box = found
        raise InputError(
            f"In the rest pose, where a simulated arm starts, link {link} is inside the keep-out "
            f"box {box!r}. Move the box, or give the joints `rest` angles that are clear of it."
        )


def reachable(spec: ArmSpec, targets: Floats) -> Flags:
    """Whether some pose within the joint limits puts the tip on each of `targets` (K, 3)."""
    chain, limits = Shapes(spec).chain, JointLimits(spec, spec.control.limit_margin)
    seeds = np.random.default_rng(0).uniform(limits.lower, limits.upper, (SEED_POSES, chain.count))
    tips = chain.tip(seeds).astype(np.float32)
    solved = np.zeros(len(targets), dtype=bool)
    for first in range(0, len(targets), DRAWS):
        chunk = slice(first, first + DRAWS)
        remoteness = (tips**2).sum(axis=1) - 2 * targets[chunk].astype(np.float32) @ tips.T
        for _ in range(SOLVER_STARTS):
            rows = np.flatnonzero(~solved[chunk])
            nearest = remoteness[rows].argmin(axis=1)
            remoteness[rows, nearest] = np.inf
            rows, angles = rows + first, seeds[nearest]
            for _ in range(SOLVER_STEPS):
                frames = chain.frames(angles)
                error = targets[rows] - chain.tip_of(frames)
                solved[rows] = close = np.linalg.norm(error, axis=1) < spec.control.tolerance
                if close.all():
                    break
                jacobian = chain.jacobian(frames[~close])
                change = least_motion(jacobian, error[~close], 0.02 * chain.reach).clip(-0.3, 0.3)
                rows, angles = (
                    rows[~close],
                    (angles[~close] + change).clip(limits.lower, limits.upper),
                )
    return solved


def _collect(count: int, draw: Callable[[], Floats], failure: str) -> Floats:
    """Call `draw` until it has given `count` rows."""
    found = [draw()]
    while (total := sum(map(len, found))) < count:
        if not total and len(found) > MAX_EMPTY_DRAWS:
            raise InputError(failure)
        found.append(draw())
    return np.concatenate(found)[:count]


def draw_poses(
    shapes: Shapes, count: int, rng: np.random.Generator, lower: Floats, upper: Floats
) -> Floats:
    """Random poses (count, N) between `lower` and `upper` [rad] that the guard is content with."""
    spec = shapes.spec
    limits = JointLimits(spec, spec.control.limit_margin)
    lower, upper = (bound.clip(limits.lower, limits.upper) for bound in (lower, upper))

    def draw() -> Floats:
        poses = rng.uniform(lower, upper, (min(DRAWS, 2 * count + 64), len(lower)))
        frames = shapes.chain.frames(poses.astype(shapes.dtype))
        return poses[shapes.clearance(frames) > spec.control.clearance]

    return _collect(count, draw, f"{spec.name} has no pose clear of the table and its keep-outs.")


def draw_targets(
    shapes: Shapes, count: int, rng: np.random.Generator, free: Flags | None = None
) -> Floats:
    """Random reachable targets (count, 3) [m], spread evenly over the workspace.

    With `free`, they are what those joints reach while the others stay at home.
    """
    spec, chain = shapes.spec, shapes.chain
    space, limits = spec.workspace, JointLimits(spec, 2 * spec.control.limit_margin)
    failure = f"The tip of {spec.name} reaches no point of its workspace; check [workspace]."
    if free is None and space.all_reachable and not shapes.scene.boxes:

        def uniform() -> Floats:
            points = rng.uniform(space.lower, space.upper, (DRAWS, 3))
            return points[in_workspace(spec, points, shapes.scene)]

        return _collect(count, uniform, failure)

    moves, home = np.True_ if free is None else free, spec.column("home")
    lower, upper = np.where(moves, limits.lower, home), np.where(moves, limits.upper, home)

    def tips() -> Floats:
        frames = chain.frames(rng.uniform(lower, upper, (DRAWS, chain.count)).astype(shapes.dtype))
        frames = frames[in_workspace(spec, chain.tip_of(frames), shapes.scene)]
        points = chain.tip_of(frames)
        clear = np.minimum(shapes.clearance(frames), shapes.body_gap(frames, points))
        return points[clear > spec.control.clearance].astype(float)

    # Random poses crowd the edge of reach, so choose evenly among the cells that they fall in.
    points = _collect(max(2 * count, DRAWS), tips, failure)
    cells = np.floor(points * CELLS_PER_REACH / chain.reach) @ [1, 1e4, 1e8]
    _, cell, crowd = np.unique(cells, return_inverse=True, return_counts=True)
    weights = 1 / np.maximum(crowd[cell], np.median(crowd) / 2)
    return rng.choice(points, count, p=weights / weights.sum())
