"""One thing for an arm to do, as a job's row or a call from Python asks for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

import numpy as np

from ..arrays import Floats
from ..description.spec import Point
from ..errors import InputError

Verb = Literal["reach", "line"]
VERBS = get_args(Verb)
SPEEDS = (0.002, 2.0)  # [m/s]
MAX_WAIT = 86_400.0  # The longest dwell or time-out [s].


@dataclass(frozen=True, slots=True)
class Target:
    """What is None is left free. docs/running.md defines the tilt and the turn."""

    point: Point  # [m]
    do: Verb = "reach"
    tilt_deg: float | None = None
    turn_deg: float | None = None
    direction: Point | None = None  # In place of a tilt: a unit vector that the tool points along.
    speed: float | None = None  # The tip's greatest [m/s].
    dwell: float | None = None  # A wait afterwards [s].

    def __post_init__(self) -> None:
        if self.tilt_deg is not None and not abs(self.tilt_deg) <= 180:
            raise InputError(f"A tilt is -180 to 180 degrees, not {self.tilt_deg:g}.")
        if self.turn_deg is not None and not abs(self.turn_deg) <= 360:
            raise InputError(f"A turn is -360 to 360 degrees, not {self.turn_deg:g}.")
        if self.tilt_deg is not None and self.direction is not None:
            raise InputError("Give a tilt or a direction, not both.")
        check_speed(self.speed)
        check_dwell(self.dwell or 0.0)

    @property
    def pointed(self) -> bool:
        """Whether it says which way the tool points."""
        return self.tilt_deg is not None or self.direction is not None

    @property
    def oriented(self) -> bool:
        return self.pointed or self.turn_deg is not None


def check_verb(verb: str) -> None:
    if verb not in VERBS:
        raise InputError(f"do = {verb[:40]!r} is not {' or '.join(VERBS)}.")


def check_speed(speed: float | None) -> None:
    least, most = SPEEDS
    if speed is not None and not least <= speed <= most:
        advice = " Give metres a second: 4 cm/s is 0.04." if speed > most else ""
        raise InputError(f"A speed is {least:g} to {most:g} m/s, not {speed:g}.{advice}")


def check_dwell(dwell: float) -> None:
    if not 0 <= dwell <= MAX_WAIT:
        raise InputError(f"The dwell is 0 to {MAX_WAIT:g} seconds, not {dwell:g}.")


def as_target(
    point: Sequence[float] | Floats,
    do: Verb,
    tilt_deg: float | None,
    turn_deg: float | None,
    direction: Sequence[float] | Floats | None,
    speed: float | None,
) -> Target:
    """A caller's arguments, or InputError."""
    check_numbers(tilt_deg=tilt_deg, turn_deg=turn_deg, speed=speed)
    return Target(as_point(point), do, tilt_deg, turn_deg, as_direction(direction), speed)


def check_numbers(**values: object) -> None:
    for name, value in values.items():
        if not (value is None or isinstance(value, Real)):
            raise InputError(f"{name} is one number, not {value!r}.")


def as_point(values: Sequence[float] | Floats, what: str = "A target") -> Point:
    """Three numbers from a caller, or InputError."""
    try:
        x, y, z = np.asarray(values, dtype=float).squeeze().tolist()
        return float(x), float(y), float(z)
    except (TypeError, ValueError) as error:
        unit = "" if what == "A direction" else " in metres"
        raise InputError(f"{what} is three numbers: x, y and z{unit}.") from error


def as_direction(values: Sequence[float] | Floats | None) -> Point | None:
    """A caller's vector at unit length, or InputError."""
    if values is None:
        return None
    x, y, z = as_point(values, "A direction")
    if not 0 < (length := math.hypot(x, y, z)) < math.inf:
        raise InputError(f"The direction ({x:g}, {y:g}, {z:g}) points nowhere.")
    return x / length, y / length, z / length
