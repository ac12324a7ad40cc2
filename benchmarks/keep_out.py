"""desk7, trained with a wall on its desk, reaching low targets on alternate sides of it.

python benchmarks/keep_out.py [--episodes 500]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from armlet import load_arm, load_policy
from armlet.app.evaluate.evaluation import evaluation_targets
from armlet.app.evaluate.scoring import score
from armlet.app.train.training import train
from armlet.controller.description.arm_file import arm_text
from armlet.policies.arm.settings import ReachSettings

HEIGHT = 0.15  # [m]
WALL = f"\n[[keep_out]]\nlower = [0.15, -0.02, 0.0]\nupper = [0.40, 0.02, {HEIGHT}]\n"

parser = argparse.ArgumentParser()
parser.add_argument("--episodes", type=int, default=500)
episodes = parser.parse_args().episodes

with tempfile.TemporaryDirectory() as folder:
    (arm := Path(folder, "arm.toml")).write_text(arm_text("desk7") + WALL)
    policy = load_policy(train(ReachSettings(arm=str(arm)), Path(folder, "run"))["policy"])
    spec = load_arm(arm)
points = evaluation_targets(spec, 8 * episodes, 0)
low = points[points[:, 2] < HEIGHT]
sides = [low[side * low[:, 1] > 0][: episodes // 2] for side in (1, -1)]
print(score(policy, "policy", spec, "mock", np.stack(sides, axis=1).reshape(-1, 3)).summary())
