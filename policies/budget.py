"""How long a learner may learn."""

from dataclasses import dataclass

from ..controller.errors import InputError


@dataclass(frozen=True)
class Budget:
    """Environment steps, or seconds of learning. Only steps make a run repeatable."""

    steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        given = [amount for amount in (self.steps, self.seconds) if amount is not None]
        if len(given) != 1 or not 0 <= given[0] < float("inf"):
            raise InputError("Give either steps or seconds, as a finite number, 0 or more.")

    def used(self, steps: int, seconds: float) -> float:
        """The share spent, from 0 to 1."""
        spent, limit = (seconds, self.seconds) if self.steps is None else (steps, self.steps)
        return min(spent / limit, 1.0) if limit else 1.0
