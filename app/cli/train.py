"""`armlet train`."""

from typing import Literal

from . import options, run_options


def command(
    *,
    out: run_options.Out,
    arm: str | None = None,
    task: Literal["all", "reach"] | None = None,
    seed: run_options.Seed = None,
    seconds: run_options.Seconds = None,
    steps: run_options.Steps = None,
    sim: Literal["batched", "pybullet"] | None = None,
    servos: Literal["ideal", "modelled", "randomised"] | None = None,
    first_joint: int | None = None,
    unfreeze: bool = False,
    detours: bool = False,
    sparse: bool = False,
    reward_function: str | None = None,
    device: run_options.Device = None,
    settings: run_options.Settings = None,
    pairs: run_options.Pairs = None,
    resume: run_options.Resume = False,
    json: options.Json = False,
) -> None:
    """Train a policy with SAC, export it as OUT/policy.onnx, and score it in PyBullet.

    Parameters
    ----------
    arm
        A built-in arm (desk7, the default; iiwa, panda, so101) or an arm file.
    task
        Learn points, poses and obstacles (all, the default), or points alone (reach). Options
        that are for points alone, such as --first-joint, choose reach.
    sim
        The simulator to learn on. Default: batched.
    servos
        Train on servos as lag compensation makes them appear (ideal, the default), on the arm
        file's servo model, or on random servos around it.
    first_joint
        Hold the joints before this one, counted from 0, and aim at what the others can reach.
    unfreeze
        Begin with the wrist alone, and free one more joint as each stage is mastered.
    detours
        Reward and look further ahead as three to five free joints need. It takes longer.
    sparse
        Give no reward for getting closer, and relabel targets in hindsight instead.
    reward_function
        Your own reward, as FILE.py:NAME. To reweigh the usual one: --set reward.hit=5.
    """
    import msgspec

    from ...controller.errors import require
    from ...sim.physics.world import has_pybullet
    from .output import messages, print_json, results

    require("torch", "train")
    from ...policies.arm.settings import ReachSettings
    from ..train.runs import gather_settings
    from ..train.training import train

    flags = {"arm": arm, "seed": seed, "seconds": seconds, "steps": steps, "sim": sim}
    flags |= {"servos": servos, "first_joint": first_joint, "reward_function": reward_function}
    flags |= {"unfreeze": unfreeze or None, "sparse": sparse or None, "detours": detours or None}
    flags |= {"task": task, "sac.device": device}
    chosen = gather_settings(ReachSettings, flags, settings, pairs or (), out if resume else None)
    if not has_pybullet():
        messages.print("PyBullet is not installed, so the batched simulator trains and scores.")
        chosen = msgspec.structs.replace(chosen, sim="batched")
    with run_options.progress_bar() as show:
        result = train(chosen, out, resume=resume, report=show)
    if json:
        print_json(result)
        return
    results.print(
        f"Learned for {result['seconds']:.1f} s ({result['steps']:,} steps) and wrote "
        f"{result['policy']}.\nOn {result['port']}, {result['success']:.0%} of "
        f"{result['episodes']} targets settled within {result['tolerance'] * 1000:g} mm."
    )
