"""The shipped so101 policy on the twin, judged by the twin's true state. The host is told nothing.

python benchmarks/on_twin.py --model so101.xml [PART...] [--kit VOLTS GAIN] [--count N]

Parts: targets, starts, far-starts, poses, three-boxes, eight-boxes, square, loose-square,
floor-square, stream, park, soak.
"""

import argparse
import tempfile
from contextlib import chdir
from functools import partial

import numpy as np
from baselines import controller
from judges.twin import TABLE
from twin_moves import among_boxes, chained, poses, squares, streamed, traced
from twin_rig import (
    KITS,
    SNAPSHOT_TIME,
    as_block,
    carry_home,
    draw_twin,
    plug_in,
    settled,
)

from armlet import Loop, Reacher, SafetyStop, load_arm
from armlet.app.bringup.park import park
from armlet.app.evaluate.hostile import with_random_boxes
from armlet.app.evaluate.problems import as_problems
from armlet.app.evaluate.soak import TICKS_PER_ARM, SoakResult, past_limits, torment
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.scene import box_distance
from armlet.controller.geometry.workspace import draw_targets
from armlet.controller.motion.settling import SETTLE_TIME

AS_IT_COMES = {"delay": 0.02, "backlash": 0.012}  # The twin's own defaults [s, rad].
TIMEOUT = 8.0  # [s]
LOW = 0.04  # A quarter of the targets lie under this height [m].
FIRST_TARGET = np.array([0.25, -0.1, 0.1])  # The one in docs/so101.md [m].
FIRST_TARGET_TIME = 5.0  # From opening the port [s].


