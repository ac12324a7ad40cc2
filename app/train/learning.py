"""Learning any Gymnasium task: `learn(LearnSettings(env="Reacher-v4"), Path("run"))`."""

import math
import warnings
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from msgspec import Meta, field

from ...controller.arrays import AnyArray, Floats
from ...controller.errors import InputError
from ...controller.files import write_atomically
from ...controller.policy import open_session
from ...policies.budget import RunSettings
from ...policies.gym.copies import Copies
from ...policies.gym.learner import GymSac, GymSacSettings, discount_for, export_learner
from ...policies.gym.tabular import Tabular, TabularSettings
from ...sim import envs as _registered  # noqa: F401
from .run_folder import RunFolder
from .runs import Report, complete, run_learner
from .settings_file import as_table
from .table_view import describe_table

SAC_DEFAULTS = {"steps": 100_000, "episodes": 100, "evaluate_every": 2000, "evaluate_episodes": 10}
TABLE_DEFAULTS = {"steps": 500_000, "evaluate_every": 20_000, "evaluate_episodes": 200}
TABLE_EPISODES, TABLE_STEPS = 20_000, 1_000_000  # By default, whichever is played first.
EPISODE_STEPS = 1000  # Where the environment sets no limit: a greedy policy can loop for ever.
PLAYERS = 16  # Evaluation episodes played side by side.
FINAL_SEEDS, PROGRESS_SEEDS = 0, 2**32  # The first of each kind of evaluation's episodes.
TABLE_FILE = "table.txt"


class LearnSettings(RunSettings, frozen=True, kw_only=True):
    env: str
    algo: Literal["sac", "sarsa", "q-learning"] = "sac"
    bins: Annotated[int, Meta(ge=2, le=1000)] | None = None
    envs: Annotated[int, Meta(ge=1, le=4096)] = 4  # Copies that SAC steps between its updates.
    episode_steps: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # Replaces the time limit.
    options: dict[str, Any] = {}  # Keywords for gymnasium.make.  # noqa: RUF012
    sac: GymSacSettings = field(default_factory=GymSacSettings)
    tabular: TabularSettings = field(default_factory=TabularSettings)


def make_env(settings: LearnSettings) -> gymnasium.Env[Any, Any]:
    keywords = {"disable_env_checker": True, "max_episode_steps": settings.episode_steps}
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as that a later version exists.
            env = gymnasium.make(settings.env, **keywords, **settings.options)  # type: ignore[arg-type]
    except InputError:
        raise
    except Exception as error:  # The environment's own code may raise anything.
        raise InputError(f"Cannot make {settings.env}: {error}") from error
    limited = env.spec is not None and env.spec.max_episode_steps is not None
    return env if limited else gymnasium.wrappers.TimeLimit(env, EPISODE_STEPS)


def learn(
    settings: LearnSettings, out: str | Path, *, resume: bool = False, report: Report | None = None
) -> dict[str, Any]:
    """Learn, write the run to the folder `out`, and score its ONNX file on fresh episodes.

    The result has `mean_return`, `steps`, `seconds` (of learning alone) and, with `stop_at`,
    `reached`. Raises InputError, before anything is written, on a task that it cannot learn.
    """
    tabular = settings.algo != "sac"
    settings = complete(settings, **(TABLE_DEFAULTS if tabular else SAC_DEFAULTS))
    if tabular and settings.sac.device != "cpu":
        raise InputError(f"{settings.algo} runs on the CPU alone: leave out --device.")
    folder = RunFolder(Path(out))
    with ExitStack() as stack:

        def copies(count: int) -> list[gymnasium.Env[Any, Any]]:
            return [stack.enter_context(closing(make_env(settings))) for _ in range(count)]

        envs = copies(1 if tabular else settings.envs)
        limit = envs[0].spec.max_episode_steps if envs[0].spec else None
        settings = complete(settings, sac={"gamma": discount_for(limit or EPISODE_STEPS)})
        learner: GymSac | Tabular
        try:
            env = Copies(envs, settings.bins)
            if settings.algo == "sac":
                learner = GymSac(env, settings.sac, settings.seed)
            else:
                learner = Tabular(env, settings.algo, settings.tabular, settings.seed)
        except InputError as error:
            raise InputError(f"Cannot learn {settings.env}. {error}") from error
        players = Copies(copies(min(PLAYERS, settings.episodes or PLAYERS)), settings.bins)

        def evaluate() -> float:
            episodes = settings.evaluate_episodes or 1
            return float(players.play(learner.act_greedily, episodes, PROGRESS_SEEDS)[0].mean())

        def finish() -> dict[str, Any]:
            if isinstance(learner, GymSac) and settings.stop_at is None:
                learner.keep_best(players, settings.episodes or 1, PROGRESS_SEEDS)
            metadata = {"kind": "learn", "training": as_table(settings)}
            model = export_learner(learner, players.reset(seed=0)[0], metadata)
            write_atomically(folder.policy, model)
            if isinstance(learner, Tabular):
                text = describe_table(learner, players)
                write_atomically(folder.path / TABLE_FILE, text.encode())
            about = {"env": settings.env, "algo": settings.algo, "policy": str(folder.policy)}
            return about | _score(model, players, settings)

        return run_learner(learner, settings, folder, evaluate, finish, resume, report)


def _score(model: bytes, players: Copies, settings: LearnSettings) -> dict[str, Any]:
    session = open_session(model)

    def policy(observations: Floats) -> AnyArray:
        return session.run(None, {"observation": observations})[0]

    most = math.inf if settings.episodes else TABLE_STEPS
    returns, lengths, successes = players.play(
        policy, settings.episodes or TABLE_EPISODES, FINAL_SEEDS, most
    )
    episodes = len(returns)
    return {
        "mean_return": float(returns.mean()),
        "standard_error": float(returns.std() / np.sqrt(max(episodes - 1, 1))),
        "mean_length": float(lengths.mean()),
        "episodes": episodes,
        **({} if successes is None else {"success": float(successes.mean())}),
    }
