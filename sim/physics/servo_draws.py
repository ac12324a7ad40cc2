"""Servos other than the arm file's own: ideal ones, and random ones."""

from dataclasses import replace

import msgspec
import numpy as np

from ...controller.description.spec import ArmSpec, Servo
from ...controller.servos.model import Figures

SPREAD = 2.0  # Randomised figures lie within this factor of the arm's own, either way.


def ideal_servos(spec: ArmSpec) -> ArmSpec:
    """`spec` with servos that are always at their setpoint, as compensated ones appear to be."""
    none = dict.fromkeys(
        ("delay", "lag", "backlash", "dead_band", "sag", "resolution", "noise"), 0.0
    )
    servo = Servo(acceleration=1e9, speed=1e9, torque=1e9, **none)
    return msgspec.structs.replace(spec, servo=servo)


def randomised_figures(spec: ArmSpec, count: int, rng: np.random.Generator) -> Figures:
    """Figures of shape (count, N), centred on the arm's own."""
    own = Figures.of(spec)
    varied = {
        name: getattr(own, name) * SPREAD ** rng.uniform(-1, 1, (count, 1))
        for name in ("delay", "lag", "acceleration", "backlash", "sag")
    }
    return replace(own, **varied)


def hobby_servos(spec: ArmSpec, rng: np.random.Generator) -> ArmSpec:
    """`spec` with one draw from the range of hobby servos, whatever its own figures are."""
    servo = msgspec.structs.replace(
        spec.servo,
        delay=rng.uniform(0.0, 0.1),
        lag=rng.uniform(0.02, 0.15),
        acceleration=rng.uniform(7.0, 40.0),
        backlash=rng.uniform(0.0, float(np.radians(1.3))),
    )
    tool = msgspec.structs.replace(spec.tool, payload=rng.uniform(0.0, 0.1))
    return msgspec.structs.replace(spec, servo=servo, tool=tool)
