"""The twin on a virtual clock, with the arm file that `calibrate --from-lerobot` makes for it."""

import numpy as np
from judges.twin import TABLE, Block, Twin
from msgspec.structs import replace

from armlet.controller.clock import VirtualClock
from armlet.controller.description.arm_file import load_arm
from armlet.controller.description.spec import Calibration
from armlet.controller.drivers.connect import connect

KITS = [(volts, gain) for volts in (5.0, 7.4, 12.0) for gain in (16, 32)]
TOLERANCE = 0.005  # [m]
SNAPSHOT_TIME = 0.02  # [s]
SETTLED_SNAPSHOTS = 25
DELAYS = (0.01, 0.04)  # [s]
BACKLASHES = np.radians([0.4, 1.2])


class TwinLink:
    """A `Link` to a twin."""

    def __init__(self, twin):
        self.twin = twin
        self.clock = VirtualClock()
        self.in_hand = None  # A pose in which a hand holds the arm.
        self._replies = b""

    def write(self, data):
        if self.in_hand is not None:
            self.twin.exchange(b"", self.clock.now())
            self.twin.place(self.in_hand)
        self._replies += self.twin.exchange(data, self.clock.now())

    def read(self, count, deadline):
        if len(self._replies) < count:
            self.clock.sleep_until(deadline)
        data = self._replies[:count]
        self._replies = self._replies[count:]
        return data

    def close(self):
        self._replies = b""

    def wait(self, seconds):
        """Let the twin run with no word from the host."""
        self.clock.sleep_until(self.clock.now() + seconds)
        self.write(b"")


def draw_twin(model, kit, rng, **options):
    """A twin of `kit` (volts, gain), with a random delay and backlash unless `options` say."""
    drawn = {"delay": rng.uniform(*DELAYS), "backlash": rng.uniform(*BACKLASHES)}
    return Twin(model, *kit, **drawn | options)


def as_block(box):
    """A keep-out box as a solid one for the twin."""
    x, y, _ = np.add(box.lower, box.upper) / 2
    size = tuple(np.subtract(box.upper, box.lower))
    return Block(x, y, size=size, lift=box.lower[2] - TABLE, fixed=True)


def plug_in(twin, arm="so101", link=None):
    """The arm and its link. The host knows only LeRobot's calibration, and what the servos say."""
    spec = load_arm(arm)
    joints = []
    for joint in spec.joints:
        entry = twin.calibration[joint.name]
        zero = (entry["range_min"] + entry["range_max"]) / 2
        joints.append(replace(joint, calibration=Calibration(zero, 1, entry["homing_offset"])))
    link = link or TwinLink(twin)
    return connect(replace(spec, joints=tuple(joints)), link), link


def contacts(trace):
    """The pairs of bodies that touch, once the arm has been clear of everything."""
    clear = next((i for i, snapshot in enumerate(trace) if not snapshot["touching"]), 0)
    return set().union(*(snapshot["touching"] for snapshot in trace[clear:]))


def settled(twin, target):
    tips = [snapshot["tip"] for snapshot in twin.trace[-SETTLED_SNAPSHOTS:]]
    return np.linalg.norm(np.subtract(tips, target), axis=1).max() < TOLERANCE


def carry_home(twin, arm, link):
    """Switch the arm on in its home pose, where a hand holds it until then."""
    home = [*arm.spec.column("home"), -0.1]
    link.in_hand = home
    arm.enable()
    link.in_hand = None
    link.wait(1.0)
    twin.trace.clear()
