"""`armlet run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from . import options

if TYPE_CHECKING:
    from ...controller.motion.reacher import Outcome
    from ..drive.running import RunLog

MISSED = 1


def command(
    policy: options.Policy,
    /,
    *,
    port: options.Port,
    arm: options.PolicyArm = None,
    target: Annotated[
        tuple[float, float, float] | None, Parameter(allow_leading_hyphen=True)
    ] = None,
    targets: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    tolerance: options.Tolerance = None,
    dwell: float = 0.0,
    timeout: float = 15.0,
    on_miss: Literal["continue", "stop"] = "continue",
    dry_run: bool = False,
    record: Path | None = None,
    ui: bool = False,
    ui_port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=64_000))] = 8080,
    yes: options.Yes = False,
    json: options.Json = False,
) -> int:
    """Move the arm's tip to a target, through a list, after a live stream, or from a browser.

    Everything is checked before anything moves, and the arm always ends holding. Exit status:
    0 all reached, 1 a miss, 2 bad input (nothing moved), 3 a fault or an interruption.

    Example: `armlet run desk7 --port mock --target 0.25 -0.1 0.2`

    Parameters
    ----------
    target
        X Y Z in metres, in the base frame.
    targets
        A CSV file of x,y,z rows; or - to follow the newest line on standard input.
    dwell
        Time to wait at each target once it has settled [s].
    timeout
        Time allowed for each target [s].
    on_miss
        After a time-out: go on to the next target, or end the run.
    dry_run
        Read the arm's pose and rehearse from it in simulation. Nothing is enabled or moved.
    record
        The MCAP file to record to. Default: a new one in runs/recordings.
    ui
        Serve a 3D panel to steer from or, with --targets, to watch. Nothing moves before its Go.
    ui_port
        Where the panel listens, on loopback only. The next free port is used if it is taken.
    """
    from concurrent.futures import ThreadPoolExecutor

    from ..drive.running import Pacing, Plan, RunLog, carry_out
    from .output import messages, results

    plan = Plan.checked(
        *(policy, port, arm, target, targets),
        tolerance=tolerance,
        pacing=Pacing(dwell, timeout, on_miss == "stop"),
        panel_port=ui_port if ui else None,
        dry_run=dry_run,
        record=record,
    )
    console = messages if json else results
    # A terminal that is paused or a pipe that is full must never hold up the loop.
    with ThreadPoolExecutor(1) as printer:
        log = RunLog(
            lambda outcome: printer.submit(console.print, _describe(outcome)),
            lambda text: printer.submit(messages.print, text),
        )
        carry_out(plan, log, yes=yes)
    return _conclude(log, plan.record, dry_run=dry_run, json=json)


def _describe(outcome: "Outcome") -> str:
    point = " ".join(f"{value:6.3f}" for value in outcome.target)
    if outcome.reached:
        return f"{point}  reached, {outcome.error * 1000:.1f} mm off, in {outcome.ticks} ticks"
    return f"{point}  missed, {outcome.error * 1000:.1f} mm off: {outcome.reason}"


def _conclude(log: "RunLog", path: Path | None, *, dry_run: bool, json: bool) -> int:
    from .output import messages, print_json

    if json:
        print_json({**log.as_json(), "dry_run": dry_run, "recording": path and str(path)})
    summary = f"Reached {log.reached} of {len(log.outcomes)}."
    summary += f" Bad lines: {log.bad_lines}." if log.bad_lines else ""
    summary += " That was a dry run, in simulation: nothing moved." if dry_run else ""
    messages.print(summary + (f" Recorded in {path}" if path else ""))
    if log.error:
        raise log.error
    return MISSED if log.bad_lines or log.reached < len(log.outcomes) else 0