def mixed_targets(count, rng):
    """Random targets, a quarter of them low."""
    pool = draw_targets(Shapes(load_arm("so101")), 40 * count, rng)
    is_low = pool[:, 2] < LOW
    low = -(-count // 4)
    return rng.permutation(np.concatenate([pool[is_low][:low], pool[~is_low][: count - low]]))


def targets(model, kit, count, rng, policy):
    return chained(model, kit, as_problems(mixed_targets(count, rng)), rng, policy, TIMEOUT)


def rest_pose(rng):
    """From the range that owners' limp arms read. The twin then settles from it by itself."""
    pan, roll = rng.uniform(-1, 1, 2) * rng.choice([0.02, 1.0])
    lift, elbow, wrist = np.radians(rng.uniform([-105, 96, 53], [-103, 103, 80]))
    return [pan, lift, elbow, wrist, roll, -0.1]


def starts(model, kit, count, rng, policy, first=None):
    """From rest to `target`, or to targets anywhere in the workspace."""
    times = []
    for target in mixed_targets(count, rng) if first is None else [first] * count:
        twin = draw_twin(model, kit, rng, pose=rest_pose(rng))
        start = twin.angles.round(2)
        arm, _ = plug_in(twin)
        try:
            with Loop(arm) as loop:
                outcome = Reacher(loop, policy).reach_checked(target, TIMEOUT)
                seconds = arm.clock.now() - SETTLE_TIME
        except SafetyStop as stop:
            print(f"  stopped from {start}: {stop}")
            continue
        if outcome.reached and settled(twin, target) and seconds < FIRST_TARGET_TIME:
            times.append(seconds)
        else:
            print(f"  late from {start}, {seconds:.1f} s: {outcome}")
    return (
        f"{len(times)} of {count} came to stay on a first target within {FIRST_TARGET_TIME:g} s; "
        f"median {np.median(times):.1f} s, slowest {max(times):.1f} s"
    )


def landing_speed(trace):
    """Of the tip over the 0.1 s before the arm first touches anything [m/s]; 0 if it never does."""
    first = next((i for i, snapshot in enumerate(trace) if snapshot["touching"]), 0)
    tips = np.array([snapshot["tip"] for snapshot in trace[max(first - 5, 0) : first + 1]])
    return np.linalg.norm(np.diff(tips, axis=0), axis=1).max(initial=0.0) / SNAPSHOT_TIME


def parks(model, kit, count, rng, policy):
    falls, speeds, times = [], [], []
    for target in mixed_targets(count, rng):
        twin = draw_twin(model, kit, rng)
        arm, link = plug_in(twin)
        with Loop(arm) as loop:
            Reacher(loop, policy).reach(target)
        twin.trace.clear()
        start = arm.clock.now()
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            if obstacle := park(plug_in(twin, link=link)[0], "twin"):
                print(f"  still holds at {twin.angles.round(2)}: {obstacle}")
                continue
        times.append(arm.clock.now() - start)
        speeds.append(landing_speed(twin.trace))
        released = twin.tip
        link.wait(3.0)
        falls.append(np.linalg.norm(twin.tip - released))
    return (
        f"{len(falls)} of {count} released, in at most {max(times):.0f} s; touched down at up to "
        f"{max(speeds) * 100:.1f} cm/s; the tip then moved up to {max(falls) * 1000:.1f} mm"
    )


def mesh_gap(twin, boxes):
    """From the true meshes' outermost vertices to the table and the boxes [m]."""
    data = twin.data
    points = np.concatenate(
        [
            vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            for geom, vertices in twin._hulls.items()
        ]
    )
    gaps = [box_distance(points.T, box, float).min() for box in boxes]
    return float(min([points[:, 2].min() - TABLE, *gaps]))


def judge(twin, spec, scene):
    touched = set().union(*(snapshot["touching"] for snapshot in twin.trace))
    twin.trace.clear()
    violations = [" on ".join(pair) for pair in touched]
    violations += ["limit"] * int(past_limits(spec, twin.angles[:5]).any())
    return mesh_gap(twin, scene.boxes), violations


def soak(model, kit, count, rng, policy):
    result = SoakResult()
    while result.ticks < count:
        spec = with_random_boxes(load_arm("so101"), rng)
        blocks = [as_block(box) for box in spec.keep_out]
        twin = draw_twin(model, kit, rng, blocks=blocks)
        arm, link = plug_in(twin, spec)
        carry_home(twin, arm, link)
        end = min(result.ticks + TICKS_PER_ARM, count)
        torment(arm, policy, partial(judge, twin, spec), rng, end, result)
    return (
        f"{result.ticks} ticks, {result.blocked} blocked; errands {dict(result.errands)}; "
        f"narrowest gap {result.nearest * 1000:.1f} mm; violations {dict(result.violations)}; "
        f"stops {result.stops}"
    )


PARTS = {
    "targets": (targets, 1000),
    "starts": (partial(starts, first=FIRST_TARGET), 34),
    "far-starts": (starts, 34),
    "poses": (poses, 1000),
    "three-boxes": (partial(among_boxes, boxes=3), 1000),
    "eight-boxes": (partial(among_boxes, boxes=8), 300),
    "square": (partial(squares, draw=traced, **AS_IT_COMES), 20),
    "loose-square": (partial(squares, draw=traced), 20),
    "floor-square": (partial(squares, draw=traced, height=0.01, **AS_IT_COMES), 20),
    "stream": (partial(squares, draw=streamed, **AS_IT_COMES), 20),
    "park": (parks, 10),
    "soak": (soak, 33_334),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--model", required=True, help="MuJoCo Menagerie's so101.xml")
    parser.add_argument("--kit", nargs=2, type=float, action="append", metavar=("VOLTS", "GAIN"))
    parser.add_argument("--count", type=int, help="for each kit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--policy", default="so101")
    parser.add_argument("--controller", choices=["policy", "rival", "mink"], default="policy")
    parser.add_argument("--alone", action="store_true", help="among boxes, plan no detours")
    args = parser.parse_args()
    policy = controller(args.controller, args.policy, load_arm("so101"))
    for name in args.parts:
        part, count = PARTS[name]
        if args.alone:
            part = partial(part, detours=False)
        for volts, gain in args.kit or KITS:
            rng = np.random.default_rng([args.seed, round(10 * volts), int(gain)])
            result = part(args.model, (volts, int(gain)), args.count or count, rng, policy)
            print(f"{name}, {volts:g} V, gain {gain:g}: {result}", flush=True)


if __name__ == "__main__":
    main()
