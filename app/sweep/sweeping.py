"""Running a sweep: `run_sweep(load_sweep(file), out)`."""

import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...controller.errors import ArmletError, InputError
from ...controller.files import write_atomically
from ..train.folder_lock import LOCK_FILE, locked
from ..train.learning import LearnSettings, learn
from ..train.run_folder import RunFolder, Scalars
from ..train.training import train
from .file import Sweep, Trial
from .workers import Call, local_workers, ray_workers

MARKER = "sweep.json"


@dataclass(frozen=True)
class TrialResult:
    """A trial's result and progress, or the error that it ended with."""

    trial: Trial
    result: dict[str, Any] | None
    progress: list[Scalars]
    error: str | None = None


def _work(job: tuple[Trial, Path]) -> dict[str, bytes] | str:
    """Run a trial. Returns its files, as a cluster's nodes may share no disk, or its error."""
    trial, home = job
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        try:
            if isinstance(trial.settings, LearnSettings):
                learn(trial.settings, Path(scratch))
            else:
                train(trial.settings, Path(scratch))
        except ArmletError as error:
            return str(error)
        here, there = (json.dumps(str(path))[1:-1].encode() for path in (scratch, home))
        return {
            path.name: path.read_bytes().replace(here, there)
            if path.suffix == ".json"
            else path.read_bytes()
            for path in Path(scratch).iterdir()
            if path.name != LOCK_FILE
        }


def _read(trial: Trial, folder: RunFolder) -> TrialResult:
    return TrialResult(trial, folder.read_result(), folder.read_progress())


def _attempt(call: Call, trial: Trial, folder: RunFolder) -> TrialResult:
    try:
        files = call(_work, (trial, folder.path))
    except Exception as error:  # The task's own code failed, or its process died.
        files = f"{type(error).__name__}: {error}"
    if isinstance(files, str):
        return TrialResult(trial, None, [], " ".join(files.split()))
    for name in sorted(files, key=folder.result.name.__eq__):  # The result marks it done.
        write_atomically(folder.path / name, files[name])
    return _read(trial, folder)


def run_sweep(
    sweep: Sweep,
    out: str | Path,
    *,
    jobs: int | None = None,
    ray: str | None = None,
    report: Callable[[TrialResult], object] = lambda _: None,
) -> list[TrialResult]:
    """Run the trials that `out` lacks, `jobs` at a time, here or on the cluster at `ray`.

    Returns every trial's outcome, in the sweep's order. `report` gets each new one as it ends.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs is 1 or more, not {jobs}.")
    out = Path(out)
    names = {path.name for path in out.iterdir()} if out.is_dir() else set()
    if names - {LOCK_FILE} and MARKER not in names:
        raise InputError(f"{out} holds files that no sweep wrote. Choose another --out.")
    folders = [RunFolder(out / "trials" / trial.name) for trial in sweep.trials]
    outcomes = [_read(*pair) for pair in zip(sweep.trials, folders, strict=True)]
    waiting = [index for index, outcome in enumerate(outcomes) if outcome.result is None]
    if not waiting:
        return outcomes
    with ExitStack() as stack:
        call, capacity = stack.enter_context(ray_workers(ray) if ray else local_workers())
        stack.enter_context(locked(out))
        write_atomically(out / MARKER, json.dumps({"format": 1, "title": sweep.title}).encode())
        threads = ThreadPoolExecutor(jobs or capacity)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        futures = {
            threads.submit(_attempt, call, sweep.trials[index], folders[index]): index
            for index in waiting
        }
        for future in as_completed(futures):
            outcomes[futures[future]] = outcome = future.result()
            report(outcome)
    return outcomes
