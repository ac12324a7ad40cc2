"""The reach task's reward."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ...controller.arrays import Flags, Floats, Ints

NEAR = 0.0025  # In reaches. Nearer than about this, the log term stops growing.


class Transition(NamedTuple):
    """What one tick did to each arm, shape (arms,). Distances are in units of the arm's reach."""

    before: Floats  # From tip to target.
    after: Floats
    strained: Floats  # How much further from home the joints went; 1 per joint, home to limit.
    turned: Floats  # How far the first joint turned the arm to face the target [rad].
    crowded: Floats  # Up to 1 for grazing the target, and 1 for grazing the table or a box.
    hit: Flags
    table: Flags  # A link touched the table, another link or a keep-out box.
    body: Flags  # The body touched the target.
    blocked: Flags  # The guard had to keep the arm off something.
    # The next two are 0 on the task `reach`.
    guided: Floats | float = 0.0  # Gained towards the angles that a pose was drawn from [rad].
    reversed: Ints | int = 0  # How many joints turned against their last move.

    @property
    def ended(self) -> Flags:
        return self.hit | self.table | self.body


Reward = Callable[[Transition], Floats]


class RewardWeights(Struct, frozen=True, forbid_unknown_fields=True):
    """The default reward: a weighted sum. Weights this large keep the critics' units alive."""

    closer: float = 40.0  # Per reach gained.
    log_closer: float = 2.0  # Per e-fold gained, so that the last millimetres count too.
    strain: float = -2.5  # Or a long series of targets winds the arm up against its limits.
    facing: float = 8.0  # Or the arm leans over backwards, and runs into its limits.
    crowding: float = -3.0
    hit: float = 20.0
    table: float = -40.0
    body: float = -40.0
    blocked: float = -6.0
    tick: float = -0.1
    guide: float = 4.0  # Or the arm heads for a pose by a way that ends at a joint's limit.
    reversal: float = -0.45

    def __call__(self, step: Transition) -> Floats:
        return (
            self.closer * (step.before - step.after)
            + self.log_closer * np.log((step.before + NEAR) / (step.after + NEAR))
            + self.strain * step.strained
            + self.facing * step.turned
            + self.crowding * step.crowded
            + self.hit * step.hit
            + self.table * step.table
            + self.body * step.body
            + self.blocked * step.blocked
            + self.tick
            + self.guide * step.guided
            + self.reversal * step.reversed
        )
