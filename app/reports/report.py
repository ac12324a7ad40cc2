"""One self-contained HTML page for a training run, an evaluation or a recording."""

import os
from pathlib import Path

from ...controller.errors import InputError, require
from ...controller.files import write_atomically

TEMPLATE = Path(__file__).parent / "templates" / "report.html"
SIGNATURE = b'<meta name="generator" content="armlet report">'
MCAP_MAGIC = b"\x89MCAP"


def write_report(source: str | Path, out: str | Path | None = None) -> Path:
    """Report on a run's folder, an evaluation's JSON file or an MCAP recording.

    The page goes beside `source` unless `out` is given, and replaces nothing but an earlier
    report. Returns its path. Raises InputError.
    """
    source = Path(source)
    head = b"" if source.is_dir() else _head(source)
    default = source / "report.html" if source.is_dir() else source.with_suffix(".html")
    out = default if out is None else Path(out)
    if os.path.lexists(out) and not (out.is_file() and SIGNATURE in _head(out)):
        raise InputError(f"{out} exists and is not an armlet report. Choose another --out.")
    jinja2 = require("jinja2", "report")
    require("matplotlib", "report")
    from .learning import evaluation_page, training_page
    from .page import chart_style
    from .recording import recording_page

    if source.is_dir():
        build = training_page
    elif head.startswith(MCAP_MAGIC) or source.suffix.lower() == ".mcap":
        build = recording_page
    elif source.suffix.lower() == ".json" or head.startswith(b"{"):
        build = evaluation_page
    else:
        raise InputError(
            f"{source} is not a run's folder, an evaluation (armlet eval --out) or a recording."
        )
    with chart_style():
        page = build(source)
    template = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True)
    write_atomically(out, template.render(page=page).encode("utf-8", "replace"))
    return out


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(200)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
