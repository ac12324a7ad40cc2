"""How closely does the true tip follow a target that circles at 5 cm/s?

    python benchmarks/following.py [--runs 200] [--port mock] [--no-lead]

Each run starts from the rest pose, on a circle of random size, place and tilt that lies in the
workspace. The target moves from the first tick and is given once a tick. After 4 s to catch up,
the run passes only if the tip stays within 15 mm on every tick of a whole lap.
"""

import argparse
import math

import numpy as np

from armlet.app.drive.plan import choose_arm
from armlet.app.drive.ports import open_port
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.workspace import draw_targets, in_workspace, reachable
from armlet.controller.loop import Loop
from armlet.controller.motion.following import Follower
from armlet.controller.motion.reacher import Reacher
from armlet.controller.policy import load_policy

SPEED = 0.05  # [m/s]
WITHIN = 0.015  # [m]
CATCH_UP = 4.0  # [s]
RADII = (0.03, 0.08)  # [m]


def draw_circle(spec, rng):
    """The target's place [m] as a function of time [s], and the time of one lap."""
    turn = np.linspace(0, 2 * np.pi, 200)
    radius = rng.uniform(*RADII)
    while True:
        for centre in draw_targets(Shapes(spec), 20, rng):
            plane = radius * np.linalg.qr(rng.normal(size=(3, 2)))[0].T
            points = centre + np.stack([np.cos(turn), np.sin(turn)], axis=1) @ plane
            if in_workspace(spec, points).all() and (
                spec.workspace.all_reachable or reachable(spec, points).all()
            ):
                rate = SPEED / radius
                return (
                    lambda t, c=centre, p=plane, w=rate: (
                        c + np.array([math.cos(w * t), math.sin(w * t)]) @ p
                    ),
                    2 * np.pi / rate,
                )


def worst_error(policy, spec, port, seed, lead):
    place, lap = draw_circle(spec, np.random.default_rng(seed))
    worst = 0.0
    with open_port(port, spec, seed=seed) as (arm, plant), Loop(arm) as loop:
        reacher, start = Reacher(loop, policy), arm.clock.now()
        follower = Follower(reacher)
        while (time := arm.clock.now() - start) < CATCH_UP + lap:
            if time >= CATCH_UP:
                worst = max(worst, math.dist(plant.tip, place(time)))
            if lead:
                follower.retarget(place(time))
                follower.step()
            else:
                reacher.step(place(time))
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--policy", default="desk7")
    parser.add_argument("--port", default="mock", choices=["mock", "pybullet", "batched"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-lead", action="store_true", help="aim at the target itself")
    options = parser.parse_args()
    policy = load_policy(options.policy)
    spec = choose_arm(policy, None, options.port)
    seeds = range(options.seed, options.seed + options.runs)
    errors = np.array(
        [worst_error(policy, spec, options.port, seed, not options.no_lead) for seed in seeds]
    )
    median, rare = np.percentile(errors * 1000, [50, 95])
    print(
        f"{(errors < WITHIN).sum()} of {options.runs} runs stayed within {WITHIN * 1000:g} mm. "
        f"A run's worst error: median {median:.1f} mm, 95th percentile {rare:.1f} mm."
    )


if __name__ == "__main__":
    main()
