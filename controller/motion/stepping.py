"""How large a move is. One rule serves training, the exported policy and the baselines."""

from typing import Any

import numpy as np

from ..arrays import AnyArray
from ..description.spec import Control


def step_size(control: Control, distance: AnyArray, xp: Any = np) -> AnyArray:
    """The step [rad] for a tip `distance` [m] from its target: short near it, to land finely."""
    return xp.minimum(xp.maximum(control.step_gain * distance, control.min_step), control.max_step)
