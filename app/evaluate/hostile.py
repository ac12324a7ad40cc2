"""What the soak throws at the guard: boxes in awkward places, and policies that aim to hit them."""

import numpy as np
from msgspec.structs import replace

from ...controller.arm import STAY
from ...controller.arrays import Floats, Ints
from ...controller.description.spec import ArmSpec, KeepOut
from ...controller.geometry.collision import Shapes
from ...controller.loop import Decide, Loop
from ...controller.motion.joint_move import step_along

PROBE = 1e-3  # [rad]
TRIES = 20


def with_random_boxes(spec: ArmSpec, rng: np.random.Generator) -> ArmSpec:
    """`spec` with some of a block, a thin wall and a shelf added, clear of home and rest."""
    reach = Shapes(spec).chain.reach
    base = np.array([*spec.joints[0].xyz[:2], spec.table.height])
    boxes = list(spec.keep_out)
    for name in ("a block", "a thin wall", "a shelf"):
        if rng.random() < 0.6:
            corners = ((base + reach * _corners(name, rng)).tolist() for _ in range(TRIES))
            drawn = (KeepOut(tuple(lower), tuple(upper), name) for lower, upper in corners)
            box = next((box for box in drawn if _spares_home_and_rest(spec, box)), None)
            boxes += [box] if box else []
    return replace(spec, keep_out=tuple(boxes))


def _corners(name: str, rng: np.random.Generator) -> Floats:
    """Lower and upper, shape (2, 3), in reaches from the foot of the arm."""
    bearing = rng.uniform(-2.0, 2.0)
    centre = rng.uniform(0.3, 0.8) * np.array([np.cos(bearing), np.sin(bearing)])
    half = rng.uniform(0.04, 0.2, 2)
    heights = [0.0, rng.uniform(0.1, 0.7)]
    if name == "a thin wall":
        half = rng.permutation([0.002, rng.uniform(0.1, 0.4)])
    elif name == "a shelf":
        centre *= rng.random()
        half = rng.uniform(0.2, 1.2, 2)
        heights = list(rng.uniform(0.6, 1.2) + np.array([0.0, rng.choice([0.004, 0.2])]))
    return np.array([[*(centre - half), heights[0]], [*(centre + half), heights[1]]])


def _spares_home_and_rest(spec: ArmSpec, box: KeepOut) -> bool:
    shapes = Shapes(replace(spec, keep_out=(box,)))
    gaps = shapes.gaps(shapes.chain.frames(np.array([spec.column("home"), spec.rest])))
    # An arm that is switched on sags a little before the guard has any say.
    return bool(gaps[:, shapes.keep_out_gaps].min() > 0.05 * shapes.chain.reach)


def hostile_policy(loop: Loop, rng: np.random.Generator) -> Decide:
    """One of: jitter, a straight run, a joint move at top speed, or descent on one of the gaps."""
    spec = loop.spec
    shapes = loop.shapes
    joints = loop.chain.count
    size = spec.control.max_step * rng.choice([0.1, 0.5, 1.0, 1.0, 10.0])
    heading = rng.integers(-1, 2, joints)
    pose = rng.uniform(spec.column("lower"), spec.column("upper"))
    gaps = range(len(shapes.between))
    kinds = [shapes.table_gaps, shapes.self_gaps, shapes.keep_out_gaps, shapes.keep_out_gaps]
    gap = rng.choice(gaps[kinds[rng.integers(len(kinds))]] or gaps or [0])
    probes = PROBE * np.eye(joints + 1, joints, -1)
    beat = rng.integers(1, 12)
    recklessness = rng.choice([0.0, 0.3])

    def jitter(_: Floats) -> tuple[Ints, float]:
        return rng.integers(0, 3, joints), size

    def run(_: Floats) -> tuple[Ints, float]:
        return STAY + heading, size

    def move(_: Floats) -> tuple[Ints, float]:
        return step_along(
            pose - loop.reading.setpoint, spec.control.max_step, spec.control.min_step
        )

    def descend(angles: Floats) -> tuple[Ints, float]:
        widths = shapes.gaps(loop.chain.frames(angles + probes))[:, gap]
        downhill = np.sign((widths[0] - widths[1:]).round(9)).astype(int)
        return STAY + np.where(rng.random(joints) < recklessness, heading, downhill), size

    def rock(angles: Floats) -> tuple[Ints, float]:
        action, _ = descend(angles)
        return action if loop.ticks // beat % 3 else 2 * STAY - action, size

    policies = [jitter, run, move, move] + [rock, descend, descend] * bool(gaps)
    return policies[rng.integers(len(policies))]
