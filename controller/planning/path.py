"""Straight lines through waypoints: the poses along them, checked, and when to be at each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..errors import InputError
from ..geometry.orientation import outwards, tilt_of, tilted, turn_of
from ..geometry.workspace import in_brackets
from ..targets.target import Target
from .aiming import SLACK, Aimer, Wish, chunks

# Lengths are in reaches, so that a path is planned alike for an arm of any size.
SPACING = 0.004  # Between the poses that are checked.
KNOT_SPACING = 0.04  # Between those that are solved one after another, to seed the rest.
TURN_LENGTH = 0.1  # Turning the tool by a radian takes as long as moving this far.
SPEED = 0.1  # For a line that is given none [1/s],
STRIDE = 0.6  # unless that is over this share of the tolerance in a tick.
ACCELERATION = 0.3  # [1/s²]
CORNER_CUT = 0.001  # A corner is taken as fast as an arc that cuts it by this could be.
CREEP = 0.01  # The least speed, as where a path doubles back [1/s].
JOINT_PACE = 0.5  # Of `max_step`. The other ticks are for joints that need finer steps.
HEADROOM = 0.25  # Wanted over the table beyond the clearance, as a share of the tolerance.
JUMP = 0.25  # More between two poses means that the arm would have to swing round [rad].


class BlockedPath(Exception):
    """The line to waypoint `row` cannot be followed."""

    def __init__(self, row: int, reason: str, point: Floats) -> None:
        self.reason = f"at {in_brackets(point.round(3))}, {reason}"
        super().__init__(self.reason)
        self.row = row

    def refusal(
        self, waypoints: Sequence[Target], place: Callable[[int], str], first: int = 0
    ) -> InputError:
        """For the user. `place` names rows, among which the `waypoints` begin at `first`."""
        point = in_brackets(waypoints[self.row].point)
        return InputError(
            f"{place(first + self.row)} {point} cannot be reached in a straight line: {self}."
        )


@dataclass(frozen=True)
class Path:
    """Samples along the lines. Each field but the last has one row for every sample."""

    points: Floats  # [m]
    poses: Floats  # [rad]
    times: Floats  # From the start [s].
    rows: Ints  # The waypoint that each leads to.
    ends: Ints  # For each waypoint, its sample.

    def pose_at(self, time: float) -> Floats:
        after = min(int(np.searchsorted(self.times, time, "right")), len(self.times) - 1)
        earlier, later = self.times[after - 1 : after + 1]
        share = min((time - earlier) / (later - earlier), 1.0)
        return self.poses[after - 1] + share * (self.poses[after] - self.poses[after - 1])


def plan_path(aimer: Aimer, start: Floats, origin: Floats, waypoints: Sequence[Target]) -> Path:
    """From the point `origin` [m], where the arm is in the pose `start` [rad]. Raises BlockedPath.

    The tool turns evenly along a line to its waypoint's orientation. Where that gives none, it
    keeps the direction and the turn that it has, as nearly as the arm can.
    """
    corners = _corners(aimer, start, origin, waypoints)
    lengths = _lengths(aimer, corners)
    counts = np.maximum(np.ceil(lengths / (SPACING * aimer.chain.reach)), 1).astype(int)
    ends = np.cumsum(counts)
    rows = np.append(0, np.repeat(np.arange(len(waypoints)), counts))
    shares = 1 - (ends[rows] - np.arange(len(rows))) / counts[rows]
    along = np.cumsum(np.append(0, (lengths / counts)[rows[1:]]))

    wish = _between(aimer, corners, rows, shares)
    poses = _solve(aimer, wish, start, along)
    _check(aimer, _required(wish, waypoints, rows, shares), start, poses, rows)
    poses = _with_headroom(aimer, wish, poses)
    speeds = np.array([waypoint.speed for waypoint in waypoints], dtype=float)
    times = _timed(aimer, wish.point, poses, along, speeds[rows[1:]])
    return Path(wish.point, poses, times, rows, ends)


def _corners(aimer: Aimer, start: Floats, origin: Floats, waypoints: Sequence[Target]) -> Wish:
    """The start and each waypoint, all with a direction and a turn."""
    tool = aimer.chain.tool_of(aimer.chain.frames(start))
    outward = outwards(origin, aimer.base)
    wish = aimer.wish([waypoints[0], *waypoints])
    wish.point[0] = origin
    wish.direction[0] = tool[:, 2]
    if waypoints[0].tilt_deg is not None:
        wish.tilt[0] = tilt_of(tool[:, 2], outward)
    wish.turn[0] = turn_of(tool[:, 2], tool[:, 0], outward)
    for row, waypoint in enumerate(waypoints, 1):
        if not waypoint.pointed:
            wish.direction[row] = wish.direction[row - 1]
        if waypoint.turn_deg is None:
            wish.turn[row] = wish.turn[row - 1]
    # The jaws go whichever way round is the shorter turn, from the way that they are now.
    turn = np.unwrap(wish.turn, period=np.pi)
    flipped = aimer.jaws(wish)[0] @ tool[:, 0] < 0
    return wish._replace(turn=turn + np.pi * flipped)


def _lengths(aimer: Aimer, corners: Wish) -> Floats:
    """Of each line [m], or what its turning counts as if that is more."""
    moved = np.linalg.norm(np.diff(corners.point, axis=0), axis=1)
    swung = np.linalg.norm(np.diff(corners.direction, axis=0), axis=1)
    turned = np.maximum(swung, np.abs(np.diff(corners.turn)))
    return np.maximum(np.maximum(moved, turned * TURN_LENGTH * aimer.chain.reach), 1e-6)


def _between(aimer: Aimer, corners: Wish, rows: Ints, shares: Floats) -> Wish:
    def blend(values: Floats) -> Floats:
        weights = shares.reshape(-1, *[1] * (values.ndim - 1))
        return values[rows] + weights * (values[rows + 1] - values[rows])

    point = blend(corners.point)
    tilt = blend(corners.tilt)
    direction = blend(corners.direction)
    # A tilt leans away from the base, which turns as the tip goes by.
    leans = ~np.isnan(tilt)
    direction[leans] = tilted(tilt[leans], outwards(point[leans], aimer.base))
    direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-9)
    return Wish(point, direction, tilt, blend(corners.turn), corners.exact[rows + 1])


def _required(wish: Wish, waypoints: Sequence[Target], rows: Ints, shares: Floats) -> Wish:
    """`wish`, with only what was asked for: at each waypoint, and between two that agree."""

    def held(name: str) -> Flags:
        values = [getattr(waypoint, name) for waypoint in waypoints]
        given = np.array([value is not None for value in values])
        same = np.array([False, *(a == b for a, b in pairwise(values))])
        return given[rows] & (same[rows] | (shares == 1))

    tilt = np.array([waypoint.tilt_deg for waypoint in waypoints], dtype=float)[rows]
    return wish._replace(
        tilt=np.where(held("tilt_deg"), np.radians(tilt), np.nan),
        turn=np.where(held("turn_deg"), wish.turn, np.nan),
        exact=held("direction"),
    )


def _solve(aimer: Aimer, wish: Wish, start: Floats, along: Floats) -> Floats:
    """A pose for each sample, on one branch of the inverse kinematics."""
    stretches = along // (KNOT_SPACING * aimer.chain.reach)
    knots = np.union1d(np.flatnonzero(np.diff(stretches)) + 1, [0, len(along) - 1])
    solved = [start[None]]
    for knot in knots[1:].tolist():
        solved.append(aimer.settle(wish.at([knot]), solved[-1], 4))
    joints = np.concatenate(solved).T
    seeds = np.stack([np.interp(along, along[knots], angles) for angles in joints], axis=1)
    return np.concatenate([aimer.settle(wish.at(part), seeds[part], 6) for part in chunks(seeds)])


def _check(aimer: Aimer, wish: Wish, start: Floats, poses: Floats, rows: Ints) -> None:
    shapes, chain = aimer.shapes, aimer.chain
    # An arm that starts a little too near something may go on as near as that.
    least = np.minimum(shapes.least, shapes.narrowest(shapes.gaps(chain.frames(poses[:1]))))
    jumps = np.abs(np.diff(poses, axis=0, prepend=start[None])).max(axis=1) > JUMP
    for chunk in chunks(poses):
        frames = chain.frames(poses[chunk])
        lacking = least - shapes.gaps(frames)
        short = np.linalg.norm(chain.tip_of(frames) - wish.point[chunk], axis=1)
        faults = {
            "the tip would be out of reach": short > SLACK * aimer.tolerance,
            "the tool cannot be turned as asked": ~aimer.judge(wish.at(chunk), poses[chunk]),
            "the arm would have to swing round": jumps[chunk],
            "link {} would come too near {}": lacking.max(axis=1, initial=0.0) > 1e-4,
        }
        if (faulty := np.any(list(faults.values()), axis=0)).any():
            at = int(faulty.argmax())
            reason = next(reason for reason, found in faults.items() if found[at])
            reason = reason.format(*shapes.between[lacking[at].argmax()])
            raise BlockedPath(int(rows[chunk][at]), reason, wish.point[chunk][at])


def _with_headroom(aimer: Aimer, wish: Wish, poses: Floats) -> Floats:
    """`poses`, raised a little where the guard would stop the slightest dip towards the table."""
    shapes = aimer.shapes
    wanted = shapes.spec.control.clearance + HEADROOM * aimer.tolerance
    raised = []
    for chunk in chunks(poses):
        part = poses[chunk]
        gaps = shapes.gaps(aimer.chain.frames(part))[:, shapes.table_gaps]
        lacking = (wanted - gaps.min(axis=1, initial=np.inf)).clip(0, HEADROOM * aimer.tolerance)
        higher = wish.at(chunk)._replace(point=wish.point[chunk] + np.outer(lacking, [0, 0, 1]))
        raised.append(aimer.settle(higher, part, 3) if lacking.any() else part)
    return np.concatenate(raised)


def _timed(aimer: Aimer, points: Floats, poses: Floats, along: Floats, asked: Floats) -> Floats:
    """When to pass each sample [s], given the speed `asked` between each two [m/s] or NaN."""
    spec, reach = aimer.shapes.spec, aimer.chain.reach
    acceleration = ACCELERATION * reach
    lengths = np.diff(along)
    turns = np.abs(np.diff(poses, axis=0)).max(axis=1)
    joint_speed = JOINT_PACE * spec.control.max_step / spec.period
    usual = min(SPEED * reach, STRIDE * aimer.tolerance / spec.period)
    fastest = np.minimum(
        np.where(np.isnan(asked), usual, asked),
        joint_speed * lengths / np.maximum(turns, 1e-9),
    )
    at_corners = _corner_speeds(points, acceleration, CORNER_CUT * reach)
    inner = np.minimum(np.minimum(fastest[:-1], fastest[1:]), at_corners)
    squares = np.concatenate([[0.0], inner**2, [0.0]])
    # v² may rise and fall by at most 2 a s, so each limit bounds those after it and before it.
    gained = 2 * acceleration * along
    squares = np.minimum.accumulate(squares - gained) + gained
    squares = np.minimum.accumulate((squares + gained)[::-1])[::-1] - gained
    speeds = np.sqrt(squares.clip(0))
    means = np.minimum(np.maximum((speeds[:-1] + speeds[1:]) / 2, CREEP * reach), fastest)
    return np.append(0.0, np.cumsum(lengths / means))


def _corner_speeds(points: Floats, acceleration: float, cut: float) -> Floats:
    """At each inner point [m/s], by the junction deviation that Grbl uses."""
    steps = np.diff(points, axis=0)
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-12)
    half_cosine = np.sqrt((1 + np.vecdot(steps[:-1], steps[1:])).clip(0, 2) / 2)
    return np.sqrt(acceleration * cut * half_cosine / np.maximum(1 - half_cosine, 1e-12))
