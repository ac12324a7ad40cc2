"""`armlet learn`."""

from typing import Literal

from . import options, run_options

SHOWN_LINES = 52  # Of each section of a table.


def command(
    env: str | None = None,
    /,
    *,
    out: run_options.Out,
    algo: Literal["sac", "sarsa", "q-learning"] | None = None,
    bins: int | None = None,
    steps: run_options.Steps = None,
    seconds: run_options.Seconds = None,
    stop_at: float | None = None,
    episodes: int | None = None,
    seed: run_options.Seed = None,
    device: run_options.Device = None,
    settings: run_options.Settings = None,
    pairs: run_options.Pairs = None,
    resume: run_options.Resume = False,
    json: options.Json = False,
) -> None:
    """Learn a Gymnasium task, export the policy as OUT/policy.onnx, and score it.

    Parameters
    ----------
    env
        A Gymnasium id such as Reacher-v4, FrozenLake-v1 or armlet/Worm-v0; for your own
        environment, MODULE:ID.
    algo
        Default: sac, for 100,000 steps. The others keep a table, for 500,000 steps, and need
        discrete observations.
    bins
        Cut each continuous action into this many evenly spaced values.
    stop_at
        Stop as soon as the greedy policy's mean return reaches this.
    episodes
        Fresh episodes that score the exported policy. Default: 100, or up to 20,000 for a table.
    """
    from contextlib import redirect_stdout
    from sys import stderr

    from ...controller.errors import require
    from .output import print_json, results

    require("torch", "train")
    from ..train.learning import TABLE_FILE, LearnSettings, learn
    from ..train.runs import gather_settings

    flags = {"env": env, "algo": algo, "bins": bins, "steps": steps, "seconds": seconds}
    flags |= {"stop_at": stop_at, "episodes": episodes, "seed": seed, "sac.device": device}
    chosen = gather_settings(LearnSettings, flags, settings, pairs or (), out if resume else None)
    with run_options.progress_bar() as show, redirect_stdout(stderr):  # Environments may print.
        result = learn(chosen, out, resume=resume, report=show)
    if json:
        print_json(result)
        return
    if (table := out / TABLE_FILE).exists():
        for lines in map(str.splitlines, table.read_text("utf-8").split("\n\n")):
            rest = [f"… and more in {table}"] if len(lines) > SHOWN_LINES else []
            results.print("\n".join([*lines[:SHOWN_LINES], *rest, ""]))
    success = f", success {result['success']:.1%}" if "success" in result else ""
    missed = f"No evaluation reached {chosen.stop_at}.\n" if result.get("reached") is False else ""
    results.print(
        f"Learned for {result['seconds']:.1f} s ({result['steps']:,} steps) and wrote "
        f"{result['policy']}.\n{missed}Greedy policy on {result['episodes']:,} fresh episodes: "
        f"mean return {result['mean_return']:.5g} ± {result['standard_error']:.2g}{success}."
    )
