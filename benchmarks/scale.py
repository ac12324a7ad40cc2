"""CPU time and peak memory of whole commands, on usual inputs and on far larger ones.

python benchmarks/scale.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from armlet import load_arm
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.workspace import draw_targets

SWEEP = """command = "learn"
seeds = {seeds}
metric = "mean_return"
[settings]
env = "FrozenLake-v1"
algo = "sarsa"
steps = 2000
episodes = 10
"""


def timed(label, command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "armlet", *command.split()], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, status = usage.ru_utime + usage.ru_stime, os.waitstatus_to_exitcode(status)
    print(f"{label}: {seconds:.2f} s, {usage.ru_maxrss / 1024:.0f} MB, exit {status}", flush=True)


def snake(joints):
    """A URDF of a 0.45 m arm: a turning base, then joints that bend and twist in turn."""
    length, parts = 0.45 / joints, ['<robot name="snake"><link name="l0"/>']
    for i in range(1, joints + 1):
        axis = "0 0 1" if i == 1 or (i % 3 == 0 and joints > 3) else "0 1 0"
        parts.append(
            f'<link name="l{i}"/><joint name="j{i}" type="revolute"><parent link="l{i - 1}"/>'
            f'<child link="l{i}"/><origin xyz="0 0 {length}"/><axis xyz="{axis}"/>'
            '<limit lower="-1.9" upper="1.9" effort="3" velocity="4"/></joint>'
        )
    return "".join(parts) + (
        f'<link name="tip"/><joint name="end" type="fixed"><parent link="l{joints}"/>'
        f'<child link="tip"/><origin xyz="0 0 {length}"/></joint></robot>'
    )


def main():
    timed("--help", "--help")
    for joints in (3, 12):
        Path(f"{joints}.urdf").write_text(snake(joints))
        timed(f"new, {joints} joints", f"new {joints}.toml --urdf {joints}.urdf")
        timed(
            f"train, {joints} joints",
            f"train --arm {joints}.toml --task reach --steps 300000 --out {joints}",
        )
        print("  ", Path(f"{joints}/result.json").read_text()[:100])
    for count in (100, 100_000):
        # The last row is bad, so the whole list is read and checked, and nothing moves.
        points = draw_targets(Shapes(load_arm("so101")), 1000, np.random.default_rng(0))
        np.savetxt("targets.csv", [*np.resize(points, (count, 3)), [0.1, 0, 9]], delimiter=",")
        timed(f"run, checking {count} targets", "run so101 --port batched --targets targets.csv")
    for seconds in (60, 3600):
        hold = f"--target 0.25 0 0.2 --dwell {seconds} --record {seconds}.mcap"
        timed(f"run, recording {seconds} s", f"run desk7 --port batched {hold}")
        timed(f"report on {seconds} s", f"report {seconds}.mcap")
    for trials in (10, 100):
        Path("sweep.toml").write_text(SWEEP.format(seeds=list(range(trials))))
        timed(f"sweep, {trials} trials", f"sweep sweep.toml --out sweep{trials}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
