"""A job's rows as moves, checked whole before the first is made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..geometry.pose import Pose
from ..geometry.workspace import check_targets
from ..targets.target import Target
from .aiming import Aimer
from .path import BlockedPath, plan_path

Place = Callable[[int], str]  # Names a row, for the start of a message.


def moves_of(job: Sequence[Target]) -> Iterator[slice]:
    """The rows of each move: one `reach`, or the lines that follow one another with no stop."""
    first = 0
    for row, target in enumerate(job):
        goes_on = row + 1 < len(job) and job[row + 1].do == "line"
        if not (target.do == "line" and goes_on and not target.dwell):
            yield slice(first, row + 1)
            first = row + 1


def checked_job(aimer: Aimer, job: Sequence[Target], place: Place, *, turns: bool) -> list[Target]:
    """`job`, or InputError for the first row that cannot be done.

    If the policy `turns` the tool, a `reach` before a line gets the orientation from which that
    line was checked.
    """
    shapes = aimer.shapes
    check_targets(shapes.spec, np.array([row.point for row in job]), place, shapes.scene)
    if job[0].do == "line":
        raise InputError(f"{place(0)} is a line with no row to start from. Begin with a reach.")
    aimer.check(job, place)
    checked = list(job)
    starts = [row for row, target in enumerate(job) if target.do == "reach"]
    for start, end in zip(starts, [*starts[1:], len(job)], strict=True):
        if end > start + 1:
            try:
                entry = _entry(aimer, job[start], job[start + 1 : end], turns=turns)
            except BlockedPath as blocked:
                raise blocked.refusal(job[start + 1 : end], place, start + 1) from None
            checked[start] = entry if turns else job[start]
    return checked


def _entry(aimer: Aimer, start: Target, lines: Sequence[Target], *, turns: bool) -> Target:
    """`start`, oriented so that `lines` can be followed from it. Raises BlockedPath."""
    failure = BlockedPath(0, "no safe pose starts it", np.array(start.point))
    for tried, (entry, pose) in enumerate(_starts(aimer, start, lines[0], turns=turns)):
        try:
            plan_path(aimer, pose, np.array(start.point), lines)
        except BlockedPath as blocked:
            failure = failure if tried and failure.row >= blocked.row else blocked
        else:
            return entry
    raise failure


def _starts(
    aimer: Aimer, start: Target, line: Target, *, turns: bool
) -> Iterator[tuple[Target, Floats]]:
    """Ways to take `start`, best first: as the line wants, pointing down, then as comes easiest."""
    options = [start]
    if turns:
        turn = line.turn_deg if start.turn_deg is None else start.turn_deg
        wanted = replace(start, turn_deg=turn)
        if not start.pointed:
            wanted = replace(wanted, tilt_deg=line.tilt_deg, direction=line.direction)
        down = [] if wanted.pointed else [replace(wanted, tilt_deg=tilt) for tilt in (0.0, 30.0)]
        options = list(dict.fromkeys([*down, wanted, start]))
    home = aimer.shapes.spec.column("home")
    for option in options:
        for pose in aimer.poses(option, home)[:1]:
            found = Pose.at(aimer.chain, pose)
            fixed = option if option.pointed else replace(option, direction=found.direction)
            yield replace(fixed, turn_deg=found.turn_deg), pose
