"""Whole evaluations: one on a simulator, and the comparison that shows the sim-to-real gap."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.table import Table

from ...controller.description.spec import ArmSpec
from ...controller.loop import Loop
from ...controller.motion.reacher import check_tolerance
from ...controller.policy import Policy
from ...policies.arm import rival
from ...sim.plant import best_physics
from ..drive.consent import SIMULATED_PORTS
from ..drive.ports import open_port
from .evaluation import Evaluation
from .playing import DETOURS, TIMEOUTS, play
from .problems import Problem, Task


def score(
    policy: Policy,
    name: str,
    spec: ArmSpec,
    port: str,
    problems: list[Problem],
    tolerance: float | None = None,
    timeout: float | None = None,
    task: Task = "reach",
    **mock: Any,
) -> Evaluation:
    """Evaluate on a simulated port, unrecorded. `mock` holds keywords for `open_port`."""
    tolerance = check_tolerance(spec, tolerance)
    timeout = timeout or TIMEOUTS[task]
    with open_port(port, spec, **mock) as (arm, plant), Loop(arm) as loop:
        episodes = list(
            play(loop, plant, policy, problems, tolerance, timeout, detours=DETOURS[task])
        )
    return Evaluation(spec, name, port, tolerance, plant is not None, episodes, task=task)


def rivals(
    policy: Policy, main: Evaluation, problems: list[Problem], timeout: float
) -> Iterator[Evaluation]:
    """The policy on each other simulator, then the classical rival, all on the same problems."""
    spec = main.arm
    settings = problems, main.tolerance, timeout, main.task
    for simulator in dict.fromkeys(("batched", best_physics())):
        if simulator != main.port:
            yield score(policy, main.policy, spec, simulator, *settings)
    # Nobody agreed to the rival's moves, so it never drives a real arm.
    port = main.port if main.port in SIMULATED_PORTS else best_physics()
    yield score(rival.Rival(spec), rival.NAME, spec, port, *settings)


def score_table(evaluations: Iterable[Evaluation]) -> Table:
    table = Table("controller", "port", box=None, padding=(0, 1, 0, 0))
    for heading in ("settled", "95% interval", "table", "body", "time-out", "detour", "ticks"):
        table.add_column(heading, justify="right", no_wrap=True)
    for evaluation in evaluations:
        row = evaluation.summary()
        shares = ("success", "table", "body", "timeout", "detoured")
        success, *failures = ("?" if row[key] is None else f"{row[key]:.1%}" for key in shares)
        interval = "{:.1%}–{:.1%}".format(*row["interval"])
        ticks = "" if row["mean_ticks"] is None else f"{row['mean_ticks']:.1f}"
        table.add_row(row["policy"], row["port"], success, interval, *failures, ticks)
    return table


def verdicts(evaluations: list[Evaluation]) -> Iterator[str]:
    """Say where the rival beats the policy on the same port."""
    rows = [evaluation.summary() for evaluation in evaluations]
    for theirs in (row for row in rows[1:] if row["policy"] == rival.NAME):
        ours = next(row for row in rows if row["port"] == theirs["port"])
        name = f"The {rival.NAME}"
        if theirs["success"] > ours["success"]:
            yield f"{name} wins on success: {theirs['success']:.1%} against {ours['success']:.1%}."
        if theirs["mean_ticks"] and theirs["mean_ticks"] < (ours["mean_ticks"] or 0):
            ticks = f"{theirs['mean_ticks']} ticks against {ours['mean_ticks']}"
            yield f"{name} is faster when it succeeds: {ticks}."
