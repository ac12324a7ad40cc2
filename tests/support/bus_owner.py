"""A person at the terminal and the arm, who does what the words of each prompt say."""

import json
import re
from contextlib import nullcontext

import numpy as np
from bus_rig import Rig
from msgspec.structs import replace

from armlet.app.bringup.calibration.refine import MARKS, contact_ball
from armlet.controller.description.arm_file import edit_arm
from armlet.controller.drivers.bus.feetech import MAX_POSITION, MIN_POSITION, OFFSET
from armlet.controller.drivers.encoders import COUNT
from armlet.controller.geometry.collision import Shapes

PORT = "/dev/ttyACM0"
TOWARDS = {
    **{"forward": (1, 0, 0), "back": (-1, 0, 0), "left": (0, 1, 0), "right": (0, -1, 0)},
    **{"up": (0, 0, 1), "down": (0, 0, -1), "above": (0, 0, 1), "below": (0, 0, -1)},
    **{"front": (1, 0, 0), "behind": (-1, 0, 0)},
}


def plug_in(monkeypatch, rig, keyboard=None):
    """Make every serial port lead to `rig`, and the terminal to `keyboard`."""
    for module in ("drive.ports", "bringup.scan"):
        monkeypatch.setattr(f"armlet.app.{module}.SerialLink", lambda port, baud: Cable(rig, baud))
    if keyboard:
        monkeypatch.setattr(
            "armlet.app.bringup.keyboard._open_terminal", lambda: nullcontext(keyboard)
        )
    return rig


class Cable:
    """A link that is no MockLink, and on which only the arm's own baud gets through."""

    def __init__(self, rig, baud):
        rig.wait(1.0)  # Between two commands.
        self.clock, self.read, self.close = rig.clock, rig.read, rig.close
        self.write = rig.write if baud == rig.spec.driver.baud else lambda data: None


def write_arm(path, spec, like="so101"):
    """An arm file with the driver and the calibration of `spec`."""
    with edit_arm(path, like=like) as document:
        document["driver"]["kind"] = spec.driver.kind
        for table, joint in zip(document["joints"], spec.joints, strict=True):
            if found := joint.calibration:
                table["calibration"] = {"zero": found.zero, "sign": found.sign}
    return path


def with_zeros(spec, shifts):
    """`spec` with each zero moved by `shifts` [rad]."""
    joints = [
        replace(joint, calibration=replace(old := joint.calibration, zero=old.zero + shift / COUNT))
        for joint, shift in zip(spec.joints, np.array(shifts).tolist(), strict=True)
    ]
    return replace(spec, joints=tuple(joints))


def calibrate_as_lerobot(rig, path, error=0.0):
    """Leave in the servos and at `path` what LeRobot would, its mid-range `error` [rad] off."""
    entries, errors = {}, np.broadcast_to(error, len(rig.spec.joints))
    for joint, number, off in zip(rig.spec.joints, rig.spec.ids, errors, strict=True):
        offset = round(joint.calibration.zero + off / COUNT) - 2047
        half = round((joint.upper - joint.lower + 0.2) / 2 / COUNT)
        entries[joint.name] = {"id": number, "drive_mode": 0, "homing_offset": offset}
        entries[joint.name] |= {"range_min": 2047 - half, "range_max": 2047 + half}
    if "wrist_roll" in entries:  # LeRobot does not sweep it.
        entries["wrist_roll"] |= {"range_min": 0, "range_max": 4095}
    store_lerobot(rig, entries)
    path.write_text(json.dumps(entries, indent=4))
    return entries


def store_lerobot(rig, entries):
    registers = {"homing_offset": OFFSET, "range_min": MIN_POSITION, "range_max": MAX_POSITION}
    for name, number in zip(rig.spec.names, rig.spec.ids, strict=True):
        for key, register in registers.items():
            rig.servos[number].preset(register, entries[name][key])


class Typist:
    """Presses the given keys, a batch a call. A callable among them is run instead."""

    def __init__(self, *batches):
        self.batches, self.said = list(batches), []

    def keys(self, timeout):
        batch = self.batches.pop(0) if self.batches else "q"
        return (batch() or []) if callable(batch) else batch.split()

    def say(self, text):
        self.said.append(text)

    def show(self, text):
        self.shown = text


