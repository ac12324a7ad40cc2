"""Targets, poses, boxes and lines on the twin, judged by its true state. See on_twin.py."""

import math
from collections import Counter
from itertools import groupby

import numpy as np
from twin_rig import SNAPSHOT_TIME, as_block, carry_home, contacts, draw_twin, plug_in, settled

from armlet import Follower, Loop, Reacher, SafetyStop, load_arm
from armlet.app.evaluate.problems import draw_problems

TIMEOUT = 15.0  # [s]
ANGLE_TOLERANCE = 3.0  # [degrees]
TARGETS_PER_TWIN = 50
PAN_AXIS = np.array([0.0388, 0.0])  # [m]
SIDE = 0.08  # Of the square [m].
HEIGHT = 0.012  # In the base frame, which is 2.4 mm over the table [m].
SPEED = 0.04  # [m/s]


def angle_off(twin, target):
    """The tilt's and the turn's errors together [degrees], worked out without armlet."""
    pointing = twin.pointing
    jaws = twin.data.body("gripper").xmat.reshape(3, 3)[:, 0]
    outward = np.sign(pointing[:2] @ (twin.tip[:2] - PAN_AXIS))
    tilt = outward * math.degrees(math.acos(-pointing[2]))
    # The shortest swing back to straight down takes the jaws to this.
    flat = jaws[:2] + pointing[:2] * jaws[2] / (1 - pointing[2])
    turn = math.degrees(math.atan2(flat[1], flat[0]))
    return math.hypot(tilt - target.tilt_deg, (turn - target.turn_deg + 90) % 180 - 90)


def chain(twin, arm, policy, problems, tally, timeout=TIMEOUT, detours=True):
    try:
        with Loop(arm) as loop:
            reacher = Reacher(loop, policy, detours=detours)
            for box in problems[0].boxes:
                reacher.add_box(box.name, box.lower, box.upper)
            for target, _ in problems:
                outcome = reacher.reach_checked(target, timeout)
                turned = not target.oriented or angle_off(twin, target) < ANGLE_TOLERANCE
                tally["detoured"] += outcome.detours > 0
                if outcome.reached and settled(twin, target.point) and turned:
                    tally["settled"] += 1
                    tally["seconds"] += outcome.ticks * arm.spec.period
                else:
                    print(f"  missed {target} at {twin.angles.round(2)}: {outcome}")
    except SafetyStop as stop:
        tally["stops"] += 1
        print(f"  stopped: {stop}")
    if touched := contacts(twin.trace):
        tally["contacts"] += 1
        print(f"  touched: {touched}")


def in_words(tally, count):
    return (
        f"{tally['settled']} of {count} settled, in {tally['seconds'] / tally['settled']:.2f} s on "
        f"average; {tally['detoured']} detours, {tally['stops']} stops, "
        f"{tally['contacts']} contacts"
    )


def chained(model, kit, problems, rng, policy, timeout=TIMEOUT):
    tally = Counter()
    for first in range(0, len(problems), TARGETS_PER_TWIN):
        twin = draw_twin(model, kit, rng)
        some = problems[first : first + TARGETS_PER_TWIN]
        chain(twin, plug_in(twin)[0], policy, some, tally, timeout)
    return in_words(tally, len(problems))


def poses(model, kit, count, rng, policy):
    arm, _ = plug_in(draw_twin(model, kit, rng))
    seed = int(rng.integers(1000))
    problems = draw_problems(load_arm("so101"), count, seed, task="poses", arm=arm)
    return chained(model, kit, problems, rng, policy)


def among_boxes(model, kit, count, rng, policy, boxes, detours=True):
    """The twin's boxes are solid. The host is told of them once it is running."""
    seed = int(rng.integers(1000))
    problems = draw_problems(load_arm("so101"), count, seed, task="obstacles", boxes=boxes)
    tally = Counter()
    for scene, group in groupby(problems, lambda problem: problem.boxes):
        twin = draw_twin(model, kit, rng, blocks=[as_block(box) for box in scene])
        arm, link = plug_in(twin)
        carry_home(twin, arm, link)
        chain(twin, arm, policy, list(group), tally, detours=detours)
    return in_words(tally, count)


def draw_square(rng, height=HEIGHT):
    """Its corners (5, 3) [m], where the tool can point straight down."""
    bearing = rng.uniform(-1, 1)
    centre = PAN_AXIS + rng.uniform(0.19, 0.21) * np.array([np.cos(bearing), np.sin(bearing)])
    angles = rng.uniform(0, np.pi) + rng.choice([-1, 1]) * np.arange(5) * np.pi / 2
    flat = centre + SIDE / np.sqrt(2) * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.column_stack([flat, np.full(5, height)])


def off_square(tips, corners):
    """Each tip's distance from the nearest side [m]."""
    sides = np.diff(corners, axis=0)
    offsets = tips[:, None] - corners[:-1]
    along = (np.vecdot(offsets, sides) / SIDE**2).clip(0, 1)
    return np.linalg.norm(offsets - along[..., None] * sides, axis=-1).min(axis=1)


def traced(reacher, corners):
    return all(outcome.reached for outcome in reacher.trace(corners[1:], tilt_deg=0, speed=SPEED))


def streamed(reacher, corners):
    follower = Follower(reacher)
    lengths = np.arange(5) * SIDE
    for length in np.arange(0, 4 * SIDE, SPEED * reacher.loop.spec.period):
        follower.retarget([np.interp(length, lengths, axis) for axis in corners.T])
        follower.step()
    follower.retarget(corners[-1])
    follower.finish()
    return follower.run().reached


def squares(model, kit, count, rng, policy, draw, height=HEIGHT, **servos):
    rows = []
    for _ in range(count):
        twin = draw_twin(model, kit, rng, **servos)
        corners = draw_square(rng, height)
        with Loop(plug_in(twin)[0]) as loop:
            reacher = Reacher(loop, policy)
            reacher.reach(corners[0], tilt_deg=0)
            twin.trace.clear()
            reached = draw(reacher, corners)
        tips = np.array([snapshot["tip"] for snapshot in twin.trace])
        # From leaving the first corner until coming back to it.
        away = np.flatnonzero(np.linalg.norm(tips - corners[0], axis=1) > 0.005)
        drawing = tips[away[0] : away[-1]]
        slowest = np.linalg.norm(drawing[10:] - drawing[:-10], axis=1).min() / (10 * SNAPSHOT_TIME)
        seconds = len(drawing) * SNAPSHOT_TIME
        touched = any(snapshot["touching"] for snapshot in twin.trace)
        rows.append([off_square(drawing, corners).max(), slowest, seconds, reached, touched])
    stray, slowest, seconds, reached, touched = np.array(rows).T
    return (
        f"{(stray < 0.003).sum()} of {count} within 3 mm (median {np.median(stray) * 1000:.1f}, "
        f"worst {stray.max() * 1000:.1f} mm); {seconds.min():.1f} to {seconds.max():.1f} s; "
        f"never under {slowest.min() * 1000:.0f} mm/s over 0.2 s; {reached.sum():.0f} reported as "
        f"reached, {touched.sum():.0f} contacts"
    )
