"""`armlet demo`."""

import time
from pathlib import Path

from . import run_options

MISSED = 1


def command(*, out: Path | None = None, steps: run_options.Steps = None) -> int:
    """Train desk7 on points, then reach five of them on a mock serial port. Needs no arm.

    Parameters
    ----------
    out
        A new folder for the policy, the recording and the animation. Default: one in runs/.
    """
    from rich.table import Table

    from ...controller.errors import require
    from ...sim.physics.world import has_pybullet
    from .output import messages, results

    require("torch", "train")
    from ...policies.arm.settings import ReachSettings
    from ..drive.demo import drive
    from ..drive.motion_watch import MotionWatch
    from ..train.training import train

    out = out or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    if not has_pybullet():
        messages.print("PyBullet is not installed, so the batched simulator stands in.")
    with run_options.progress_bar() as show:
        score = train(ReachSettings(task="reach", steps=steps), out, report=show)
    results.print(
        f"Trained desk7 in {score['seconds']:.0f} s. On {score['port']}, {score['success']:.0%} of "
        f"{score['episodes']} targets settled within {score['tolerance'] * 1000:g} mm."
    )
    with MotionWatch(moved=True), messages.status("Reaching in real time"):
        port, outcomes = drive(out / "policy.onnx", out)
    results.print(f"Through the mock serial port {port}:")
    table = Table("target [m]", "result", "error [mm]", "ticks", box=None)
    for outcome in outcomes:
        table.add_row(
            " ".join(f"{value:5.2f}" for value in outcome.target),
            "reached" if outcome.reached else "missed",
            f"{outcome.error * 1000:.1f}",
            str(outcome.ticks),
        )
    results.print(table)
    results.print(f"Policy: {out / 'policy.onnx'}\nAnimation: {out / 'reach.gif'}")
    return 0 if all(outcome.reached for outcome in outcomes) else MISSED
