"""Choosing which of a run's policies to export. SAC can lose a skill late in a run."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from ...controller.arrays import AnyArray, Floats
from .copies import Copies

WHOLE_EPISODES = 32
# A policy that balances for ever from most starts falls at once from a rare one. Whole episodes
# would take too long to find it, so where they are long, many more are played only in part.
LONG, OPENING = 500, 80  # [steps]
OPENINGS_PER_EPISODE, MOST_OPENINGS = 10, 1000  # Per episode that will score the chosen policy.

Act = Callable[[Floats], AnyArray]
Candidate = TypeVar("Candidate")


def best_of(
    candidates: Sequence[Candidate],
    adopt: Callable[[Candidate], Act],
    players: Copies,
    episodes: int,
    first_seed: int,
) -> Candidate:
    """The first of `candidates` with the best return. `episodes` bounds the effort."""
    count = min(WHOLE_EPISODES, episodes)
    openings = min(OPENINGS_PER_EPISODE * episodes, MOST_OPENINGS)
    played = [players.play(adopt(each), count, first_seed)[:2] for each in candidates]
    best, best_return = 0, -math.inf
    for index in sorted(range(len(played)), key=lambda index: -played[index][0].mean()):
        returns, lengths = played[index]
        if (expected := returns.mean()) <= best_return:
            break
        if lengths.max() >= LONG:
            act = adopt(candidates[index])
            opened, lasted, _ = players.play(act, openings, first_seed, longest=OPENING)
            rest = (returns - opened[: len(returns)])[lengths >= OPENING].mean()
            expected = opened.mean() + (lasted >= OPENING).mean() * rest
        if expected > best_return:
            best, best_return = index, expected
    return candidates[best]
