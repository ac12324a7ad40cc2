"""`armlet run`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from . import options

if TYPE_CHECKING:
    from ...controller.motion.outcome import Outcome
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
    tilt: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    turn: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    speed: float | None = None,
    tolerance: options.Tolerance = None,
    dwell: float = 0.0,
    timeout: float | None = None,
    on_miss: Literal["continue", "stop"] = "continue",
    dry_run: bool = False,
    record: Path | None = None,
    ui: bool = False,
    ui_port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=64_000))] = 8080,
    yes: options.Yes = False,
    json: options.Json = False,
) -> int:
    """Move the arm's tool to a target, through a job, after a live stream, or from a browser.

    Everything is checked before anything moves, and the arm always ends holding. Exit status:
    0 all reached, 1 a miss, 2 bad input (nothing moved), 3 a fault or an interruption.

    Example: `armlet run desk7 --port mock --target 0.25 -0.1 0.2`

    Parameters
    ----------
    target
        X Y Z in metres, in the base frame.
    targets
        A CSV file of x,y,z rows, or a job; or - to follow the newest line on standard input.
    tilt
        The tool's angle from straight down, leaning away from the base [degrees].
    turn
        The line that the jaws close along, from x towards y [degrees].
    speed
        The tip's greatest speed [m/s]. These three also fill a file's empty cells.
    dwell
        Time to wait at each target once it has settled [s].
    timeout
        Time allowed for each move [s]. Default: 15, and longer to suit a speed.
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

    from ..drive.plan import Manner, Pacing, Plan
    from ..drive.running import RunLog, carry_out
    from .output import messages, results

    plan = Plan.checked(
        *(policy, port, arm, target, targets),
        manner=Manner(tilt, turn, speed),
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
    off = f"{outcome.error * 1000:.1f} mm"
    if outcome.angle_error is not None:
        off += f" and {math.degrees(outcome.angle_error):.1f}°"
    if not outcome.reached:
        return f"{point}  missed, {off} off: {outcome.reason}"
    if outcome.do == "line":
        return f"{point}  traced, at most {off} off, in {outcome.ticks} ticks"
    return f"{point}  reached, {off} off, in {outcome.ticks} ticks"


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
