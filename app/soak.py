"""The soak: random and hostile policies against the guard, judged by the simulator's contacts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..controller.arm import STAY
from ..controller.arrays import Floats, Ints
from ..controller.errors import SafetyStop
from ..controller.loop import Decide, Loop
from ..controller.spec import ArmSpec
from ..controller.workspace import require_clear_home
from ..sim.plant import Plant, best_physics
from ..sim.servo_draws import hobby_servos
from .ports import open_port

TICKS_PER_ARM = 5000  # Then the servos and the payload are drawn again.
SPELL = (10, 150)  # Ticks under one policy.
PROBE = 1e-3  # [rad]
NOWHERE = np.full(3, 1e3)  # A target that nothing can touch.


@dataclass
class SoakResult:
    ticks: int = 0
    blocked: int = 0  # Ticks on which the guard changed the move.
    nearest: float = np.inf  # The narrowest gap between true shapes [m].
    violations: Counter[str] = field(default_factory=Counter)
    stops: list[str] = field(default_factory=list)  # Nothing is broken, so each is a false alarm.


def hostile_policy(loop: Loop, rng: np.random.Generator) -> Decide:
    """One of: jitter, a straight run, a rocking run, or steepest descent on one of the gaps."""
    joints, shapes = loop.chain.count, loop.shapes
    size = loop.spec.control.max_step * rng.choice([0.1, 0.5, 1.0, 1.0, 10.0])
    heading = rng.integers(-1, 2, joints)
    kind = rng.choice([shapes.table_gaps, shapes.self_gaps, shapes.keep_out_gaps])  # type: ignore[arg-type]
    gaps = range(len(shapes.between))
    gap = rng.choice(gaps[kind] or gaps or [0])
    probes = PROBE * np.eye(joints + 1, joints, -1)
    beat, recklessness = rng.integers(1, 12), rng.choice([0.0, 0.3])

    def descend(angles: Floats) -> Ints:
        widths = shapes.gaps(loop.chain.frames(angles + probes))[:, gap]
        downhill = np.sign((widths[0] - widths[1:]).round(9)).astype(int)
        return np.where(rng.random(joints) < recklessness, heading, downhill)

    move = [
        lambda _: rng.integers(-1, 2, joints),
        lambda _: heading,
        lambda angles: descend(angles) * (1 if loop.ticks // beat % 3 else -1),
        descend,
        descend,
    ][rng.integers(5 if gaps else 2)]
    return lambda angles: (STAY + move(angles), size)


def soak(spec: ArmSpec, ticks: int, seed: int = 0) -> Iterator[SoakResult]:
    """Yield the running result after each simulated arm.

    The guard knows only `spec`. Arms with lag compensation get servos from the whole hobby range.
    """
    require_clear_home(spec)
    rng, result = np.random.default_rng(seed), SoakResult()
    while result.ticks < ticks:
        truth = hobby_servos(spec, rng) if spec.control.compensate else spec
        with open_port(best_physics(), spec, truth=truth, seed=result.ticks) as (arm, plant):
            assert plant
            plant.place(spec.column("home"))
            try:
                with Loop(arm) as loop:
                    _torment(loop, plant, rng, min(result.ticks + TICKS_PER_ARM, ticks), result)
            except SafetyStop as stop:
                if loop.stop.is_set():
                    raise
                result.stops.append(str(stop))
        yield result


def _torment(
    loop: Loop, plant: Plant, rng: np.random.Generator, end: int, result: SoakResult
) -> None:
    lower, upper, simulator = loop.spec.column("lower"), loop.spec.column("upper"), plant.simulator
    while result.ticks < end:
        policy = hostile_policy(loop, rng)
        for _ in range(min(int(rng.integers(*SPELL)), end - result.ticks)):
            result.ticks += 1
            result.blocked += loop.tick(policy).blocked is not None
            result.nearest = min(result.nearest, float(loop.shapes.clearance(simulator.frames)[0]))
            found = plant.contacts(NOWHERE)._asdict()
            found["limit"] = (plant.angles < lower) | (plant.angles > upper)
            result.violations.update(name for name, flags in found.items() if flags.any())
