"""Everything in docs/benchmarks.md, in one run. Linux only. Takes about an hour on two cores.

python benchmarks/bench.py [races] [simulators] [train] [loop]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from statistics import median

HERE = Path(__file__).parent
SEEDS = (0, 1, 2)
LIMITS = {"pybullet": 70, "batched": 20, "InvertedDoublePendulum-v4": 60, "Reacher-v4": 60}  # [s]
PEERS = ("sbx-sac", "sb3-sac", "sb3-ppo")
OURS = "armlet --features landing"  # As in `train` below. Only the arm has features.
# The peers are tuned for 95% alone, and so is this.
TUNED = "armlet --steps 20000 --set hidden=(32,) rate=0.01 gamma=0.5 lookahead=1"


def last_json(*command):
    printed = subprocess.run([sys.executable, *map(str, command)], capture_output=True, check=True)
    return json.loads(printed.stdout.splitlines()[-1])


def races():
    """Each learner gets one core to itself. Runs that miss their limit count as slower than it."""
    cores = SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def race(task, learner, seed):
        options = ["--seed", seed, "--limit", LIMITS[task], "--core", core := cores.get()]
        try:
            result = last_json(HERE / "race.py", task, *learner.split(), *options)
        finally:
            cores.put(core)
        return result["seconds"] if result["reached"] else float("inf")

    with ThreadPoolExecutor(cores.qsize()) as pool:
        runs = {
            (task, learner): [pool.submit(race, task, learner, seed) for seed in SEEDS]
            for task in LIMITS
            for learner in (OURS, *[TUNED] * (task == "batched"), *PEERS)
        }
        for (task, learner), futures in runs.items():
            times = [future.result() for future in futures]
            print(f"{task}, {learner}: median {median(times):.3g} s of {times}", flush=True)


def simulators():
    import numpy as np

    from armlet.sim.tasks.reach import ReachVectorEnv

    for sim, arms in (("pybullet", 1), ("batched", 256), ("batched", 1024), ("batched", 2048)):
        ticks = 2000 if arms == 1 else 500
        env, rng = ReachVectorEnv(arms, "iiwa", sim), np.random.default_rng(0)
        env.reset(seed=0)
        start = time.perf_counter()
        for actions in rng.integers(0, 3, (ticks, arms, 7)):
            env.step(actions)
        print(f"{sim}, {arms} arms: {arms * ticks / (time.perf_counter() - start):,.0f} steps/s")


def train():
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            command = ["-m", "armlet", "train", "--arm", "iiwa", "--seed", str(seed)]
            command += ["--set", "features=landing"]
            start = time.perf_counter()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen([sys.executable, *command, "--out", folder], **quiet)
            megabytes = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
            seconds, policy = time.perf_counter() - start, Path(folder, "policy.onnx")
            score = last_json(HERE / "judges" / "referee.py", policy, "--episodes", 5000)
        print(f"train, seed {seed}: {seconds:.1f} s, {megabytes:.0f} MB, {score}", flush=True)


def loop():
    for measure in ("cost", "lateness"):
        subprocess.run([sys.executable, HERE / "control_loop.py", measure], check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (races, simulators, train, loop)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    args = parser.parse_args()
    for name in args.parts:
        parts[name]()
