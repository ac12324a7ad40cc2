"""The soak: hostile policies and random errands against the guard, judged on the true arm."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...controller.arm import Arm
from ...controller.arrays import Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.errors import SafetyStop
from ...controller.geometry.scene import Scene
from ...controller.geometry.workspace import require_clear_home
from ...controller.loop import Loop
from ...controller.motion.reacher import Reacher
from ...controller.policy import Policy
from ...controller.tick import Tick
from ...policies.arm.rival import Rival
from ...sim.physics.servo_draws import hobby_servos
from ...sim.plant import Plant, best_physics
from ..drive.ports import open_port
from .errands import run_errand
from .hostile import hostile_policy, with_random_boxes

TICKS_PER_ARM = 2000  # Then the boxes, the servos and the payload are drawn again.
SPELL = (10, 150)  # Ticks under one policy.
ERRAND_SHARE = 0.5  # Of the spells.
STRAIGHT_SHARE = 0.3  # Of the hostile ones, which then get the guard that lines have.
NOWHERE = np.full(3, 1e3)  # A target that nothing can touch.

# Looks at the true arm in a scene: its narrowest gap [m], and what it violates.
Judge = Callable[[Scene], tuple[float, list[str]]]


@dataclass
class SoakResult:
    ticks: int = 0
    blocked: int = 0  # Ticks on which the guard changed the move.
    nearest: float = np.inf  # The narrowest gap between true shapes [m].
    errands: Counter[str] = field(default_factory=Counter)  # How many of each kind were run.
    violations: Counter[str] = field(default_factory=Counter)
    stops: list[str] = field(default_factory=list)  # Nothing is broken, so each is a false alarm.


def soak(spec: ArmSpec, ticks: int, seed: int = 0) -> Iterator[SoakResult]:
    """Yield the running result after each simulated arm.

    Each has boxes of its own, which the guard is told of. One with lag compensation also gets
    servos from the whole hobby range, which the guard is not told of.
    """
    require_clear_home(spec)
    rng = np.random.default_rng(seed)
    result = SoakResult()
    while result.ticks < ticks:
        known = with_random_boxes(spec, rng)
        truth = hobby_servos(known, rng) if spec.control.compensate else known
        with open_port(best_physics(), known, truth=truth, seed=result.ticks) as (arm, plant):
            assert plant
            plant.place(spec.column("home"))
            end = min(result.ticks + TICKS_PER_ARM, ticks)
            torment(arm, Rival(known), partial(_judge, plant), rng, end, result)
        yield result


def torment(
    arm: Arm, policy: Policy, judge: Judge, rng: np.random.Generator, end: int, result: SoakResult
) -> None:
    """Drive `arm` for one spell after another, until `result` has at least `end` ticks.

    `policy` runs the errands.
    """

    def watch(tick: Tick) -> None:
        gap, violations = judge(loop.scene)
        result.ticks += 1
        result.blocked += tick.blocked is not None
        result.nearest = min(result.nearest, gap)
        result.violations.update(violations + ["no gap"] * (gap <= 0))

    loop = Loop(arm, listeners=[watch])
    try:
        with loop:
            reacher = Reacher(loop, policy)
            while result.ticks < end:
                if rng.random() < ERRAND_SHARE:
                    result.errands.update(filter(None, [run_errand(reacher, rng)]))
                    continue
                hostile = hostile_policy(loop, rng)
                straight = rng.random() < STRAIGHT_SHARE
                for _ in range(min(int(rng.integers(*SPELL)), end - result.ticks)):
                    loop.tick(hostile, straight=straight)
    except SafetyStop as stop:
        if loop.stop.is_set():
            raise
        result.stops.append(str(stop))


def _judge(plant: Plant, scene: Scene) -> tuple[float, list[str]]:
    simulator = plant.simulator
    gap = float(simulator.shapes.gaps(simulator.frames).min(initial=np.inf))
    # No simulator has the boxes that were added on the way, so the arm's shapes judge.
    gap = min(gap, float(simulator.shapes.gaps_to(simulator.frames, scene.corners).min()))
    found = plant.contacts(NOWHERE)._asdict()
    found["limit"] = past_limits(plant.spec, plant.angles)
    return gap, [name for name, flags in found.items() if flags.any()]


def past_limits(spec: ArmSpec, angles: Floats) -> Flags:
    return (angles < spec.column("lower")) | (angles > spec.column("upper"))
