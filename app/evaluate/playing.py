"""Playing problems through the real loop, judged on the true arm where a simulator knows it."""

import math
from collections.abc import Iterable, Iterator

from ...controller.arrays import Floats
from ...controller.description.spec import KeepOut
from ...controller.geometry.goal import Goal
from ...controller.loop import Loop
from ...controller.motion.motion import Attempt
from ...controller.motion.reacher import Reacher
from ...controller.motion.settling import Settling
from ...controller.motion.travel import Travel
from ...controller.policy import Policy
from ...controller.tick import Tick
from ...sim.plant import Plant
from .evaluation import Ending, Episode
from .problems import Problem, Task

# To arrive and settle [s]. The roll alone can take 4 s to turn, and a way round is long.
TIMEOUTS: dict[Task, float] = {"reach": 8.0, "poses": 15.0, "obstacles": 15.0}
# Planned routes would take even an untrained policy to every point, and hide that it is one.
DETOURS: dict[Task, bool] = {"reach": False, "poses": True, "obstacles": True}
HOMING_TIME = 30.0  # [s]


class Referee:
    """A listener that watches the true arm, where the loop sees only its encoders."""

    def __init__(self, plant: Plant, loop: Loop) -> None:
        self._plant = plant
        self._loop = loop
        self._clear_of_world = False
        self._goal: Goal | None = None

    def begin(self, goal: Goal) -> None:
        self.touched: Ending | None = None
        self.error = math.inf
        self.settling = Settling(self._plant.spec.period)
        self._goal = goal
        self._clear_of_ball = False

    def __call__(self, tick: Tick) -> None:
        if tick.target is None or self._goal is None:
            return
        table, itself, keep_out, body = (
            bool(kind[0]) for kind in self._plant.contacts(tick.target)
        )
        chain = self._plant.simulator.chain
        frames = self._plant.simulator.frames[0]
        world = table or itself or keep_out or in_an_added_box(self._loop, frames)
        # An arm may lie folded at the start, and a target may be drawn inside it.
        if world and self._clear_of_world:
            self.touched = "table"
        elif body and self._clear_of_ball:
            self.touched = self.touched or "body"
        self._clear_of_world |= not world
        self._clear_of_ball |= not body
        self.error = self._goal.distance(chain, frames)
        self.settling.note(in_place=self._goal.way_round_of(chain, frames).share(chain, frames) < 1)


def in_an_added_box(loop: Loop, frames: Floats) -> bool:
    """No simulator has the boxes that were added at run time, so the arm's shapes judge."""
    added = loop.scene.corners[len(loop.spec.keep_out) : len(loop.scene.boxes)]
    return bool(len(added) and loop.shapes.gaps_to(frames, added).min() < 0)


def set_out(reacher: Reacher, boxes: tuple[KeepOut, ...]) -> None:
    """Take the arm home, where no drawn box lies, and swap the added boxes for `boxes`."""
    loop = reacher.loop
    added = reacher.boxes[len(loop.spec.keep_out) :]
    if added == boxes:
        return
    for box in added:
        reacher.remove_box(box.name)
    home = Travel(loop, loop.spec.column("home"), loop.spec.control.max_step, near=0.05)
    Attempt(home, HOMING_TIME).run()
    for box in boxes:
        reacher.add_box(box.name, box.lower, box.upper)


def play(
    loop: Loop,
    plant: Plant | None,
    policy: Policy,
    problems: Iterable[Problem],
    tolerance: float | None = None,
    timeout: float = TIMEOUTS["reach"],
    *,
    detours: bool = False,
) -> Iterator[Episode]:
    """Reach for each target in turn. With `plant`, the true tool must have settled too."""
    reacher = Reacher(loop, policy, tolerance, detours=detours)
    referee = plant and Referee(plant, loop)
    if referee:
        loop.listeners.append(referee)
    for target, boxes in problems:
        set_out(reacher, boxes)
        goal = reacher.goal_for(target)
        if referee:
            referee.begin(goal)
        outcome = reacher.go(goal, timeout)
        settled = outcome.reached and (not referee or referee.settling.settled)
        ending: Ending = (referee and referee.touched) or ("success" if settled else "timeout")
        error = (referee or outcome).error
        yield Episode(outcome.target, ending, outcome.ticks, error, outcome.detours)
