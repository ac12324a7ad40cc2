"""The pretrained policy beside the classical baselines, on the same chained targets.

python benchmarks/baselines.py ARM PORT [--episodes 5000] [--rival-episodes 5000]
"""

import argparse

from msgspec.structs import replace

from armlet import load_arm, load_policy
from armlet.app.evaluate.trials import draw_trials
from armlet.app.evaluate.scoring import score
from armlet.policies.arm.baselines import BASELINES

parser = argparse.ArgumentParser()
parser.add_argument("arm")
parser.add_argument("port")
parser.add_argument("--episodes", type=int, default=5000)
parser.add_argument("--rival-episodes", type=int, default=5000, help="the first so many")
args = parser.parse_args()

spec = load_arm(args.arm)
targets = draw_trials(spec, args.episodes, 0)
ours = score(load_policy(args.arm), "policy", spec, args.port, targets)
print(ours.summary(), flush=True)
print(replace(ours, episodes=ours.episodes[: args.rival_episodes]).summary(), flush=True)
for name, baseline in BASELINES.items():
    rival = score(baseline(spec), name, spec, args.port, targets[: args.rival_episodes])
    print(rival.summary(), flush=True)
