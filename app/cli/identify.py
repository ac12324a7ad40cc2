"""`armlet identify`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...controller.errors import InputError
from . import options

POOR_FIT = 1


def command(
    file: Path,
    /,
    *,
    port: Annotated[str | None, Parameter(help="A serial port, or a simulated one.")] = None,
    recording: Path | None = None,
    check: Path | None = None,
    yes: options.Yes = False,
) -> int:
    """Measure the servos' delay, lag, ramp, backlash and sag, and write them to the arm file.

    With --port, the arm goes to its home pose and every joint wiggles within 0.15 rad of it for
    45 s. A fit that predicts no better than "position equals goal" is not written (exit status 1).

    Parameters
    ----------
    file
        The arm file to update. Its comments are kept.
    recording
        Fit this MCAP recording, or this BAM log (.json) of one servo, and move nothing.
    check
        Judge the fit on this second log. Default: on the last fifth of the motion, left unfitted.
    """
    from rich.table import Column, Table

    from ...controller.description.arm_file import load_arm
    from ...controller.geometry.workspace import require_clear_home
    from ...controller.servos.fit import RANGES
    from ..bringup import identification
    from ..drive.consent import confirm_motion
    from ..drive.motion_watch import MotionWatch
    from ..drive.outputs import require_editable_arm
    from ..drive.ports import open_port
    from ..drive.session import new_recording_path, recorded_loop
    from .output import messages, results

    require_editable_arm(file)
    spec = load_arm(file)
    other = identification.load_motion(check, spec) if check else None
    watch = MotionWatch()
    if recording and not port:
        motion = identification.load_motion(recording, spec)
    elif port and not recording:
        identification.require_same_servos(other, len(spec.joints))
        require_clear_home(spec)
        with watch, open_port(port, spec) as (arm, _):
            confirm_motion(port, f"{spec.name} will go home and wiggle for under a minute", yes=yes)
            recording = new_recording_path()
            messages.print(
                f"Recording to {recording}; if this ends early, fit it with --recording."
            )
            with recorded_loop(arm, recording, listeners=[watch], port=port) as loop:
                motion = identification.motion_of(spec, identification.wiggle(loop))
    else:
        raise InputError("Give either --port or --recording.")
    with watch, messages.status("Fitting"):
        found = identification.identify(spec, motion, other)

    headings = (
        "joint",
        *(key.replace("acceleration", "accel") for key in RANGES),
        "error",
        "unfitted",
    )
    table = Table(
        *(Column(text, overflow="fold") for text in headings), box=None, padding=(0, 1, 0, 0)
    )
    columns = [
        *(getattr(found.figures, key) for key in RANGES),
        found.error,
        found.unmodelled_error,
    ]
    names = spec.names if len(found.error) == len(spec.joints) else ("all",)
    for name, *values in zip(names, *columns, strict=True):
        table.add_row(name, *(f"{round(value, 4):.3g}" for value in values))
    results.print(table)
    results.print(
        "Seconds and radians. Errors are root mean squares on motion that was not fitted: of the "
        "model, and of assuming that position equals the goal."
    )
    if (worse := found.error >= found.unmodelled_error).any():
        messages.print(f"The fit does not help for {names[worse.argmax()]}; {file} is unchanged.")
        return POOR_FIT
    with watch:
        identification.save_figures(file, identification.fitted_spec(spec, found))
    messages.print(f"Wrote the figures to {file}.")
    return 0
