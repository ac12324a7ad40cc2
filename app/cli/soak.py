"""`armlet soak`."""

from math import inf
from typing import Annotated

from cyclopts import Parameter, validators

from . import options

FAILED = 3
LISTED_STOPS = 10


def command(
    *,
    arm: options.Arm = "desk7",
    ticks: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 100_000,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> int:
    """Attack the guard in simulation with hostile policies, poses, lines and random boxes.

    Exit status 3 if a joint passed its limit, a link touched the table, another link or a keep-out
    box, or the supervisor raised a false alarm.

    Parameters
    ----------
    ticks
        How long to go on. A move that has begun is finished.
    """
    from rich.progress import Progress

    from ...controller.description.arm_file import load_arm
    from ...sim.plant import best_physics
    from ..evaluate.soak import soak
    from .output import messages, print_json, results

    spec = load_arm(arm)
    with Progress(console=messages, transient=True) as progress:
        bar = progress.add_task("Soaking", total=ticks)
        for result in soak(spec, ticks, seed):
            progress.update(bar, completed=result.ticks)
    if json:
        print_json({**vars(result), "nearest": result.nearest if result.nearest < inf else None})
    else:
        results.print(
            f"{result.ticks:,} ticks on {best_physics()}; the guard stepped in on "
            f"{result.blocked:,}. Narrowest gap: {result.nearest * 1000:.1f} mm.\n"
            f"Errands: {dict(result.errands) or 'none'}.\n"
            f"Violations: {dict(result.violations) or 'none'}. False alarms: {len(result.stops)}."
        )
        for stop in result.stops[:LISTED_STOPS]:
            results.print(stop)
    return FAILED if result.violations or result.stops else 0
