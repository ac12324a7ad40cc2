"""The report of a recording: what was asked, what the arm did, and what got in the way."""

import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.geometry.kinematics import Chain
from ...controller.motion.settling import SETTLE_TIME, ticks_to_settle
from ...controller.recording.reader import Recording, load_recording
from .page import AMBER, BLUE, GREY, RED, Chapter, Page, curve, embed, label, new_chart, target_map

CLOSE_UP = 10.0  # A run over three times this long also gets a close-up of its end [s].
NO_TARGET = (math.nan,) * 3


def recording_page(path: Path) -> Page:
    recording = load_recording(path)
    spec, ticks, facts = recording.spec, recording.ticks, recording.facts
    about = [f"{key} {facts[key]}" for key in ("policy", "port") if key in facts]
    page = Page(f"Recording of {spec.name}", ", ".join([str(path), *about]))
    if not recording.complete:
        page.alerts.append("The file is cut short: its writer was killed, or is still running.")
    if not ticks:
        page.alerts.append("It holds no ticks: the run ended before the first.")
        return page
    count = len(spec.joints)
    if any(
        not len(tick.angles) == len(tick.setpoint) == count or len(tick.target or NO_TARGET) != 3
        for tick in ticks
    ):
        raise InputError(f"Recording {path} is damaged: its ticks do not fit its arm.")
    times, angles = recording.column("time") - ticks[0].time, recording.column("angles")
    lateness = recording.column("lateness")
    if lost := ticks[-1].index - ticks[0].index + 1 - len(ticks):
        page.alerts.append(f"{lost:,} ticks are missing: the disk could not keep up.")
    faults = [(f"{times[row]:.2f}", tick.fault) for row, tick in enumerate(ticks) if tick.fault]
    page.alerts += [f"Stopped at {time} s: {fault}" for time, fault in faults]
    blocked = np.array([tick.blocked is not None for tick in ticks])

    minutes, seconds = divmod(round(times[-1]), 60)
    length = f"{minutes} min {seconds} s" if minutes else f"{times[-1]:.1f} s"
    page.figures[f"{len(ticks):,} ticks at {spec.control.rate:g} Hz"] = length
    _add_targets(page, recording, times, angles)
    page.figures["of ticks changed by the guard"] = f"{blocked.mean():.1%}"
    page.figures["worst lateness of a tick"] = f"{lateness.max() * 1000:.1f} ms"
    page.figures["faults and stops"] = str(len(faults))
    page.sections += [
        _joints(recording, times, angles),
        _timing(spec, times, lateness),
        _guard(recording, times),
        Chapter("Faults", "" if faults else "None.", columns=("At [s]", "Fault"), rows=faults),
    ]
    return page


def _spans(times: Floats) -> dict[str, slice]:
    """The parts of the run to chart, by title."""
    spans = {"": slice(None)}
    if times[-1] > 3 * CLOSE_UP:
        start = int(np.searchsorted(times, times[-1] - CLOSE_UP))
        spans[f"(last {CLOSE_UP:g} s)"] = slice(start, None)
    return spans


def _add_targets(page: Page, recording: Recording, times: Floats, angles: Floats) -> None:
    spec, tolerance = recording.spec, recording.spec.control.tolerance
    with suppress(KeyError, ValueError):
        tolerance = float(recording.facts["tolerance"])
    targets = np.array([tick.target or NO_TARGET for tick in recording.ticks])
    errors = np.linalg.norm(Chain(spec).tip(angles) - targets, axis=1)
    if np.isnan(errors).all():
        return
    spans = _spans(times)
    figure, (row,) = new_chart(1, len(spans), 2.4)
    for axes, (title, span) in zip(row, spans.items(), strict=True):
        curve(axes, times[span], np.maximum(errors[span] * 1000, 0.1), color=BLUE)
        axes.axhline(tolerance * 1000, color=RED, linestyle="--")
        axes.set(title=title, yscale="log", xlabel="s", ylabel="mm")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    note = "As the encoders see it. The dashed line is the tolerance."
    page.sections.append(Chapter("Distance from tip to target", note, embed(figure)))

    # Only a target that stayed put for long enough to settle on can be judged.
    ends = np.flatnonzero(np.append((targets[1:] != targets[:-1]).any(axis=1), True))
    settling = ticks_to_settle(spec.period)
    ends = ends[np.diff(ends, prepend=-1) >= settling]
    if not len(ends):
        return
    hit = (errors[ends[:, None] - np.arange(settling)] < tolerance).all(axis=1)
    page.figures["targets reached"] = f"{hit.sum():,} of {len(ends):,}"
    chart = target_map(spec, targets[ends[hit]], {"not reached": targets[ends[~hit]]})
    note = f"Reached: within {tolerance * 1000:g} mm for the target's last {SETTLE_TIME:g} s."
    page.sections.append(Chapter("Targets", note, chart))


