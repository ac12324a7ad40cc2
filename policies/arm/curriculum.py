"""Unfreezing an arm's joints one by one, from the wrist down, while the same networks learn."""

from collections.abc import Sequence

MASTERED = 0.8  # The share of exploring episodes that hit, at which the next joint is freed,
EVIDENCE = 200  # judged on at least this many.
ALL_FREE_BY = 0.4  # This share of the budget, mastered or not.


class Unfreezing:
    """`lowest` is the lowest free joint. It starts at `first` and falls to `last`."""

    def __init__(self, first: int, last: int) -> None:
        self.first, self.last, self.lowest = first, last, first

    def advance(self, successes: Sequence[bool], used: float) -> bool:
        """Free one more joint if it is time, given this stage's episodes and the budget used."""
        if self.lowest == self.last:
            return False
        overdue = used >= ALL_FREE_BY * (self.first - self.lowest + 1) / (self.first - self.last)
        mastered = len(successes) >= EVIDENCE and sum(successes) >= MASTERED * len(successes)
        self.lowest -= overdue or mastered
        return overdue or mastered
