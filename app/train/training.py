"""A whole training run on an arm: learn, export, and score the exported file."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from ...controller.arrays import Floats, Ints
from ...controller.description.arm_file import load_arm
from ...controller.errors import InputError
from ...controller.files import write_atomically
from ...controller.geometry.workspace import require_clear_rest
from ...controller.policy import load_policy, open_session
from ...policies.arm.environment import LearnerEnv
from ...policies.arm.features import ReachFeatures
from ...policies.arm.learner import ReachLearner
from ...policies.arm.settings import ReachSettings
from ...sim.plant import best_physics
from ...sim.tasks.reward import Reward
from ..evaluate.problems import draw_problems
from ..evaluate.scoring import score
from .run_folder import RunFolder
from .runs import Report, complete, gather_settings, run_learner
from .settings_file import as_table
from .user_reward import checked, load_reward

DEFAULTS = {"episodes": 50, "evaluate_every": 25_000, "evaluate_episodes": 200}
FRESH_EPISODES = 1000
PROGRESS_SEED, FRESH_SEED = 2**32, 2**32 + 1  # Past any that training may use.


def train(
    settings: ReachSettings,
    out: str | Path,
    *,
    reward: Reward | None = None,
    resume: bool = False,
    report: Report | None = None,
) -> dict[str, Any]:
    """Learn, write the run to the folder `out`, and return the exported policy's score.

    `reward` replaces the settings' own. A run that evaluates as it learns also reports `hits`,
    the share of episodes that the exported policy wins, on targets that it never trained on.
    """
    if resume:  # What was left open stays as the run chose it, whatever the budget is now.
        settings = complete(settings, **as_table(gather_settings(ReachSettings, {}, resumed=out)))
    settings = complete(settings, **DEFAULTS)
    spec, folder = load_arm(settings.arm), RunFolder(Path(out))
    require_clear_rest(spec)  # The exported policy is scored from there.
    settings = settings.filled()
    for name, weight in msgspec.structs.asdict(settings.reward).items():
        if not math.isfinite(weight):
            raise InputError(f"Settings: reward.{name} must be a finite number.")
    if reward is None and settings.reward_function:
        reward = load_reward(settings.reward_function)
    learner = ReachLearner(spec, settings, settings.seed, reward and checked(reward))
    with ExitStack() as stack:
        stack.callback(learner.env.close)

        @cache
        def scoring(episodes: int) -> LearnerEnv:
            return stack.enter_context(closing(learner.scoring_env(episodes)))

        def evaluate() -> float:
            episodes = settings.evaluate_episodes or 1
            return scoring(episodes).hit_rate(learner.act_greedily, PROGRESS_SEED)

        def finish() -> dict[str, Any]:
            # A policy file gets passed around, so it names no folder of this computer.
            names = {"arm": spec.name}
            if settings.reward_function:
                names["reward_function"] = Path(settings.reward_function).name
            write_atomically(folder.policy, model := learner.export(as_table(settings) | names))
            policy = load_policy(folder.policy)
            problems = draw_problems(spec, settings.episodes or 1, settings.seed, policy)
            evaluation = score(policy, str(folder.policy), spec, best_physics(), problems)
            evaluation.save(folder.path / "evaluation.json")
            if settings.evaluate_every is None:
                return evaluation.summary()
            hits = scoring(FRESH_EPISODES).hit_rate(_batched(model, learner.inputs), FRESH_SEED)
            return {**evaluation.summary(), "hits": hits}

        return run_learner(learner, settings, folder, evaluate, finish, resume, report)


def _batched(model: bytes, features: ReachFeatures) -> Callable[[Floats], Ints]:
    session = open_session(model)
    return lambda observations: session.run(["action"], features.inputs(observations))[0]
