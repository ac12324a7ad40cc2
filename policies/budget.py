"""How long a learner may learn, and the settings that every run has."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from ..controller.errors import InputError

Episodes = Annotated[int, Meta(ge=1, le=1_000_000)]


class RunSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    # What a saved run means if it lacks one of these keys, which came after it.
    UNSAVED: ClassVar[dict[str, object]] = {}

    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    steps: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    seconds: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    episodes: Episodes | None = None  # Fresh ones, that score the exported policy.
    evaluate_every: Annotated[int, Meta(ge=1, le=10**15)] | None = None  # [steps]
    evaluate_episodes: Episodes | None = None
    stop_at: Annotated[float, Meta(ge=-1e30, le=1e30)] | None = None  # An evaluation's score.
    checkpoint_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 60.0  # 0: only on Ctrl-C.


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
