"""A mock servo bus with its true arm, for the tests of the bus driver and of bring-up."""

import threading
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.bus.arm import BusArm
from armlet.sim.mock.devices import mock_calibrated
from armlet.sim.mock.dynamixel import DynamixelDevice
from armlet.sim.mock.feetech import FeetechDevice
from armlet.sim.mock.link import MockLink
from armlet.sim.mock.pty import PtyServer
from armlet.sim.plant import Plant

KINDS = ("feetech", "dynamixel")


def bus_spec(kind, arm="so101"):
    spec = load_arm(arm)
    return mock_calibrated(replace(spec, driver=replace(spec.driver, kind=kind)))


class Rig(MockLink):
    """A link that keeps what was sent, and lets a test tamper with either direction."""

    def __init__(self, spec, faults=(), spare=None, kit=None, physics="batched"):
        self.spec = bus_spec(spec) if isinstance(spec, str) else spec
        self.plant = Plant(self.spec, physics)
        if self.spec.driver.kind == "feetech":
            device = FeetechDevice(self.plant, spare, kit)
        else:
            device = DynamixelDevice(self.plant, spare or ())
        super().__init__(device, faults)
        self.servos, self.dialect = self.device.servos, self.device.dialect
        self.sent, self.reads = [], 0
        self.on_request = self.on_reply = lambda data: data

    def write(self, data):
        self.sent.append(data)
        super().write(self.on_request(data))

    def read(self, count, deadline):
        self.reads += deadline > self.clock.now()
        data = super().read(count, deadline)
        return self.on_reply(data) if data else data

    def instructions(self):
        return [self.dialect.parse(frame)[0][0][1][0] for frame in self.sent]

    def wait(self, seconds):
        self.clock.sleep_until(self.clock.now() + seconds)
        self.device.exchange(b"", self.clock.now())

    def run(self, arm, ticks, action=1, size=0.02):
        for _ in range(ticks):
            arm.read()
            arm.step(np.broadcast_to(action, len(self.spec.joints)), size)
            self.wait(self.spec.period)
        return arm.read()

    def holding(self):
        """An enabled arm that has settled in its home pose."""
        self.plant.place(self.spec.column("home"))
        arm = BusArm(self.spec, self)
        arm.enable()
        self.run(arm, 10)
        return arm


@contextmanager
def served(device, faults=()):
    """Serve `device` on a pty in real time, and yield the pty's path."""
    server, stop = PtyServer(device, faults), threading.Event()
    thread = threading.Thread(target=server.serve, args=(stop,))
    thread.start()
    try:
        yield server.path
    finally:
        stop.set()
        thread.join()
        server.close()
