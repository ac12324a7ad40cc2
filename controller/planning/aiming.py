"""Finding safe poses that meet targets, and so turning a tilt and a turn into a `Goal`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..arm import Arm
from ..arrays import Flags, Floats
from ..description.spec import ArmSpec
from ..errors import InputError
from ..geometry.collision import Shapes
from ..geometry.facing import Facing
from ..geometry.goal import Goal
from ..geometry.inverse import approach
from ..geometry.orientation import outwards, tilt_of, tilted, turn_of, turned
from ..geometry.workspace import in_brackets
from ..safety.guard import Guard
from ..safety.limits import JointLimits
from ..targets.target import Target, as_direction

SLACK = 0.25  # A pose meets a target within this share of each tolerance.
SEEDS = (1, 6, 24)  # For each way round of the jaws, until a target is met.
STEPS = 14
SECOND_PLACE = 0.05  # The orientation's weight, where the point must be met first.
ELBOW_ROOM = 0.35  # A joint nearer than this to a limit has little left to correct with [rad].
CRAMPED_COST = 4.0  # For one that is at it [rad].
CHUNK = 4096  # Poses solved at a time.


def chunks(poses: Floats) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, len(poses), CHUNK)]


class Wish(NamedTuple):
    """K targets as arrays. What is free is NaN."""

    point: Floats  # [m], shape (K, 3)
    direction: Floats  # Straight down where only a turn is given, shape (K, 3).
    tilt: Floats  # [rad], shape (K,)
    turn: Floats  # [rad], shape (K,)
    exact: Flags  # The direction was given as a vector, shape (K,).

    def at(self, rows: Flags | slice | list[int]) -> "Wish":
        return Wish._make(part[rows] for part in self)


class Aimer:
    """For an arm among `shapes`' scene, whose joints keep to `limits`. Tolerances are [m, rad]."""

    def __init__(
        self, shapes: Shapes, limits: JointLimits, tolerance: float, angle_tolerance: float
    ) -> None:
        self.shapes = shapes
        self.chain = chain = shapes.chain
        self.limits = limits
        self.tolerance = tolerance
        self.angle_tolerance = angle_tolerance
        self.base = np.array(shapes.spec.joints[0].xyz)
        self._facing = Facing(shapes.spec)
        at_home = chain.frames(shapes.spec.column("home"))
        self._tip_off_axis = float(np.linalg.norm(chain.jacobian(at_home)[:, -1]))

    @classmethod
    def of(cls, spec: ArmSpec, tolerance: float | None = None, fed_forward: bool = False) -> Self:
        """Within the limits that a `Guard` would keep."""
        shapes = Shapes(spec)
        control = spec.control
        limits = Guard(shapes, fed_forward=fed_forward).limits
        return cls(shapes, limits, tolerance or control.tolerance, control.angle_tolerance)

    @classmethod
    def of_arm(cls, arm: Arm, tolerance: float | None = None) -> Self:
        """For an open arm. Its servos may be softer than its file says, and so get less range."""
        return cls.of(arm.spec, tolerance, arm.read().feedforward is not None)

    def wish(self, targets: Sequence[Target]) -> Wish:
        point = np.array([target.point for target in targets])
        tilt = np.radians(np.array([target.tilt_deg for target in targets], dtype=float))
        turn = np.radians(np.array([target.turn_deg for target in targets], dtype=float))
        direction = tilted(np.nan_to_num(tilt), outwards(point, self.base))
        exact = np.array([target.direction is not None for target in targets])
        for row in np.flatnonzero(exact).tolist():
            direction[row] = targets[row].direction
        direction[np.isnan(tilt) & np.isnan(turn) & ~exact] = 0.0
        return Wish(point, direction, tilt, turn, exact)

    def check(self, targets: Sequence[Target], place: Callable[[int], str]) -> None:
        """Raise InputError for the first orientation that the arm cannot take at its point."""
        rows = [row for row, target in enumerate(targets) if target.oriented]
        if not rows:
            return
        met = self.meets(self.wish([targets[row] for row in rows]), until_refused=True)
        if not met.all():
            row = rows[int(met.argmin())]
            raise self.refusal(targets[row], place(row))

    def meets(self, wish: Wish, *, until_refused: bool = False) -> Flags:
        """Which targets some safe pose meets. `until_refused` stops after a chunk with a miss."""
        met = np.zeros(len(wish.point), dtype=bool)
        for first in range(0, len(met), 256):
            rows = np.arange(first, min(first + 256, len(met)))
            for count in SEEDS:
                if len(rows):
                    chosen = wish.at(rows.tolist())
                    met[rows] = self.solve(chosen, self._seeds(chosen, count))[1].any(axis=1)
                    rows = rows[~met[rows]]
            if until_refused and len(rows):
                break
        return met

    def poses(self, target: Target, near: Floats, *, thorough: bool = False) -> Floats:
        """Safe poses (K, N) [rad] that meet `target`, in order of `cost`. K may be 0."""
        wish = self.wish([target])
        found = np.zeros((0, self.chain.count))
        for count in SEEDS:
            if thorough or not len(found):
                seeds = np.concatenate([self._seeds(wish, count), near[None, None]], axis=1)
                poses, met = self.solve(wish, seeds)
                found = np.concatenate([found, poses[met]])
        return found[np.argsort(self.cost(found, near))]

    def cost(self, poses: Floats, near: Floats) -> Floats:
        """The way [rad] from `near` to each of `poses` (K, N), and more for joints near a limit."""
        room = np.minimum(poses - self.limits.lower, self.limits.upper - poses)
        cramped = (1 - room / ELBOW_ROOM).clip(0).sum(axis=1)
        return np.linalg.norm(poses - near, axis=1) + CRAMPED_COST * cramped

    def poses_at(self, goal: Goal, near: Floats) -> Floats:
        """Many safe poses that meet `goal`, with its jaws either way round."""
        x, y, z = goal.point.tolist()
        target = Target((x, y, z))
        if goal.oriented:
            target = replace(target, direction=as_direction(goal.direction))
        if goal.jaws.any():
            turn = turn_of(goal.direction, goal.jaws, outwards(goal.point, self.base))
            target = replace(target, turn_deg=math.degrees(turn))
        return self.poses(target, near, thorough=True)

    def goal(self, target: Target, near: Floats) -> Goal:
        """What to steer for from the pose `near` [rad]. Raises InputError."""
        if not len(poses := self.poses(target, near)):
            raise self.refusal(target, "Target")
        return self.goal_at(poses[0], target)

    def goal_at(self, pose: Floats, target: Target) -> Goal:
        """`target`, with the orientation that the tool has at `pose` [rad]."""
        tool = self.chain.tool_of(self.chain.frames(pose))
        jaws = tool[:, 0] * (target.turn_deg is not None)
        return Goal(np.array(target.point), self.tolerance, tool[:, 2], jaws, self.angle_tolerance)

    def _seeds(self, wish: Wish, count: int) -> Floats:
        """Poses to start from (K, count, N): facing the point, then ever further from that."""
        spread = (self.limits.upper - self.limits.lower) / 2
        offsets = np.random.default_rng(count).uniform(-spread, spread, (count, len(spread)))
        offsets *= np.linspace(0.3 if count > 1 else 0.0, 1, count)[:, None]
        offsets[:, 0] *= 0.3
        seeds = self._facing(wish.point)[:, None] + offsets
        return seeds.clip(self.limits.lower, self.limits.upper)

    def solve(self, wish: Wish, seeds: Floats) -> tuple[Floats, Flags]:
        """From `seeds` (K, S, N), the jaws each way round: poses (K, 2 S, N), and which meet."""
        targets, count, joints = seeds.shape
        rows = np.repeat(np.arange(targets), 2 * count)
        poses = np.repeat(seeds, 2, axis=1).reshape(-1, joints)
        flips = np.pi * (np.arange(len(rows)) % 2)
        met = np.zeros(len(rows), dtype=bool)
        for part in chunks(poses):
            each = wish.at(rows[part].tolist())
            each = each._replace(turn=each.turn + flips[part])
            poses[part] = self.settle(each, self._approach(each, poses[part], STEPS, 1.0))
            met[part] = self.judge(each, poses[part])
            met[part][met[part]] = self._is_clear(poses[part][met[part]])
        return poses.reshape(targets, -1, joints), met.reshape(targets, -1)

    def settle(self, wish: Wish, poses: Floats, steps: int = STEPS) -> Floats:
        """`poses` (K, N) with the tip on each point, and the tool as near its wish as it can be."""
        poses = self._approach(wish, poses, steps, SECOND_PLACE)
        if np.isnan(wish.turn).all():
            return poses
        # The turn is judged from the direction that the tool has, which may not be the one wished.
        pointing = self.chain.tool_of(self.chain.frames(poses))[..., 2]
        given = wish.direction.any(axis=1, keepdims=True)
        return self._approach(wish._replace(direction=pointing * given), poses, 3, SECOND_PLACE)

    def jaws(self, wish: Wish) -> Floats:
        """Unit vectors (K, 3), or zero where the turn is free."""
        return np.nan_to_num(turned(wish.turn, wish.direction, outwards(wish.point, self.base)))

    def _approach(self, wish: Wish, poses: Floats, steps: int, weight: float) -> Floats:
        goal = Goal(wish.point, direction=wish.direction, jaws=self.jaws(wish))
        return approach(self.chain, self.limits, goal, poses, steps, weight)

    def judge(self, wish: Wish, poses: Floats) -> Flags:
        """Which of `poses` (K, N) have the tip and the tool as wished."""
        frames = self.chain.frames(poses)
        tool = self.chain.tool_of(frames)
        outward = outwards(wish.point, self.base)
        slack = SLACK * self.angle_tolerance
        distance = np.linalg.norm(self.chain.tip_of(frames) - wish.point, axis=1)
        askew = np.acos(np.vecdot(tool[..., 2], wish.direction).clip(-1, 1))
        # Five joints lean the tool in their own plane, which misses a tip that lies off their axis.
        radius = np.vecdot(wish.point - self.base, outward)
        aside = np.atan2(self._tip_off_axis, radius) * np.abs(np.sin(wish.tilt))
        off_tilt = np.abs(tilt_of(tool[..., 2], outward)) - np.abs(wish.tilt)
        off_turn = np.sin(turn_of(tool[..., 2], tool[..., 0], outward) - wish.turn)
        # A comparison with NaN is false, so what is free never misses.
        missed = (askew > np.where(wish.exact, slack, slack + aside)) | (np.abs(off_tilt) > slack)
        return (distance < SLACK * self.tolerance) & ~missed & ~(np.abs(off_turn) > slack)

    def _is_clear(self, poses: Floats) -> Flags:
        clearance = self.shapes.clearance(self.chain.frames(poses))
        return clearance >= self.shapes.spec.control.clearance

    def refusal(self, target: Target, place: str) -> InputError:
        """Names what was asked, and the nearest orientation that the arm can take there."""
        start = f"{place} {in_brackets(target.point)} cannot be reached with {_in_words(target)}"
        if nearest := self._nearest(target):
            return InputError(f"{start}. The nearest that the arm can take there is {nearest}.")
        return InputError(f"{start}, nor with any other tilt: something is in the way.")

    def _nearest(self, target: Target) -> str | None:
        wish = self.wish([target])
        tilt = math.degrees(tilt_of(wish.direction, outwards(wish.point, self.base))[0])
        for turn in dict.fromkeys([target.turn_deg, *_turns_around(target.turn_deg)]):
            plain = replace(target, direction=None, turn_deg=turn)
            coarse = self._nearest_tilt(plain, tilt, np.arange(-180, 181, 6.0))
            if coarse is not None:
                fine = (coarse + np.arange(-6, 7.0)).clip(-180, 180)
                return _in_words(replace(plain, tilt_deg=self._nearest_tilt(plain, tilt, fine)))
        return None

    def _nearest_tilt(self, target: Target, wanted: float, tilts: Floats) -> float | None:
        wish = self.wish([replace(target, tilt_deg=tilt) for tilt in tilts.tolist()])
        met = self.solve(wish, self._seeds(wish, SEEDS[1]))[1].any(axis=1)
        return min(tilts[met].tolist(), key=lambda tilt: abs(tilt - wanted), default=None)


def _turns_around(turn: float | None) -> list[float]:
    if turn is None:
        return []
    return [(turn + change + 90) % 180 - 90 for change in (30, -30, 60, -60, 90)]


def _in_words(target: Target) -> str:
    parts = []
    if target.direction is not None:
        parts.append("the direction ({:.3g}, {:.3g}, {:.3g})".format(*target.direction))
    if target.tilt_deg is not None:
        parts.append(f"a tilt of {target.tilt_deg:g}°")
    if target.turn_deg is not None:
        parts.append(f"a turn of {target.turn_deg:g}°")
    return " and ".join(parts)
