"""Runs that last: progress, evaluation, checkpoints and resuming, for every kind of learner."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec

from ...controller.errors import ArmletError, InputError
from ...controller.files import write_atomically
from ...controller.signals import stop_on_signals
from ...policies.budget import Budget, RunSettings
from ...policies.checkpoint import State, load_checkpoint, save_checkpoint
from .folder_lock import locked
from .run_folder import RUN_FORMAT, RunFolder, Scalars
from .settings_file import anchor, as_table, as_toml, check, flatten, merge, parse_pairs, read_table
from .tensorboard_log import ScalarLog

ROWS = 50  # Of progress in a run, besides one for each evaluation.
# These say how long to go on and how to watch, so a resumed run may change them.
CHANGEABLE = {"steps", "seconds", "stop_at", "checkpoint_seconds", "episodes"}
CHANGEABLE |= {"evaluate_every", "evaluate_episodes"}

Report = Callable[[float, Scalars], object]  # Gets the share of the budget used, and a row.
Settings = TypeVar("Settings", bound=RunSettings)


class Learner(Protocol):
    steps: int
    seconds: float

    def run(self, budget: Budget) -> Generator[float, None, None]:
        """Learn, yielding the share of the budget used wherever `state` may be taken."""

    def scalars(self) -> Scalars: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def gather_settings(
    kind: type[Settings],
    flags: Mapping[str, Any],
    file: str | Path | None = None,
    pairs: Iterable[str] = (),
    resumed: str | Path | None = None,
) -> Settings:
    """The `resumed` run's settings, overlaid by the file's, the flags, then `pairs`."""
    files = [_saved_settings(RunFolder(Path(resumed)))] if resumed else []
    files += [Path(file)] if file else []
    tables = [anchor(read_table(path, "settings file", RUN_FORMAT), path.parent) for path in files]
    tables += [anchor(table, Path()) for table in (flags, parse_pairs(pairs))]
    source = f"Settings ({file} and flags)" if file else "Settings"
    return check(merge(kind.UNSAVED if resumed else {}, *tables), kind, source)


def complete(settings: Settings, **defaults: Any) -> Settings:
    """Check settings that were built in Python, and fill in those that were left open."""
    given = msgspec.to_builtins(settings)
    if settings.stop_at is None:
        defaults.pop("evaluate_every", None)
    settings = check(merge(defaults, given), type(settings), "Settings")
    if settings.steps is not None:
        Budget(settings.steps, settings.seconds)
    return settings


def _saved_settings(folder: RunFolder) -> Path:
    if not folder.settings.exists():
        raise InputError(f"{folder.path} holds no run to resume.")
    return folder.settings


def run_learner(
    learner: Learner,
    settings: RunSettings,
    folder: RunFolder,
    evaluate: Callable[[], float],
    finish: Callable[[], dict[str, Any]],
    resume: bool = False,
    report: Report | None = None,
) -> dict[str, Any]:
    """Learn; then let `finish` export and score. Returns the result, which is saved too.

    `evaluate` scores the greedy policy so far. Ctrl-C saves a checkpoint and raises ArmletError.
    A folder that another run is using raises InputError.
    """
    if resume:
        _saved_settings(folder)  # Locking would make a folder that is not there.
    with locked(folder.path):
        if not resume:
            folder.create(as_toml(settings, RUN_FORMAT))
        elif finished := _reopen(learner, settings, folder):
            return finished
        return _learn_and_finish(learner, settings, folder, evaluate, finish, report)


def _learn_and_finish(
    learner: Learner,
    settings: RunSettings,
    folder: RunFolder,
    evaluate: Callable[[], float],
    finish: Callable[[], dict[str, Any]],
    report: Report | None,
) -> dict[str, Any]:
    stop = threading.Event()
    with stop_on_signals(stop, ("SIGINT", "SIGTERM")):
        reached = _learn(learner, settings, folder, evaluate, report, stop)
        if stop.is_set():
            save_checkpoint(folder.checkpoint, learner.state())
            raise ArmletError(
                f"Interrupted after {learner.steps:,} steps, which are saved. "
                f"Continue with --out {folder.path} --resume."
            )
    # The last checkpoint lets the run be extended. It goes to disk while the policy is scored.
    with ThreadPoolExecutor(1) as writer:
        states = [learner.state()] if settings.checkpoint_seconds else []
        written = writer.map(partial(save_checkpoint, folder.checkpoint), states)
        result = {**finish(), "steps": learner.steps, "seconds": learner.seconds}
        list(written)
    if settings.stop_at is not None:
        result["reached"] = reached
    folder.write_result(result)
    return result


def _reopen(learner: Learner, settings: RunSettings, folder: RunFolder) -> dict[str, Any] | None:
    """Take the learner and the folder back to the checkpoint, or return a finished result."""
    saved = gather_settings(type(settings), {}, resumed=folder.path)
    before, now = flatten(as_table(saved)), flatten(as_table(settings))
    changed = sorted(key for key in before | now if before.get(key) != now.get(key))
    for key in changed:
        if key not in CHANGEABLE:
            raise InputError(
                f"The run in {folder.path} has {key} = {before.get(key)!r}, and cannot be "
                f"resumed with {now.get(key)!r}. Start another with a new --out."
            )
    result = folder.read_result()
    if result and not changed:
        return result
    if folder.checkpoint.exists():
        state = load_checkpoint(folder.checkpoint)
        try:
            learner.restore(state)
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{folder.checkpoint} does not belong to this run: {error}") from error
    elif result:
        raise InputError(f"The run in {folder.path} is finished, and its checkpoint is gone.")
    rows = [row for row in folder.read_progress() if row["steps"] <= learner.steps]
    # New settings with no learning under them would misstate how the policy was made.
    spent = Budget(settings.steps, settings.seconds).used(learner.steps, learner.seconds) >= 1
    learned = f"{learner.steps:,} steps in {learner.seconds:.1f} s"
    if result and (spent or _reached(settings, rows)):
        wanted = "a larger budget" if spent else "a higher stop_at"
        raise InputError(
            f"The run in {folder.path} is finished, after {learned}. "
            f"Extend it with {wanted}, or start another with a new --out."
        )
    if spent and {"steps", "seconds"} & set(changed):
        raise InputError(
            f"The run in {folder.path} has already learned for {learned}. Give a larger budget."
        )
    folder.write_progress(rows)
    drafts = (f".{folder.checkpoint.name}.*.tmp", ".tmp??????")  # Ours, and safetensors' own.
    for stale in (folder.result, *(path for name in drafts for path in folder.path.glob(name))):
        stale.unlink(missing_ok=True)
    write_atomically(folder.settings, as_toml(settings, RUN_FORMAT).encode())
    return None


def _reached(settings: RunSettings, rows: list[Scalars]) -> bool:
    """Whether the last of the progress `rows` is an evaluation that reached `stop_at`."""
    if settings.stop_at is None or not rows:
        return False
    return rows[-1].get("score", -math.inf) >= settings.stop_at


def _learn(
    learner: Learner,
    settings: RunSettings,
    folder: RunFolder,
    evaluate: Callable[[], float],
    report: Report | None,
    stop: threading.Event,
) -> bool:
    """Returns whether an evaluation reached `stop_at`."""
    budget, every = Budget(settings.steps, settings.seconds), settings.evaluate_every or math.inf
    if _reached(settings, folder.read_progress()):
        return True
    logged = int(budget.used(learner.steps, learner.seconds) * ROWS)
    evaluated, saved = learner.steps // every, time.monotonic()
    board = ScalarLog(folder.path, learner.steps)
    with closing(board), closing(learner.run(budget)) as rounds:
        for used in rounds:
            due = learner.steps // every > evaluated
            if due or int(used * ROWS) > logged:
                logged, evaluated = int(used * ROWS), learner.steps // every
                row = learner.scalars()
                if not all(map(math.isfinite, row.values())):
                    raise ArmletError(
                        f"Learning diverged after {learner.steps:,} steps. Try a lower rate."
                    )
                row |= {"score": evaluate()} if due else {}
                folder.append_progress(row)
                board.add(row)
                if report:
                    report(used, row)
                if due and _reached(settings, [row]):
                    return True
            if stop.is_set():
                break
            if 0 < settings.checkpoint_seconds <= time.monotonic() - saved:
                save_checkpoint(folder.checkpoint, learner.state())
                saved = time.monotonic()
    return False
