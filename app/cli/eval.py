"""`armlet eval`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from . import options

if TYPE_CHECKING:
    from ..evaluate.evaluation import Evaluation

ANIMATED_TICKS = 300


def command(
    policy: options.Policy,
    /,
    *,
    port: options.Port,
    arm: options.PolicyArm = None,
    task: Literal["reach", "poses", "obstacles"] = "reach",
    boxes: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=8))] = 3,
    episodes: int = 100,
    seed: options.Seed = 0,
    tolerance: options.Tolerance = None,
    timeout: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lte=3600))] = None,
    compare: Annotated[bool | None, Parameter(negative="--no-compare")] = None,
    out: Path | None = None,
    animation: Path | None = None,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Score a policy on random targets, each started from wherever the last one left the arm.

    An episode succeeds when the tip stays within the tolerance for 0.5 s with no joint commanded
    to move, and nothing was touched. Simulated ports judge the true tip; serial ones the encoders.
    After a fault, the finished episodes are still scored and saved, and the exit status is 3.

    Example: `armlet eval desk7 --port mock`

    Parameters
    ----------
    task
        Points; poses, half of them pointing down near the table; or low points among boxes.
    boxes
        How many boxes. They are imaginary, and drawn again after every ten targets.
    episodes
        How many targets.
    timeout
        Time allowed to arrive and settle [s]. Default: 8 for reach, and 15 for the others.
    compare
        Also run the same targets on each simulator, and with classical inverse kinematics.
        Default: on, unless --json is given.
    out
        Save every episode to this new JSON file, for `armlet report`.
    animation
        Save the first targets as this new GIF.
    """
    from rich.progress import track

    from ...controller.errors import ArmletError, InputError, require
    from ...controller.motion.reacher import check_tolerance
    from ...controller.policy import load_policy, require_poses
    from ...controller.tick import Tick
    from ..drive.consent import confirm_motion
    from ..drive.motion_watch import MotionWatch
    from ..drive.outputs import require_new
    from ..drive.plan import choose_arm
    from ..drive.ports import open_port
    from ..drive.session import recorded_loop
    from ..evaluate.evaluation import Episode, Evaluation
    from ..evaluate.playing import DETOURS, TIMEOUTS, play
    from ..evaluate.problems import draw_problems
    from ..evaluate.scoring import rivals
    from .output import messages

    model = load_policy(policy)
    spec = choose_arm(model, arm, port)
    tolerance = check_tolerance(spec, tolerance)
    timeout = timeout or TIMEOUTS[task]
    if task == "poses":
        require_poses(model, spec)
    if animation:
        require("PIL", "sim")
        from ..reports.animation import check_animation_path, save_animation

        check_animation_path(animation)
    require_new(*filter(None, (out, animation)))
    opening: list[Tick] = []
    played: list[Episode] = []
    stop = None
    watch = MotionWatch()

    def keep(tick: Tick) -> None:
        if tick.index < ANIMATED_TICKS:
            opening.append(tick)

    with open_port(port, spec, seed=seed) as (driven, plant):
        problems = draw_problems(spec, episodes, seed, model, task, boxes, driven)
        confirm_motion(port, f"{spec.name} will go to {episodes} random targets", yes=yes)
        # A paused terminal would hold up the loop, so a real arm gets no progress bar.
        quiet = plant is None or not messages.is_terminal
        try:
            with (
                watch,
                recorded_loop(driven, listeners=[keep, watch], port=port, policy=policy) as loop,
            ):
                playing = play(
                    loop, plant, model, problems, tolerance, timeout, detours=DETOURS[task]
                )
                for episode in track(
                    playing, "Reaching", episodes, console=messages, transient=True, disable=quiet
                ):
                    played.append(episode)
        except InputError:
            raise
        except ArmletError as error:
            stop = error
    fault = str(stop) if stop else None
    main = Evaluation(spec, policy, port, tolerance, plant is not None, played, fault, task=task)
    evaluations = [main]
    try:  # Whatever goes wrong from here on, the arm's own score is not lost.
        with watch:
            if out and played:
                main.save(out)
            if animation and played:
                save_animation(spec, opening, animation)
            if stop:
                raise stop
            if not json if compare is None else compare:
                with messages.status("Running the simulators and the rival too"):
                    evaluations += rivals(model, main, problems, timeout)
    finally:
        _print(evaluations, episodes, timeout, json=json)


def _print(evaluations: list["Evaluation"], episodes: int, timeout: float, *, json: bool) -> None:
    from ..evaluate.scoring import score_table, verdicts
    from .output import print_json, results

    main, *others = evaluations
    if json:
        print_json({**main.summary(), "comparison": [other.summary() for other in others]})
        return
    count = f"the first {len(main.episodes)} of {episodes}" if main.fault else episodes
    what = {"reach": "targets", "poses": "poses", "obstacles": "targets among boxes"}[main.task]
    within = f"{main.tolerance * 1000:g} mm"
    if main.task == "poses":
        within += f" and {math.degrees(main.arm.control.angle_tolerance):.2g}°"
    results.print(f"{main.arm.name}: {count} {what}, within {within} in {timeout:g} s")
    results.print(score_table(evaluations), soft_wrap=False)
    for verdict in verdicts(evaluations):
        results.print(verdict)
