"""`armlet train`."""

from pathlib import Path
from typing import Literal

from . import options


def command(
    *,
    out: Path,
    arm: options.Arm = "desk7",
    seed: options.Seed = 0,
    seconds: float | None = None,
    steps: int | None = None,
    sim: Literal["batched", "pybullet"] = "batched",
    servos: Literal["ideal", "modelled", "randomised"] = "ideal",
) -> None:
    """Train a reaching policy with SAC, export it as OUT/policy.onnx, and score it in PyBullet.

    Parameters
    ----------
    out
        A folder for the run. One that already holds a run is refused.
    seconds
        Learn for this long, in place of a number of steps.
    steps
        Learn for this many environment steps. One seed and one number give one result.
    sim
        The simulator to learn on.
    servos
        Train on servos as lag compensation makes them appear, on the arm file's servo model, or
        on random servos around it.
    """
    from rich.progress import Progress

    from ...controller.errors import require
    from ...sim.world import has_pybullet
    from .output import messages, results

    require("torch", "train")
    from ...policies.budget import Budget
    from ...policies.reach_learner import DEFAULT_STEPS, ReachSettings
    from ..training import train

    if not has_pybullet():
        messages.print("PyBullet is not installed, so the batched simulator trains and scores.")
        sim = "batched"
    budget = Budget(DEFAULT_STEPS[sim] if steps is None and seconds is None else steps, seconds)
    with Progress(console=messages, transient=True) as progress:
        bar = progress.add_task("Learning", total=1.0)
        settings = ReachSettings(sim=sim, servos=servos)
        result = train(
            arm, out, budget, settings, seed, lambda used, _: progress.update(bar, completed=used)
        )
    results.print(
        f"Learned for {result['seconds']:.1f} s ({result['steps']:,} steps) and wrote "
        f"{result['policy']}.\nOn {result['port']}, {result['success']:.0%} of {result['episodes']} "
        f"targets settled within {result['tolerance'] * 1000:g} mm."
    )