class Owner(Typist):
    """Holds the zero pose `pose_error` [rad] off, and touches marks `hand_error` [m] off."""

    def __init__(self, rig: Rig, pose_error=0.0, hand_error=0.001, seed=0):
        super().__init__()
        self.rig, self.spec, self.shapes = rig, rig.spec, Shapes(rig.spec)
        self.chain, self.rng = self.shapes.chain, np.random.default_rng(seed)
        self.pose_error, self.hand_error = pose_error, hand_error
        self.lower, self.upper = self.spec.column("lower"), self.spec.column("upper")
        self.stops = np.array([self.lower - 0.1, self.upper + 0.1])
        self.confused_about, self.targets, self.touches = None, [], 0
        self._pose = rig.plant.angles

    def say(self, text):
        super().say(text)
        if text.startswith("Hold the arm"):
            self.move(np.zeros_like(self.lower) + self.pose_error, "enter")
        elif found := re.match(r"(\w+): from the zero pose turn it (.*?) (\w+), as far", text):
            self.turn(*found.groups())
        elif found := re.match(r"Turn (\w+) to the middle of its travel", text):
            middle = (self.lower + self.upper) / 2
            turned = np.array(self.spec.names) == found[1]
            self.move(np.where(turned, middle, self.rig.plant.angles), "enter")
        elif "y takes this pose" in text:
            self.batches += ["", "y"]
        elif "the other way. Enter" in text and "mark" not in text:
            self.sweep(self._joint, -self._way)
        elif text.startswith("Lower the arm"):
            self.move(self.spec.rest, "enter")
        elif found := re.search(r"about ([\d, ]+) cm out", text):
            sloppy = np.array(found[1].split(","), float) / 100 + self.rng.normal(0, 0.005, 3)
            self.marks = dict(zip(MARKS, sloppy, strict=True))
        elif found := re.match(r"Put the tip on the (\w+) mark, (.*)", text):
            self.touch(*found.groups())
        elif text.startswith("Up/down"):
            self.batches += ["2", *["right"] * 10]
        elif text.startswith("Guide the tip"):
            for pose in self.targets:
                self.move(pose, "enter")
        elif found := re.search(r"[Pp]ress ([rw])\b|(y) saves", text):
            self.batches += ["", found[1] or found[2]]

    def move(self, pose, key):
        for step in np.linspace(self._pose, pose, 9):
            self.batches.append(lambda step=step: self.place(step))
        self.batches.append(key)
        self._pose = pose

    def place(self, pose):
        assert not self.rig.plant.powered.any()
        self.rig.plant.place(pose)

    def turn(self, name, how, word):
        self._joint = joint = self.spec.names.index(name)
        nudged = np.eye(len(self.lower))[joint] * 0.01
        if "tip" in how:
            effect = self.chain.tip(nudged) - self.chain.tip(0 * nudged)
        else:  # Seen from where its axis points, a positive turn is anticlockwise.
            effect = self.chain.axes(self.chain.frames(nudged))[:, joint]
        self._way = np.sign(effect @ TOWARDS[word]) * (-1 if name == self.confused_about else 1)
        self.sweep(joint, self._way)

    def sweep(self, joint, way):
        pose = np.zeros_like(self.lower)
        pose[joint] = self.stops[int(way > 0), joint]
        self.move(pose, "enter")

    def touch(self, mark, posture):
        centre, radius = contact_ball(self.spec)
        chain, ball = self.chain, self.chain.attach([len(self.lower) - 1], [centre])
        point = np.array([self.marks[mark], 0, self.spec.table.height + radius])
        point += self.rng.normal(0, self.hand_error, 3)
        # The first joint starts near home, as nobody reaches over backwards to a mark.
        poses = self.rng.uniform(self.lower, self.upper, (60, len(self.lower)))
        poses[:, 0] *= 0.3
        for _ in range(30):
            frames = chain.frames(poses)
            error, levers = point[:, None] - chain.locate(frames, ball), chain.jacobian(frames)
            change = levers.mT @ np.linalg.solve(levers @ levers.mT + 1e-4 * np.eye(3), error)
            poses = (poses + change[..., 0].clip(-0.4, 0.4)).clip(self.lower, self.upper)
        sunk = -4 * self.hand_error - 0.001
        possible = (abs(error).max(axis=(1, 2)) < 1e-4) & (self.shapes.clearance(frames) > sunk)
        wrist = chain.origins(frames)[possible, :, -1]
        choice = self.rng.integers(len(wrist))
        if "upright" in posture or "flat" in posture:
            choice = (wrist[:, 2] * (1 if "upright" in posture else -1)).argmax()
        self.touches += 1
        self.batches += [lambda: self.place(poses[possible][choice]), "enter"]
