"""What a report holds, and the charts that every kind of report shares."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec

BLUE, AMBER, RED, PURPLE, GREY = "#3b7dd0", "#e08a14", "#d43333", "#8a4fc8", "#aab2bf"
WIDTH = 9.6  # [inches]
BINS = 700  # A longer curve keeps its least and greatest value in each of these many spans.
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "grid.color": "#eceef2",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",  # The browser draws text, so any script's names show.
    "svg.hashsalt": "armlet",
    "text.parse_math": False,  # A name with dollar signs stays a name.
    "text.usetex": False,
}


@dataclass(frozen=True)
class Chapter:
    title: str
    note: str = ""
    chart: str = ""  # From `embed`.
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()


@dataclass
class Page:
    """Every string is plain text; the template escapes it."""

    title: str
    subtitle: str
    figures: dict[str, str] = field(default_factory=dict)  # The headline numbers, by label.
    alerts: list[str] = field(default_factory=list)
    sections: list[Chapter] = field(default_factory=list)


@contextmanager
def chart_style() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_chart(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure `height` inches high, and its axes, shape (rows, columns)."""
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def embed(figure: Figure) -> str:
    """The figure as a data URL. Inside an <img>, an SVG can run and fetch nothing."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def label(name: str) -> str:
    """A user's name, short enough for a chart and free of what XML cannot hold."""
    return "".join(filter(str.isprintable, name))[:40]


def curve(axes: Axes, x: Floats, y: Floats, **style: Any) -> None:
    """Plot a curve of any length at a bounded size, keeping every spike."""
    if long := len(x) > 2 * BINS:
        starts = np.linspace(0, len(x), BINS, endpoint=False).astype(int)
        x = np.repeat(x[starts], 2)
        y = np.stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)], axis=1).ravel()
    axes.plot(x, y, rasterized=long, marker="o" if len(x) == 1 else "", **style)


def target_map(spec: ArmSpec, reached: Floats, missed: Mapping[str, Floats]) -> str:
    """Targets (K, 3) [m] from above and from the side, with the misses by kind."""
    figure, ((above, side),) = new_chart(1, 2, 4.2)
    groups = [("reached", reached, {"color": GREY, "s": 9 if len(reached) > 50 else 25})]
    for (name, points), colour, marker in zip(
        missed.items(), (AMBER, RED, PURPLE), "^Xs", strict=False
    ):
        groups.append((name, points, {"color": colour, "marker": marker, "s": 40}))
    for name, points, style in groups:
        if len(points):
            x, y, z = points.T
            style |= {"linewidths": 0, "rasterized": len(points) > 300}
            above.scatter(x, y, label=f"{name} ({len(points):,})", **style)
            side.scatter(np.hypot(x, y), z, **style)
    above.plot(0, 0, "k+", markersize=12, label="base")
    side.plot(0, 0, "k+", markersize=12)
    side.axhline(spec.table.height, color="#8a7f6a")
    for box in spec.keep_out:
        (x0, y0, _), (x1, y1, _) = box.lower, box.upper
        # As a plain artist, so that a wall does not stretch the view.
        above.add_artist(Rectangle((x0, y0), x1 - x0, y1 - y0, color=RED, alpha=0.12, zorder=0))
    above.set(title="From above", xlabel="x [m]", ylabel="y [m]")
    side.set(title="From the side", xlabel="distance from the base's axis [m]", ylabel="z [m]")
    for axes in (above, side):
        axes.set_aspect("equal", adjustable="datalim")
    figure.legend(loc="outside lower center", ncols=5)
    return embed(figure)
