"""`armlet run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from ...controller.errors import InputError, SafetyStop
from . import options

if TYPE_CHECKING:
    from ...controller.reacher import Outcome
    from ..running import RunLog

STREAM = "-"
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
    yes: options.Yes = False,
    json: options.Json = False,
) -> int:
    """Move the arm's tip to a target, through a list, or after a live stream.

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
    """
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import ExitStack

    import numpy as np

    from ...controller.files import refuse_existing
    from ...controller.following import Follower
    from ...controller.loop import Loop
    from ...controller.policy import load_policy
    from ...controller.reacher import Reacher, check_tolerance
    from ...controller.target_file import load_targets
    from ...controller.workspace import check_targets
    from ..consent import SIMULATED_PORTS, confirm_motion
    from ..running import Pacer, Pacing, RunLog, choose_arm, open_arm, run_list, run_stream
    from ..session import new_recording_path, recorded_loop
    from .output import messages, results

    if (target is None) == (targets is None):
        raise InputError("Give either --target X Y Z or --targets FILE.")
    pacing = Pacing(dwell, timeout, on_miss == "stop")
    model = load_policy(policy)
    spec = choose_arm(model, arm, port)
    check_tolerance(spec, tolerance)
    points = np.array([target] if target else []).reshape(-1, 3)
    if target:
        check_targets(spec, points)
    elif targets and targets != STREAM:
        points = load_targets(targets, spec)
    live = not len(points)
    if record:
        refuse_existing(record)
    path = record or (None if dry_run else new_recording_path())

    # A terminal that is paused or a pipe that is full must never hold up the loop.
    printer = ThreadPoolExecutor(1)
    console = messages if json else results
    log = RunLog(lambda outcome: printer.submit(console.print, _describe(outcome)))
    try:
        with printer, ExitStack() as stack:
            driven = stack.enter_context(open_arm(port, spec, dry_run=dry_run))
            what = "follow targets as they come" if live else f"go to {len(points)} target(s)"
            confirm_motion(port, f"{spec.name} will {what}", yes=yes or dry_run)
            simulated = dry_run or port in SIMULATED_PORTS
            listeners = [Pacer(spec.period)] if live and simulated else []
            source = f"dry run of {port}" if dry_run else port
            loop = stack.enter_context(
                recorded_loop(driven, path, listeners=listeners, port=source, policy=policy)
                if path
                else Loop(driven, listeners=listeners)
            )
            reacher = Reacher(loop, model, tolerance)
            if live:
                follower = Follower(reacher, timeout)
                run_stream(follower, 0, lambda text: printer.submit(messages.print, text), log)
            else:
                run_list(reacher, points, pacing, log)
    except SafetyStop as stop:
        log.fault = stop.fault
        log.abandon(points[len(log.outcomes) :], None, "the run ended first")
    return _conclude(log, path, dry_run=dry_run, json=json)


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
    if log.fault:
        raise SafetyStop(log.fault)
    return MISSED if log.bad_lines or log.reached < len(log.outcomes) else 0
