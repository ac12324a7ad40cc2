"""Scripted faults, written as `KIND` or `KIND:key=value,...`. See docs/hardware-in-the-loop.md."""

import math
from dataclasses import dataclass

from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ..plant import Plant

# Each kind's own keys with their defaults. Every kind also takes `at` and `for` [s].
KINDS: dict[str, dict[str, float]] = {
    "corrupt": {"share": 0.05},
    "drop": {"share": 0.05},
    "duplicate": {"share": 0.05},
    "split": {"share": 0.05, "delay": 0.002},
    "late": {"share": 0.05, "delay": 0.02},
    "baud": {},
    "boot-noise": {},
    "unplug": {},
    "brown-out": {},
    "estop": {},
    "voltage": {"volts": 3.5},
    "jam": {},
    "reverse": {},
    "encoder-freeze": {},
    "encoder-slip": {"angle": 0.6},
    "encoder-dead": {},
    "overheat": {"celsius": 80.0},
    "heat-spike": {"celsius": 80.0, "for": 0.05},
    "voltage-spike": {"volts": 3.5, "for": 0.05},
    "hidden-turn": {},
}
ON_A_JOINT = (
    "jam",
    "reverse",
    "encoder-freeze",
    "encoder-slip",
    "encoder-dead",
    "overheat",
    "heat-spike",
    "hidden-turn",
)
RANGES = {
    "at": (0, 1e9),
    "for": (0, math.inf),
    "share": (0, 1),
    "delay": (0, 10),
    "volts": (0, 25),
    "angle": (-math.pi, math.pi),
    "celsius": (0, 150),
}


@dataclass(frozen=True, eq=False)
class ScriptedFault:
    kind: str
    joint: int  # Its place in the chain, from 0.
    figures: dict[str, float]


def parse_fault(text: str, spec: ArmSpec) -> ScriptedFault:
    """Read one fault of the arm `spec`, such as `jam:joint=elbow,at=2`. Raises InputError."""
    kind, _, options = (part.strip() for part in text.partition(":"))
    if kind not in KINDS:
        raise InputError(f"There is no fault {kind!r}. Choose from: {', '.join(KINDS)}.")
    figures, joint = {"at": 0.0, "for": math.inf, **KINDS[kind]}, 0
    for option in filter(str.strip, options.split(",")):
        key, _, value = (part.strip() for part in option.partition("="))
        if key == "joint" and kind in ON_A_JOINT:
            if value not in spec.names:
                raise InputError(f"Fault {text}: the joints are {', '.join(spec.names)}.")
            joint = spec.names.index(value)
        elif key in figures:
            figures[key] = _number(text, key, value)
        else:
            keys = [*figures, "joint"] if kind in ON_A_JOINT else figures
            raise InputError(f"Fault {text}: {kind} takes {', '.join(keys)}, not {key!r}.")
    return ScriptedFault(kind, joint, figures)


def _number(text: str, key: str, value: str) -> float:
    low, high = RANGES[key]
    try:
        if low <= (number := float(value)) <= high:
            return number
    except ValueError:
        pass
    raise InputError(f"Fault {text}: {key} is a number from {low:g} to {high:g}, not {value!r}.")


def afflict(plant: Plant, fault: ScriptedFault, *, on: bool) -> None:
    """Start or end whatever `fault` does to the arm itself."""
    joint, figures = fault.joint, fault.figures
    match fault.kind:
        case "jam":
            plant.jammed[joint] = on
        case "reverse":
            plant.reverse(joint, on=on)
        case "encoder-freeze":
            plant.freeze_encoder(joint, on=on)
        case "encoder-slip":
            plant.slip[joint] += figures["angle"] if on else -figures["angle"]
        case "encoder-dead":
            plant.blind[joint] = on
        case "overheat":
            plant.temperature[joint] = figures["celsius"] if on else plant.ROOM_TEMPERATURE
        case "voltage":
            plant.voltage = figures["volts"] if on else plant.nominal_voltage
        case "heat-spike" if on:
            plant.odd_temperatures[joint] = figures["celsius"]
        case "heat-spike":
            plant.odd_temperatures.pop(joint, None)
        case "voltage-spike":
            plant.odd_voltage = figures["volts"] if on else None
        case "estop":
            plant.estop = on
