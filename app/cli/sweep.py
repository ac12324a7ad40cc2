"""`armlet sweep`."""

from pathlib import Path

from ...controller.errors import ArmletError, require
from . import options


def command(
    file: Path,
    /,
    *,
    out: Path,
    jobs: int | None = None,
    ray: str | None = None,
    json: options.Json = False,
) -> None:
    """Run `train` or `learn` over a grid of settings and seeds; write a table and a plot.

    A failed trial loses no others. The same command again runs only what is missing.

    Parameters
    ----------
    file
        TOML: command = "learn" or "train", seeds = [0, 1, 2], a [settings] table that all trials
        share, a [grid] of lists such as sac.rate = [0.001, 0.003], and any [variants.NAME] tables.
    out
        A folder for results.csv, results.png and each trial's run.
    jobs
        Trials at a time. Default: one for each core.
    ray
        The address of a Ray cluster to run on, in place of this machine's cores.
    """
    from .output import PlainConsole, messages, print_json, results

    require("matplotlib", "report")
    require("torch", "train")
    from ..sweep.file import load_sweep
    from ..sweep.summary import PLOT_FILE, TABLE_FILE, summary_table, write_summary
    from ..sweep.sweeping import TrialResult, run_sweep

    def show(outcome: TrialResult) -> None:
        ending = f"failed: {outcome.error}" if outcome.error else "done"
        messages.print(f"{outcome.trial.label}, seed {outcome.trial.settings.seed}: {ending}")

    sweep = load_sweep(file)
    outcomes = run_sweep(sweep, out, jobs=jobs, ray=ray, report=show)
    rows = write_summary(sweep, outcomes, out)
    if json:
        print_json({"metric": sweep.metric, "rows": rows})
    else:
        wide = PlainConsole(stderr=False)
        wide.width = 1000  # Never cuts a label short.
        wide.print(summary_table(sweep, rows))
        results.print(f"Wrote {out / TABLE_FILE} and {out / PLOT_FILE}.")
    if failed := sum(row["failed"] for row in rows):
        raise ArmletError(f"{failed} of {len(outcomes)} trials failed. Run again to retry them.")
