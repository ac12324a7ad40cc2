"""Host CPU time of one read and one step of seven bus servos, on a pty served by another process.

python benchmarks/wire/tick.py
"""

import multiprocessing
import threading
import time

import numpy as np
from msgspec.structs import replace

from armlet.app.drive.ports import open_port
from armlet.controller.description.arm_file import load_arm
from armlet.sim.mock.devices import make_device, mock_calibrated
from armlet.sim.mock.pty import PtyServer
from armlet.sim.plant import Plant

TICKS, REPEATS = 400, 5


def measure(kind):
    spec = load_arm("desk7")
    spec = mock_calibrated(replace(spec, driver=replace(spec.driver, kind=kind)))
    server = PtyServer(make_device(Plant(spec, "batched")))
    process = multiprocessing.get_context("fork").Process(
        target=server.serve, args=(threading.Event(),), daemon=True
    )
    process.start()
    actions, times = [np.full(7, 0), np.full(7, 2)], []
    with open_port(server.path, spec) as (arm, _):
        arm.enable()
        for _ in range(REPEATS):
            start = time.process_time()
            for tick in range(TICKS):
                assert arm.read().enabled
                arm.step(actions[tick % 2], 0.01)
            times.append((time.process_time() - start) / TICKS)
    process.terminate()
    server.close()
    return np.median(times)


if __name__ == "__main__":
    for kind in ("feetech", "dynamixel"):
        print(f"{kind}: {measure(kind) * 1e6:.0f} µs of CPU a tick")
