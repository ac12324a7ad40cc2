"""Opening an arm's checkpoint of format 1, which named private attributes and hashed the arm."""

import hashlib
from collections.abc import Callable

import msgspec
import numpy as np

from ...controller.description.migration import earlier_forms
from ...controller.description.spec import ArmSpec
from ..checkpoint import State

# The keys that each table of an arm had in format 1. Any that came later were not hashed.
HASHED_KEYS = {
    "arm": "format name joints workspace tool base table keep_out control servo driver simulation",
    "joints": "name lower upper xyz rpy axis home spread rest mass centre_of_mass shapes id "
    "calibration",
    "shapes": "start end radius",
    "calibration": "zero sign offset pulse_zero pulse_slope pulse_range",
    "workspace": "lower upper centre radius axis_distance all_reachable ball_radius",
    "tool": "xyz links payload",
    "base": "shapes",
    "table": "height",
    "keep_out": "lower upper name",
    "control": "rate max_step min_step step_gain max_lead limit_margin clearance tolerance "
    "compensate",
    "servo": "delay acceleration lag speed backlash dead_band sag torque resolution noise",
    "driver": "kind baud torque_limit voltage max_temperature",
    "simulation": "urdf",
}


def from_format_1(state: State, spec: ArmSpec, paced: Callable[[ArmSpec], ArmSpec]) -> State:
    """`state` in format 2. Its arm is `spec` if that is what it hashed, once `paced`, or None."""
    hashes = [_hash(paced(form)) for form in (spec, *earlier_forms(spec))]
    arm = msgspec.to_builtins(spec) if state["arm"] in hashes else None
    return state | {"arm": arm, "env": _env(state["env"])}


def _hash(spec: ArmSpec) -> str:
    hashed = _hashed_part(msgspec.to_builtins(spec), "arm")
    return hashlib.sha256(msgspec.json.encode(hashed)).hexdigest()


def _hashed_part(value: object, name: str) -> object:
    if isinstance(value, dict):
        return {key: _hashed_part(value[key], key) for key in HASHED_KEYS[name].split()}
    if isinstance(value, list | tuple):
        return [_hashed_part(item, name) for item in value]
    return value


def _env(state: State) -> State:
    # Each object's attributes, under its path.
    owners = {
        path: {name.removeprefix("_"): array for name, array in arrays.items()}
        for path, arrays in state["arrays"].items()
    }
    env = owners["env"]
    compensator = owners["env._compensator"] | {
        "models": owners["env._compensator._models"],
        "stir": np.zeros_like(env["setpoint"]),  # Format 1 kept no recent speed.
    }
    return {
        "setpoint": env["setpoint"],
        "observed": env["observed"],
        "ticks": env["ticks"],
        "angles": owners["env.simulator"]["angles"],
        "servos": owners["env.simulator.servos"],
        "compensator": compensator,
        "task": {name: env[name] for name in ("target", "distance", "bearing")},
        "rng": state["rng"],
    }
