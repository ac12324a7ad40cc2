"""From URDF to a trained arm with no edits: kinematics, workspace coverage and success.

python benchmarks/urdf_arms.py so101.urdf reachy.urdf:right_tip [--steps N] [--episodes N]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.spatial import KDTree

from armlet.app.urdf.arm_layout import random_poses
from armlet.app.urdf.chain import choose_tip, split_into_bodies
from armlet.app.urdf.reader import read_urdf
from armlet.controller.description.arm_file import load_arm
from armlet.controller.description.spec import Tool
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.inverse import least_motion
from armlet.controller.geometry.kinematics import Chain
from armlet.controller.geometry.workspace import in_workspace
from armlet.controller.safety.limits import JointLimits

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from pybullet_oracle import pybullet_tips


def armlet(*arguments):
    command = [sys.executable, "-m", "armlet", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def kinematics_error(spec, urdf, tip):
    """The most that the tip link's origin differs from PyBullet's over 200 poses [m]."""
    robot = read_urdf(urdf)
    link = choose_tip(robot, tip)
    if tip is None:  # `new` may have put the tip beyond the link's origin.
        origin = split_into_bodies(robot, link)[-1].pose_of(link)[:3, 3]
        spec = replace(spec, tool=Tool(tuple(origin)))
    poses = random_poses(spec, 200)
    errors = Chain(spec).tip(poses) - pybullet_tips(urdf, link, spec.names, poses)
    return np.linalg.norm(errors, axis=1).max()


def coverage(spec):
    """The workspace's share of the volume that some safe pose puts the tip in, within 1 mm.

    Unlike `new`, this solves for points spread evenly around the arm, from 8 nearby poses each.
    """
    shapes, limits = Shapes(spec), JointLimits(spec, spec.control.limit_margin)
    chain = shapes.chain

    def safe(poses):
        gaps = [shapes.clearance(chain.frames(part)) for part in np.array_split(poses, 40)]
        return np.concatenate(gaps) > spec.control.clearance

    seeds = random_poses(spec, 40_000)
    seeds = seeds[safe(seeds)]
    offsets = np.random.default_rng(1).uniform(-1, 1, (8000, 3))
    points = spec.joints[0].xyz + chain.reach * offsets[np.linalg.norm(offsets, axis=1) < 1]
    angles = seeds[KDTree(chain.tip(seeds)).query(points, 8)[1].ravel()]
    goals = np.repeat(points, 8, axis=0)
    for _ in range(20):
        frames = chain.frames(angles)
        error = goals - chain.tip_of(frames)
        change = least_motion(chain.jacobian(frames), error, 0.02 * chain.reach)
        angles = np.clip(angles + change.clip(-0.3, 0.3), limits.lower, limits.upper)
    solved = (np.linalg.norm(goals - chain.tip(angles), axis=1) < 0.001) & safe(angles)
    return in_workspace(spec, points[solved.reshape(-1, 8).any(axis=1)]).mean()


def measure(model, options, folder):
    name, _, tip = model.partition(":")
    urdf, arm = Path(name), folder / "arm.toml"
    armlet("new", arm, "--urdf", urdf, *(["--tip", tip] if tip else []))
    spec = load_arm(arm)
    armlet(
        "train",
        "--task=reach",
        "--arm",
        arm,
        "--out",
        folder / "run",
        *(["--steps", options.steps] if options.steps else []),
    )
    score = armlet(
        *("eval", folder / "run" / "policy.onnx", "--arm", arm, "--port", options.port),
        *("--episodes", options.episodes, "--tolerance", 0.005, "--json"),
    )
    return {
        "urdf": urdf.name,
        "kinematics_mm": round(1000 * kinematics_error(spec, urdf, tip or None), 4),
        "coverage": round(coverage(spec), 3),
        **json.loads(score),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", metavar="URDF[:TIP]")
    parser.add_argument("--steps", type=int, help="default: as `armlet train` decides")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--port", default="pybullet")
    options = parser.parse_args()
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(measure(model, options, Path(folder))), flush=True)
