"""One learner's time to a score on one task, on one core. Prints a JSON line.

python benchmarks/race.py TASK LEARNER [--seed N] [--limit SECONDS] [--set KEY=VALUE ...]

The time is the process's CPU time while learning; start-up and evaluations are left out.
"""

import argparse
import ast
import json
import os
import time
import warnings

import gymnasium
import numpy as np
from judges import referee

from armlet.controller.description.arm_file import load_arm
from armlet.controller.steering.stepping import step_size
from armlet.policies.arm.environment import LearnerEnv
from armlet.sim.tasks.reach import ReachTask

TOLERANCE = 0.02  # [m]
GOALS = {"pybullet": 0.95, "batched": 0.95, "InvertedDoublePendulum-v4": 9300, "Reacher-v4": -4.5}
ARM_TASKS = ("pybullet", "batched")
GROWTH = 1.08  # Evaluations come at steps this far apart, so every learner is timed as finely.


def arm_scorer():
    """The share of iiwa episodes that hit: screened on the batched model, then by the referee."""
    spec = load_arm("iiwa")
    screen = LearnerEnv(ReachTask(spec, 300, tolerance=TOLERANCE), 300, spec)

    def score(act):
        if (share := screen.hit_rate(act, 1)) < GOALS["batched"] - 0.04:
            return share

        def policy(observation):
            distance = np.linalg.norm(screen.chain.tip(observation[:7]) - observation[7:])
            return act(observation[None])[0], step_size(spec.control, distance)

        return referee.score(policy, TOLERANCE, 300, 0)["success"]

    return score


def gym_scorer(name):
    """The mean return of the greedy policy over the same seeded episodes."""
    count = 50 if name.startswith("Reacher") else 10
    env = gymnasium.make_vec(name, count, "sync")

    def score(act):
        observation, returns, playing = env.reset(seed=10**6)[0], np.zeros(count), np.ones(count)
        while playing.any():
            observation, reward, terminated, truncated, _ = env.step(act(observation.astype("f")))
            returns += reward * playing
            playing *= ~(terminated | truncated)
            if count == 10 and (terminated & (returns < 9000)).any():
                break  # One fall already rules out the goal.
        return returns.mean()

    return score


def ours(task, seed, changes, steps, features):
    """Returns (learn up to a number of steps, act greedily), with the defaults for `steps`."""
    from msgspec.structs import replace

    from armlet.app.train.learning import SAC_DEFAULTS, LearnSettings, make_env
    from armlet.policies.arm.learner import ReachLearner
    from armlet.policies.arm.settings import ReachSacSettings, ReachSettings
    from armlet.policies.budget import Budget
    from armlet.policies.gym.copies import Copies
    from armlet.policies.gym.learner import GymSac, discount_for

    if task in ARM_TASKS:
        sac = ReachSacSettings(**changes)
        settings = ReachSettings(task="reach", sim=task, steps=steps, features=features, sac=sac)
        learner = ReachLearner(load_arm("iiwa"), settings, seed)
        steps = learner.run_settings.steps
    else:
        settings = LearnSettings(env=task)
        envs = [make_env(settings) for _ in range(settings.envs)]
        sac = replace(settings.sac, gamma=discount_for(envs[0].spec.max_episode_steps), **changes)
        learner, steps = GymSac(Copies(envs, None), sac, seed), SAC_DEFAULTS["steps"]
    rounds = learner.run(Budget(steps))

    def learn(until):
        while learner.steps < until:
            next(rounds)

    return learn, learner.act_greedily


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=GOALS)
    parser.add_argument("learner", choices=["armlet", "sb3-sac", "sb3-ppo", "sbx-sac"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=150.0)
    parser.add_argument("--steps", type=int, help="armlet's budget on the arm, as for `train`")
    parser.add_argument("--features", help="armlet's, as for `train`")
    parser.add_argument("--core", type=int)
    parser.add_argument("--set", nargs="*", default=[])
    args = parser.parse_args()
    if args.core is not None:
        os.sched_setaffinity(0, {args.core})
    warnings.simplefilter("ignore")
    changes = {k: ast.literal_eval(v) for k, v in (pair.split("=") for pair in args.set)}
    if args.learner == "armlet":
        learn, act = ours(args.task, args.seed, changes, args.steps, args.features)
    else:
        from peers import peer

        learn, act = peer(args.learner, args.task, args.seed, changes)
    score = arm_scorer() if args.task in ARM_TASKS else gym_scorer(args.task)

    steps, seconds, latest = 2000, 0.0, -np.inf
    while latest < GOALS[args.task] and seconds < args.limit:
        steps, start = int(steps * GROWTH), time.process_time()
        try:
            learn(steps)
        except StopIteration:
            break
        seconds += time.process_time() - start
        latest = float(score(act))
    result = {"task": args.task, "learner": args.learner, "seed": args.seed, "set": args.set}
    result |= {"seconds": round(seconds, 2), "steps": steps, "score": round(latest, 3)}
    print("\n" + json.dumps({**result, "reached": latest >= GOALS[args.task]}), flush=True)


if __name__ == "__main__":
    main()
