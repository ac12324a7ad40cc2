"""A user's own reward function for the arm, and checks on what it returns."""

import runpy
from pathlib import Path

import numpy as np

from ...controller.arrays import Floats
from ...controller.errors import InputError
from ...sim.tasks.reward import Reward, Transition


def load_reward(reference: str) -> Reward:
    """The function that FILE.py:NAME names."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"A reward function is FILE.py:NAME, and {reference} names no such file.")
    try:
        function = runpy.run_path(file).get(name)
    except Exception as error:  # The user's code may raise anything.
        raise InputError(f"Cannot run {file}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{file} has no function named {name}.")
    return function


def checked(function: Reward) -> Reward:
    """`function`, raising InputError unless it gives one finite number for each arm."""

    def reward(step: Transition) -> Floats:
        try:
            values = np.asarray(function(step), dtype=float)
        except Exception as error:
            raise InputError(
                f"The reward function failed: {type(error).__name__}: {error}"
            ) from error
        if values.shape != step.hit.shape:
            raise InputError(
                f"The reward function gave shape {values.shape}; it must give one number for each "
                f"arm, shape {step.hit.shape}."
            )
        if not np.isfinite(values).all():
            raise InputError("The reward function gave a number that is not finite.")
        return values

    # Tried at once, so that a mistake shows before a run's folder is made.
    distances, flags = np.full(2, 0.5), np.zeros(2, dtype=bool)
    kinds = Transition.__annotations__.values()
    reward(Transition(*(distances if kind == Floats else flags for kind in kinds)))
    return reward
