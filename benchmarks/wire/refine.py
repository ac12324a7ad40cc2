"""Where the true tip lands before and after `calibrate --refine`, with every zero 3° off.

A simulated hand makes the touches, 1 mm off on each axis. It is the one that the tests use.

    python benchmarks/wire/refine.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from armlet.app.bringup.calibration.refine import refine, save_refinement
from armlet.controller.description.arm_file import load_arm
from armlet.controller.drivers.bus.arm import BusArm
from armlet.controller.geometry.workspace import draw_targets
from armlet.controller.loop import Loop
from armlet.controller.motion.reacher import Reacher
from armlet.controller.policy import load_policy

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from bus_owner import Owner, with_zeros, write_arm
from bus_rig import Rig, bus_spec

CALIBRATIONS, TARGETS = 20, 10


def true_errors(spec, rig, policy, targets):
    """Per target: how far the true tip is [mm], and whether the encoders call it reached."""
    rig.plant.place(spec.column("home"))
    arm, errors = BusArm(spec, rig), []
    with Loop(arm) as loop:
        reacher = Reacher(loop, policy)
        for target in targets:
            reached = reacher.reach(target).reached
            errors.append((np.linalg.norm(rig.plant.tip - target) * 1000, reached))
    arm.release()
    return errors


def measure(kind, name, path):
    truth, policy = bus_spec(kind, name), load_policy(name)
    before, after, touches = [], [], []
    for seed in range(CALIBRATIONS):
        rng, rig = np.random.default_rng(seed), Rig(truth)
        wrong = with_zeros(truth, np.radians(3) * rng.choice([-1, 1], len(truth.joints)))
        owner = Owner(rig, seed=seed)
        targets = draw_targets(owner.shapes, TARGETS, rng)
        before += true_errors(wrong, rig, policy, targets[:2])
        save_refinement(write_arm(path, wrong, name), wrong, refine(BusArm(wrong, rig), owner))
        after += true_errors(load_arm(path), rig, policy, targets)
        touches.append(owner.touches)
    errors, reached = np.array(after).T
    print(
        f"{name} on {kind}: median {np.median(before, axis=0)[0]:.0f} mm before. After a median of "
        f"{np.median(touches):.0f} touches: median {np.median(errors):.1f} mm, "
        f"{np.sum(errors < 5)} of {len(errors)} within 5 mm; {reached.sum():.0f} reached by the "
        f"encoders, the worst of them {errors[reached > 0].max():.1f} mm off"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure("feetech", "so101", Path(folder, "arm.toml"))
        measure("dynamixel", "desk7", Path(folder, "arm.toml"))