def _joints(recording: Recording, times: Floats, angles: Floats) -> Chapter:
    spec, setpoints = recording.spec, recording.column("setpoint")
    spans, count = _spans(times), len(spec.joints)
    figure, grid = new_chart(count, len(spans), 0.7 + 1.05 * count, sharex="col")
    for column, (title, span) in enumerate(spans.items()):
        for joint, axes in enumerate(grid[:, column]):
            curve(axes, times[span], np.degrees(setpoints[span, joint]), color=AMBER)
            curve(axes, times[span], np.degrees(angles[span, joint]), color=BLUE)
            low, high = axes.get_ylim()
            # Without a least range, encoder noise on a still joint would fill the chart.
            margin = max(4 - (high - low), 0) / 2
            axes.set_ylim(low - margin, high + margin)
            axes.set_title(f"{label(spec.names[joint])}   {title}", pad=2)
        grid[-1, column].set_xlabel("s")
    figure.legend(
        grid[0, 0].lines, ["command [°]", "encoder [°]"], loc="outside upper right", ncols=2
    )

    worst = {"Greatest lag [°]": np.degrees(np.fmax.reduce(np.abs(setpoints - angles)))}
    for title, field, extreme, scale in (
        ("Greatest load [%]", "load", np.fmax, 100),
        ("Hottest [°C]", "temperature", np.fmax, 1),
        ("Lowest supply [V]", "voltage", np.fmin, 1),
    ):
        rows = [row for tick in recording.ticks if len(row := getattr(tick, field) or ()) == count]
        if rows:
            worst[title] = scale * extreme.reduce(np.abs(np.array(rows, dtype=float)))
    table = [
        (name, *(f"{values[joint]:.1f}" for values in worst.values()))
        for joint, name in enumerate(spec.names)
    ]
    return Chapter("Command against encoder", "", embed(figure), ("Joint", *worst), table)


def _timing(spec: ArmSpec, times: Floats, lateness: Floats) -> Chapter:
    intervals = np.diff(times) * 1000
    if len(times) < 2 or lateness.max() < 1e-9:
        return Chapter("Tick timing", "No tick was late, as is always so on a simulator's clock.")
    figure, ((trace, spread),) = new_chart(1, 2, 2.4)
    curve(trace, times, lateness * 1000, color=BLUE)
    trace.set(title="Lateness of each tick", xlabel="s", ylabel="ms")
    period = spec.period * 1000
    limits = min(intervals.min(), period - 1), max(intervals.max(), period + 1)
    spread.hist(intervals, 61, range=limits, color=BLUE, log=True)
    spread.axvline(period, color=GREY, linestyle="--")
    spread.set(title="Time between commands", xlabel="ms", ylabel="ticks", ylim=(0.5, None))
    spread.yaxis.set_major_formatter("{x:g}")
    spread.yaxis.set_minor_formatter("")
    median, rare = np.percentile(lateness * 1000, [50, 99])
    note = (
        f"Median lateness {median:.2f} ms, 99th percentile {rare:.2f} ms. "
        f"Ticks late by over a whole period: {(lateness > spec.period).sum():,}."
    )
    return Chapter("Tick timing", note, embed(figure))


def _guard(recording: Recording, times: Floats) -> Chapter:
    moments = defaultdict(list)
    for time, tick in zip(times.tolist(), recording.ticks, strict=True):
        if tick.blocked:
            moments[tick.blocked].append(time)
    rows = [
        (reason, f"{len(when):,}", f"{when[0]:.2f}", f"{when[-1]:.2f}")
        for reason, when in sorted(moments.items(), key=lambda item: -len(item[1]))
    ]
    note = "Ticks on which the guard withheld all or part of a move." if rows else "None."
    columns = ("Reason", "Ticks", "First [s]", "Last [s]")
    return Chapter("Guard interventions", note, columns=columns, rows=rows)
