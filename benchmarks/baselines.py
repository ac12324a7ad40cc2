"""A policy beside the classical controllers, on the same chained targets.

python benchmarks/baselines.py ARM PORT [CONTROLLER...] [--task reach] [--episodes 1000] [--alone]

Controllers: policy, rival (the one that `eval` shows) and mink. With --alone, one that is stuck
gets no planned detour.
"""

import argparse

import numpy as np

from armlet import Loop, load_arm, load_policy, open_port
from armlet.app.evaluate.evaluation import Evaluation
from armlet.app.evaluate.playing import DETOURS, TIMEOUTS, play
from armlet.app.evaluate.problems import draw_problems
from armlet.controller.arm import STAY
from armlet.policies.arm.rival import Rival


class Reversals:
    """A listener that counts how often joints are sent against their last move."""

    def __init__(self, period):
        self.period = period
        self.count = self.seconds = self.last = 0

    def __call__(self, tick):
        move = tick.sent - STAY
        self.count += int((move * self.last < 0).sum())
        self.seconds += self.period * move.any()
        self.last = np.where(move, move, self.last)

    def __str__(self):
        return f"{self.count / self.seconds:.1f} reversals a second of motion"


def controller(name, policy, spec):
    if name == "mink":
        from mink_rival import Mink

        return Mink(spec)
    return Rival(spec) if name == "rival" else load_policy(policy)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("arm")
    parser.add_argument("port")
    parser.add_argument("controllers", nargs="*", default=["policy", "rival", "mink"])
    parser.add_argument("--task", choices=list(TIMEOUTS), default="reach")
    parser.add_argument("--boxes", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--tolerance", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--policy", help="default: the arm's own")
    args = parser.parse_args()

    spec = load_arm(args.arm)
    tolerance = args.tolerance or spec.control.tolerance
    detours = DETOURS[args.task] and not args.alone
    for name in args.controllers:
        policy = controller(name, args.policy or args.arm, spec)
        reversals = Reversals(spec.period)
        with (
            open_port(args.port, spec) as (arm, plant),
            Loop(arm, listeners=[reversals]) as loop,
        ):
            problems = draw_problems(
                spec, args.episodes, args.seed, None, args.task, args.boxes, arm
            )
            episodes = list(
                play(loop, plant, policy, problems, tolerance, TIMEOUTS[args.task], detours=detours)
            )
        row = Evaluation(spec, name, args.port, tolerance, True, episodes).summary()
        print(
            f"{args.arm} on {args.port}, {args.task}, {name}: {row['success']:.1%} of "
            f"{len(episodes)} in {row['mean_ticks']} ticks; table {row['table']:.1%}, body "
            f"{row['body']:.1%}, detours {row['detoured']:.1%}; {reversals}",
            flush=True,
        )


if __name__ == "__main__":
    main()
