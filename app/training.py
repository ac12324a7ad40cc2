"""A whole training run: learn, export, and score the exported file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from ..controller.arm_file import load_arm
from ..controller.files import write_atomically
from ..controller.policy import load_policy
from ..policies.budget import Budget
from ..policies.reach_learner import ReachLearner, ReachSettings
from ..sim.plant import best_physics
from .evaluation import evaluation_targets
from .run_folder import RUN_FORMAT, RunFolder, Scalars
from .scoring import score

REPORTS = 50  # Rows of progress in a run.
SCORED_EPISODES = 50


def train(
    arm: str | Path,
    out: Path,
    budget: Budget,
    settings: ReachSettings | None = None,
    seed: int = 0,
    report: Callable[[float, Scalars], object] = lambda *_: None,
) -> dict[str, Any]:
    """Write `out`/policy.onnx and return its score. `report` gets the share done and scalars."""
    spec, folder, settings = load_arm(arm), RunFolder(out), settings or ReachSettings()
    learner = ReachLearner(spec, settings, seed)
    how = {"arm": str(arm), "seed": seed, **vars(budget), **msgspec.to_builtins(settings)}
    how = {key: value for key, value in how.items() if value is not None}
    folder.create(tomlkit.dumps({"format": RUN_FORMAT, **how}))
    reported = 0
    for used in learner.trainer.run(budget):
        if used * REPORTS >= reported + 1:
            reported = int(used * REPORTS)
            folder.append_progress(scalars := learner.trainer.scalars())
            report(used, scalars)
    write_atomically(folder.policy, learner.export({**how, "arm": spec.name}))

    policy, targets = load_policy(folder.policy), evaluation_targets(spec, SCORED_EPISODES, seed)
    evaluation = score(policy, str(folder.policy), spec, best_physics(), targets)
    evaluation.save(out / "evaluation.json")
    learned = {"steps": learner.trainer.steps, "seconds": learner.trainer.seconds}
    folder.write_result(result := {**evaluation.summary(), **learned})
    return result
