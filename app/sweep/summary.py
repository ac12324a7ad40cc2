"""A sweep's table, spreadsheet and plot, each showing the spread over seeds."""

import csv
import io
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from rich.table import Column, Table
from rich.text import Text

from ...controller.errors import InputError
from ...controller.files import write_atomically
from .file import Sweep
from .sweeping import TrialResult

TABLE_FILE, PLOT_FILE = "results.csv", "results.png"
MAX_PLOTTED = 40  # Configurations; the table has them all.

Row = dict[str, Any]


def _numbers(outcome: TrialResult) -> dict[str, float]:
    return {key: x for key, x in (outcome.result or {}).items() if isinstance(x, int | float)}


def _groups(outcomes: list[TrialResult]) -> dict[str, list[TrialResult]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.trial.label].append(outcome)
    return groups


def summarise(sweep: Sweep, outcomes: list[TrialResult]) -> list[Row]:
    """For each configuration: the metric of every seed that has it, and mean steps and seconds."""
    known = {key for outcome in outcomes for key in _numbers(outcome)}
    if known and sweep.metric not in known:
        raise InputError(
            f"No trial reports the metric {sweep.metric}; choose from {', '.join(sorted(known))}. "
            "The finished trials are kept."
        )
    rows = []
    for label, group in _groups(outcomes).items():
        done = [numbers for numbers in map(_numbers, group) if sweep.metric in numbers]
        means = {
            name: float(np.mean([numbers[key] for numbers in done])) if done else None
            for name, key in (("mean", sweep.metric), ("steps", "steps"), ("seconds", "seconds"))
        }
        values = [float(numbers[sweep.metric]) for numbers in done]
        failed = sum(outcome.error is not None for outcome in group)
        rows.append({"label": label, "values": values, **means, "failed": failed})
    return rows


def summary_table(sweep: Sweep, rows: list[Row]) -> Table:
    table = Table(Column(no_wrap=True), box=None)
    for heading in (sweep.metric, "lowest", "highest", "seeds", "failed", "steps", "seconds"):
        table.add_column(Text(heading), justify="right", no_wrap=True)
    for row in rows:
        cells = ["", "", "", "0", str(row["failed"]), "", ""]
        if values := row["values"]:
            cells[:4] = (f"{x:.5g}" for x in (row["mean"], min(values), max(values), len(values)))
            cells[5:] = f"{row['steps']:,.0f}", f"{row['seconds']:.1f}"
        table.add_row(Text(row["label"]), *cells)
    return table


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip()[:1] in ("=", "+", "-", "@") else cell


def write_summary(sweep: Sweep, outcomes: list[TrialResult], out: Path) -> list[Row]:
    """Write one spreadsheet row for each trial, and the plot. Returns `summarise`'s rows."""
    keys = list(dict.fromkeys(key for outcome in outcomes for key in _numbers(outcome)))
    sheet = csv.DictWriter(text := io.StringIO(), ["label", "seed", *keys, "folder", "error"])
    sheet.writeheader()
    for outcome in outcomes:
        trial = outcome.trial
        words = {"label": trial.label, "folder": trial.name, "error": outcome.error or ""}
        words = {key: _as_text(cell) for key, cell in words.items()}
        sheet.writerow({**words, "seed": trial.settings.seed, **_numbers(outcome)})
    write_atomically(out / TABLE_FILE, text.getvalue().encode())
    rows = summarise(sweep, outcomes)
    with rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A label may hold letters that the font lacks.
        write_atomically(out / PLOT_FILE, _plot(sweep, outcomes, rows[:MAX_PLOTTED]))
    return rows


def _plot(sweep: Sweep, outcomes: list[TrialResult], rows: list[Row]) -> bytes:
    figure = Figure((9, max(3.2, 1 + 0.22 * len(rows))), layout="constrained")
    curves, finals = figure.subplots(1, 2, width_ratios=(3, 2))
    scored = any("score" in row for outcome in outcomes for row in outcome.progress)
    groups, colours = _groups(outcomes), colormaps["tab10" if len(rows) <= 10 else "tab20"]
    for place, row in enumerate(rows):
        colour = colours(place % colours.N)
        _band(curves, groups[row["label"]], "score" if scored else "return", colour)
        if values := row["values"]:
            finals.plot([min(values), max(values)], [place, place], color=colour)
            finals.plot(values, [place] * len(values), "o", color=colour, markersize=5)
    curves.set(xlabel="steps", ylabel="greedy score" if scored else "return while exploring")
    curves.xaxis.set_major_formatter(EngFormatter(sep=""))
    finals.set_yticks(range(len(rows)), [row["label"][:50] for row in rows])
    finals.set(xlabel=f"{sweep.metric} of each seed", ylim=(len(rows) - 0.5, -0.5))
    finals.locator_params("x", nbins=4)
    for axes in (curves, finals):
        axes.grid(alpha=0.3)
    figure.suptitle(sweep.title)
    figure.savefig(image := io.BytesIO(), format="png", dpi=90)
    return image.getvalue()


def _band(axes: Axes, group: list[TrialResult], key: str, colour: Any) -> None:
    """The seeds' mean, within a band from the lowest to the highest."""
    runs = [[(row["steps"], row[key]) for row in each.progress if key in row] for each in group]
    if runs := [run for run in runs if run]:
        steps = sorted({step for run in runs for step, _ in run})
        values = np.array(
            [np.interp(steps, np.array(run)[:, 0], np.array(run)[:, 1]) for run in runs]
        )
        axes.plot(steps, values.mean(axis=0), color=colour)
        axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.15)
