"""The control loop beside its plain rivals, on seven Feetech servos mocked at their true baud.

python benchmarks/control_loop.py cost                     CPU a tick, start-up and memory
python benchmarks/control_loop.py lateness [--seconds S]   at 100 Hz, beside a bare sleeping loop
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles

TICKS, REPEATS = 200, 5
# Far apart, and switched before the arm arrives, so that every tick runs the policy and the guard.
TARGETS = [(0.15, 0.25, 0.1), (0.15, -0.25, 0.25)]
SWITCH_TIME = 1.0  # [s]


def report(**figures):
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps({**figures, "megabytes": int(peak) / 1024}))


def percentile_99(values):
    return quantiles(values, n=100)[-1]


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def ours(port, folder, ticks):
    import numpy as np

    import armlet

    lateness, memory = np.ones(ticks), []
    record = Path(folder, f"{time.monotonic()}.mcap")
    with armlet.reaching("desk7", port, Path(folder, "arm.toml"), record=record) as reacher:
        targets, every = cycle(np.array(TARGETS)), round(SWITCH_TIME / reacher.loop.spec.period)
        reacher.step(target := next(targets))
        first, start = time.monotonic(), time.process_time()
        for index in range(ticks):
            target = target if index % every else next(targets)
            lateness[index] = reacher.step(target).lateness
            if index in (ticks // 10, ticks - 1):
                memory.append(resident())
    cpu = (time.process_time() - start) / ticks
    report(first=first, cpu=cpu, p99=percentile_99(lateness.tolist()), growth=memory[1] - memory[0])


def plain(port, folder, ticks):
    """What a user would write: no guard, no supervisor and no recording."""
    import numpy as np
    import torch
    from scservo_sdk import GroupSyncRead, PortHandler, sms_sts
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    model, handler = PPO.load(Path(folder, "peer.zip")), PortHandler(port)
    handler.setBaudRate(1_000_000)
    bus, ids = sms_sts(handler), range(1, 8)
    reader = GroupSyncRead(bus, 56, 2)
    for servo in ids:
        reader.addParam(servo)
    home, deadline = None, time.monotonic()
    for index in range(ticks + 1):
        time.sleep(max(deadline - time.monotonic(), 0))
        deadline += 0.05
        reader.txRxPacket()
        counts = np.array([reader.getData(servo, 56, 2) for servo in ids])
        home = counts if home is None else home
        observation = np.append((counts - 2048) * np.pi / 2048, TARGETS[0])
        action = model.predict(observation, deterministic=True)[0]
        for servo, goal in zip(ids, home + 26 * (action - 1), strict=True):
            bus.SyncWritePosEx(servo, int(goal), 1000, 50)
        bus.groupSyncWrite.txPacket()
        bus.groupSyncWrite.clearParam()
        if index == 0:
            first, start = time.monotonic(), time.process_time()
    report(first=first, cpu=(time.process_time() - start) / ticks)


def bare(_port, _folder, ticks):
    lateness, deadline = [], time.monotonic()
    for _ in range(ticks):
        deadline += 0.01
        time.sleep(max(deadline - time.monotonic(), 0))
        lateness.append(late := time.monotonic() - deadline)
        deadline += (
            late if late > 0.0025 else 0
        )  # As our loop does, so that one hiccup counts once.
    report(p99=percentile_99(lateness))


@contextmanager
def mock_arm(rate):
    from armlet.controller.description.arm_file import edit_arm

    with tempfile.TemporaryDirectory() as folder:
        with edit_arm(Path(folder, "true.toml"), like="desk7") as arm:
            arm["driver"]["kind"] = "feetech"
            arm["control"].update(rate=rate, max_step=0.8 / rate, step_gain=36 / rate)
        command = [sys.executable, "-m", "armlet", "mock", "--fault", "baud"]
        command += ["--arm", f"{folder}/true.toml", "--out", f"{folder}/arm.toml"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as mock:
            try:
                yield mock.stdout.readline().decode().strip(), folder
            finally:
                mock.terminate()


def launch(loop, port, folder, ticks):
    code = f"from control_loop import {loop}; {loop}({port!r}, {folder!r}, {ticks})"
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, stdout=subprocess.PIPE
    )


def cost():
    import gymnasium
    from stable_baselines3 import PPO

    runs = {"ours": [], "plain": []}
    with mock_arm(20) as (port, folder):
        env = gymnasium.make("armlet.sim.envs:armlet/Reach-v0")
        PPO("MlpPolicy", env, policy_kwargs={"net_arch": [128, 128]}).save(f"{folder}/peer.zip")
        for loop in list(runs) * REPEATS:
            start = time.monotonic()
            run = json.loads(launch(loop, port, folder, TICKS).communicate()[0])
            runs[loop].append((run["cpu"] * 1000, run["first"] - start, run["megabytes"]))
    for index, what in enumerate(("CPU a tick [ms]", "start to first command [s]", "peak [MB]")):
        mine, theirs = (median(run[index] for run in runs[loop]) for loop in runs)
        print(f"{what}: armlet {mine:.3g}, plain loop {theirs:.3g}, {theirs / mine:.1f}×")


def lateness(seconds):
    with mock_arm(100) as (port, folder):
        loops = [launch(loop, port, folder, int(seconds * 100)) for loop in ("ours", "bare")]
        mine, floor = (json.loads(loop.communicate()[0]) for loop in loops)
    print(
        f"p99 lateness over {seconds:g} s [ms]: armlet {mine['p99'] * 1000:.3f}, bare loop "
        f"{floor['p99'] * 1000:.3f}; memory grew {mine['growth']:.2f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measure", choices=["cost", "lateness"])
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    cost() if args.measure == "cost" else lateness(args.seconds)
