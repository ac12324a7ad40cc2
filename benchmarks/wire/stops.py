"""How soon the setpoint freezes: on the virtual clock, and on a pty after the host's kill -9.

python benchmarks/wire/stops.py
"""

import multiprocessing
import threading
import time
from contextlib import closing, suppress

import numpy as np
from msgspec.structs import replace

from armlet.app.drive.ports import open_link, open_port
from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.connect import connect
from armlet.controller.errors import SafetyStop
from armlet.controller.loop import Loop
from armlet.firmware.protocol import STOPPED
from armlet.sim.mock.devices import mock_calibrated
from armlet.sim.mock.pico import PicoDevice
from armlet.sim.mock.pty import PtyServer
from armlet.sim.plant import Plant

DESK7 = mock_calibrated(load_arm("desk7"))
FULL_SPEED = np.array([2, 1, 1, 1, 1, 1, 1]), DESK7.control.max_step
ONSETS = np.arange(0.6, 0.65, 0.005)  # Across one tick [s].
KILLS = 10


def stop_times(driver: str, fault: str, onset: float) -> tuple[float, float]:
    """From the fault to the last step that arrived, and to the end of the run [s]."""
    spec = load_arm("desk7")
    spec = mock_calibrated(replace(spec, driver=replace(spec.driver, kind=driver)))
    with open_link("mock", spec, physics="batched") as link:
        arm, plant = connect(spec, link), link.device.plant
        with suppress(SafetyStop), Loop(arm) as loop:
            link.inject(f"{fault}:at={onset}")
            onset += arm.clock.now()
            while True:
                goal = plant.goal.copy()
                loop.tick(lambda _: FULL_SPEED)
                if (plant.goal != goal).any():
                    last_step = arm.clock.now()
        return max(last_step - onset, 0.0), arm.clock.now() - onset


def host(port: str, moving) -> None:
    with open_port(port, DESK7) as (arm, _), Loop(arm) as loop:
        while loop.tick(lambda _: FULL_SPEED).index < 1000:
            moving.set()


def latch_time(pause: float) -> float:
    """From kill -9 to the board's refusing steps [s]."""
    device, stop = PicoDevice(Plant(DESK7, "batched")), threading.Event()
    processes = multiprocessing.get_context("spawn")
    with closing(PtyServer(device)) as server:
        (thread := threading.Thread(target=server.serve, args=(stop,))).start()
        try:
            process = processes.Process(
                target=host, args=(server.path, moving := processes.Event())
            )
            process.start()
            moving.wait()
            time.sleep(pause)
            process.kill()
            killed = time.monotonic()
            while device.core.state != STOPPED:
                time.sleep(0.001)
            return time.monotonic() - killed
        finally:
            stop.set()
            thread.join()


if __name__ == "__main__":
    for fault in ("unplug", "jam"):
        for driver in ("pico", "feetech", "dynamixel"):
            frozen, ended = np.max([stop_times(driver, fault, at) for at in ONSETS], axis=0)
            print(
                f"{fault}, {driver}: last step after {frozen:.3f} s, run ended after {ended:.3f} s"
            )
    times = [latch_time(0.3 + 0.005 * kill) for kill in range(KILLS)]
    print(f"kill -9, pico: latched after {min(times):.3f} to {max(times):.3f} s")
