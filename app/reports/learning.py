"""The reports of a training run and of an evaluation."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from ...controller.description.toml_text import parse_toml
from ...controller.errors import InputError
from ...controller.files import read_text
from ..evaluate.evaluation import load_evaluation
from ..train.run_folder import MAX_BYTES, RunFolder, Scalars
from .page import BLUE, RED, Chapter, Page, curve, embed, label, new_chart, target_map

CURVES = {
    "success": "Success while exploring",
    "return": "Return while exploring",
    "score": "Return of the greedy policy",
    "critic_loss": "Critic loss",
    "entropy": "Policy entropy",
    "alpha": "Temperature α",
    "epsilon": "Exploration ε",
}
MISSES = {"timeout": "timed out", "table": "touched something", "body": "body hit the target"}
LISTED_MISSES = 20


def evaluation_page(path: Path) -> Page:
    evaluation = load_evaluation(path)
    if not (episodes := evaluation.episodes):
        raise InputError(f"Evaluation {path} holds no episodes.")
    spec, summary = evaluation.arm, evaluation.summary()
    low, high = summary["interval"]
    judge = "the true tip" if evaluation.sees_contacts else "the encoders, which cannot see contact"
    page = Page(
        f"Evaluation of {spec.name}",
        f"Policy {evaluation.policy} on {evaluation.port}, {len(episodes):,} targets, "
        f"judged by {judge}.",
    )
    if evaluation.fault:
        page.alerts.append(f"Stopped before the last target: {evaluation.fault}")
    within = f"reached within {evaluation.tolerance * 1000:g} mm"
    page.figures[within] = f"{summary['success']:.1%}"
    page.figures["95% interval"] = f"{low * 100:.0f}–{high:.0%}"
    page.figures |= {
        words: f"{summary[ending]:.1%}"
        for ending, words in MISSES.items()
        if summary[ending] is not None
    }

    targets = np.array([episode.target for episode in episodes])
    endings = np.array([episode.ending for episode in episodes])
    missed = {words: targets[endings == ending] for ending, words in MISSES.items()}
    rows = [
        (number, _point(episode.target), MISSES[episode.ending], f"{episode.error * 1000:.1f}")
        for number, episode in enumerate(episodes, 1)
        if episode.ending != "success"
    ]
    note = (
        f"{len(rows):,} of {len(episodes):,} targets were missed." if rows else "None was missed."
    )
    note += f" The first {LISTED_MISSES} are listed." if len(rows) > LISTED_MISSES else ""
    chart = target_map(spec, targets[endings == "success"], missed)
    columns = ("Episode", "Target [m]", "Ending", "Off by [mm]")
    page.sections.append(Chapter("Where it fails", note, chart, columns, rows[:LISTED_MISSES]))

    if hits := [episode for episode in episodes if episode.ending == "success"]:
        figure, ((speed, accuracy),) = new_chart(1, 2, 2.6)
        ticks = np.array([hit.ticks for hit in hits])
        width = math.ceil((np.ptp(ticks) + 1) / 40)
        edges = np.arange(ticks.min(), ticks.max() + width + 1, width) - 0.5
        speed.hist(ticks * spec.period, edges * spec.period, color=BLUE)
        speed.set(title="Time to arrive", xlabel="s", ylabel="targets")
        limit = evaluation.tolerance * 1000
        accuracy.hist([hit.error * 1000 for hit in hits], 30, range=(0, limit), color=BLUE)
        accuracy.axvline(limit, color=RED, linestyle="--")
        accuracy.set(title="Final error", xlabel="mm (dashed: the tolerance)")
        for axes in (speed, accuracy):
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        note = f"Of the targets reached. The mean is {summary['mean_ticks']:.1f} ticks."
        page.sections.append(Chapter("Speed and accuracy", note, embed(figure)))
    return page


def _point(point: tuple[float, ...]) -> str:
    return ", ".join(f"{value:z.3f}" for value in point)


def training_page(path: Path) -> Page:
    folder = RunFolder(path)
    if not folder.settings.exists():
        raise InputError(
            f"{path} holds no training run (no {folder.settings.name}). "
            "For a recording or an evaluation, name its file."
        )
    text = read_text(folder.settings, "settings file", MAX_BYTES)
    settings = parse_toml(text, f"Settings file {folder.settings} is damaged")
    progress, result = folder.read_progress(), folder.read_result()
    for number, row in enumerate(progress, 1):
        values = (row.get("steps"), row.get("seconds"), *row.values())
        if not all(isinstance(value, int | float) for value in values):
            raise InputError(f"{folder.progress}, row {number}, needs steps, seconds and numbers.")

    page = Page(
        f"Training on {settings.get('arm') or settings.get('env') or path.name}",
        f"From the folder {path}",
    )
    if result is None:
        page.alerts.append("This run has not finished: it is still going, or was interrupted.")
    elif isinstance(mean := result.get("mean_return"), int | float):
        page.figures["mean return, greedy"] = f"{mean:,.4g}" if abs(mean) < 1000 else f"{mean:,.0f}"
    page.sections.append(_curves(progress))
    if (path / "evaluation.json").exists():
        scored = evaluation_page(path / "evaluation.json")
        page.subtitle = scored.subtitle
        page.figures |= scored.figures
        page.sections += scored.sections
    if progress:
        steps, seconds = progress[-1]["steps"], progress[-1]["seconds"]
        page.figures[f"learning, {steps:,.0f} steps"] = f"{seconds:,.1f} s"
    page.sections.append(_settings(settings))
    return page


def _curves(progress: list[Scalars]) -> Chapter:
    found = dict.fromkeys(key for row in progress for key in row)
    keys = [key for key in CURVES | found if key in found and key not in ("steps", "seconds")][:12]
    if not keys:
        return Chapter("Learning curves", "No progress was logged.")
    columns = min(len(keys), 3)
    rows = math.ceil(len(keys) / columns)
    figure, grid = new_chart(rows, columns, 2.3 * rows)
    for axes in grid.flat[len(keys) :]:
        axes.remove()
    for key, axes in zip(keys, grid.flat, strict=False):
        steps, values = np.array([(row["steps"], row[key]) for row in progress if key in row]).T
        curve(axes, steps, values, color=BLUE)
        axes.set(title=CURVES.get(key, label(key)), xlabel="steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if key == "success":
            axes.set_ylim(0, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    note = "Exploring episodes include random moves and follow the training task's own rules."
    return Chapter("Learning curves", note, embed(figure))


def _settings(settings: Mapping[str, Any]) -> Chapter:
    """A row for each table of the settings file."""
    tables = {key: value for key, value in settings.items() if isinstance(value, dict)}
    top = {key: value for key, value in settings.items() if key not in (*tables, "format")}
    rows = [
        (
            name,
            ",  ".join(
                f"{key}\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{value}" for key, value in table.items()
            ),
        )
        for name, table in [("run", top), *tables.items()]
    ]
    return Chapter("Settings", columns=("Group", "Values"), rows=rows)
