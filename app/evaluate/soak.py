"""The soak: random and hostile policies against the guard, judged on the true arm."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...controller.arm import Arm
from ...controller.arrays import Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.errors import SafetyStop
from ...controller.geometry.workspace import require_clear_home
from ...controller.loop import Loop
from ...sim.physics.servo_draws import hobby_servos
from ...sim.plant import Plant, best_physics
from ..drive.ports import open_port
from .hostile import hostile_policy, with_random_boxes

TICKS_PER_ARM = 2000  # Then the boxes, the servos and the payload are drawn again.
SPELL = (10, 150)  # Ticks under one policy.
NOWHERE = np.full(3, 1e3)  # A target that nothing can touch.

# Looks at the true arm: its narrowest gap [m], and what it violates.
Judge = Callable[[], tuple[float, list[str]]]


@dataclass
class SoakResult:
    ticks: int = 0
    blocked: int = 0  # Ticks on which the guard changed the move.
    nearest: float = np.inf  # The narrowest gap between true shapes [m].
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
            torment(arm, partial(_judge, plant), rng, end, result)
        yield result


def torment(arm: Arm, judge: Judge, rng: np.random.Generator, end: int, result: SoakResult) -> None:
    """Drive `arm` with one hostile policy after another, until `result` has `end` ticks."""
    loop = Loop(arm)
    try:
        with loop:
            while result.ticks < end:
                policy = hostile_policy(loop, rng)
                for _ in range(min(int(rng.integers(*SPELL)), end - result.ticks)):
                    result.ticks += 1
                    result.blocked += loop.tick(policy).blocked is not None
                    gap, violations = judge()
                    result.nearest = min(result.nearest, gap)
                    result.violations.update(violations + ["no gap"] * (gap <= 0))
    except SafetyStop as stop:
        if loop.stop.is_set():
            raise
        result.stops.append(str(stop))


def _judge(plant: Plant) -> tuple[float, list[str]]:
    simulator = plant.simulator
    gap = float(simulator.shapes.gaps(simulator.frames).min(initial=np.inf))
    found = plant.contacts(NOWHERE)._asdict()
    found["limit"] = past_limits(plant.spec, plant.angles)
    return gap, [name for name, flags in found.items() if flags.any()]


def past_limits(spec: ArmSpec, angles: Floats) -> Flags:
    return (angles < spec.column("lower")) | (angles > spec.column("upper"))
