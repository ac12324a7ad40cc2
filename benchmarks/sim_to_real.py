"""desk7 over the mock port on random hobby servos that the host knows nothing of.

python benchmarks/sim_to_real.py [--servos 20] [--targets 100] [--randomised POLICY.onnx] [ROW...]

Rows: raw, compensated, randomised (needs a policy from `train --servos randomised`), identified.
"""

import argparse

import numpy as np
from msgspec.structs import replace

from armlet.app.bringup import identification
from armlet.app.drive.ports import open_port
from armlet.app.evaluate.problems import draw_problems
from armlet.app.evaluate.scoring import score
from armlet.controller.description.arm_file import load_arm
from armlet.controller.loop import Loop
from armlet.controller.policy import load_policy
from armlet.sim.physics.servo_draws import hobby_servos

TOLERANCE = 0.005


def identified(spec, truth, recovered):
    with open_port("mock", spec, truth=truth) as (arm, _), Loop(arm) as loop:
        motion = identification.motion_of(spec, identification.wiggle(loop))
        seconds = arm.clock.now()
    found = identification.identify(spec, motion)
    delay = np.abs(found.figures.delay - truth.servo.delay).max()
    lag = np.abs(found.figures.lag / truth.servo.lag - 1).max()
    recovered.append((delay, lag, seconds))
    return identification.fitted_spec(spec, found)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", default=["raw", "compensated", "identified"])
    parser.add_argument("--servos", type=int, default=20)
    parser.add_argument("--targets", type=int, default=100, help="per servo")
    parser.add_argument("--policy", default="desk7")
    parser.add_argument("--randomised")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    spec, rng = load_arm("desk7"), np.random.default_rng(args.seed)
    truths = [hobby_servos(spec, rng) for _ in range(args.servos)]
    for row in args.rows:
        policy = load_policy(args.randomised if row == "randomised" else args.policy)
        episodes, recovered, shares = [], [], []
        for seed, truth in enumerate(truths):
            host = identified(spec, truth, recovered) if row == "identified" else spec
            if row == "raw":
                host = replace(spec, control=replace(spec.control, compensate=False))
            targets = draw_problems(spec, args.targets, seed)
            result = score(policy, row, host, "mock", targets, TOLERANCE, truth=truth, seed=seed)
            episodes += result.episodes
            shares.append(result.summary()["success"])
        total = replace(result, episodes=episodes).summary()
        print(
            f"{row}: {total['success']:.2%} of {len(episodes)} settled (worst servo "
            f"{min(shares):.0%}), in {(total['mean_ticks'] or np.nan) * spec.period:.2f} s; "
            f"table {total['table']:.2%}, body {total['body']:.2%}",
            flush=True,
        )
        if recovered:
            delay, lag, seconds = np.array(recovered).T
            good = ((delay <= 0.01) & (lag <= 0.2)).sum()
            print(
                f"  every joint's delay within 10 ms and lag within 20% on {good} of {len(lag)}; "
                f"worst {delay.max() * 1000:.1f} ms and {lag.max():.0%}; "
                f"{seconds.max():.1f} s of arm time"
            )


if __name__ == "__main__":
    main()
