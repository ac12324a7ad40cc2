"""`armlet report`."""

from pathlib import Path


def command(source: Path, /, *, out: Path | None = None) -> None:
    """Make one self-contained HTML page about a training run, an evaluation or a recording.

    Example: `armlet report runs/first`

    Parameters
    ----------
    source
        A folder from `train` or `learn`, a JSON file from `eval --out`, or an MCAP recording.
    out
        The page to write. Default: beside the source. Only an earlier report is ever replaced.
    """
    from ..reports.report import write_report
    from .output import results

    results.print(str(write_report(source, out)))
