"""Loading a target list or a job from a file."""

import io
from pathlib import Path

from ..errors import InputError
from ..files import read_text
from .rows import TargetParser
from .target import Target

MAX_BYTES = 20_000_000
MAX_TARGETS = 100_000
MAX_LINES = 3 * MAX_TARGETS


def read_targets(path: str | Path) -> dict[int, Target]:
    """Each row, by the number of its line. Raises InputError naming the first that is malformed."""
    text = read_text(Path(path), "target list", MAX_BYTES)
    parser = TargetParser(titles=True)
    targets: dict[int, Target] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if target := parser.parse(line, number):
                targets[number] = target
        except InputError as error:
            raise InputError(f"Target list {path}, line {number}: {error}") from error
        if len(targets) > MAX_TARGETS or number > MAX_LINES:
            raise InputError(
                f"Target list {path} is over the limit of {MAX_TARGETS:,} targets or "
                f"{MAX_LINES:,} lines; split it."
            )
    if not targets:
        advice = parser.doubts.get(",", "write one x,y,z a line, in metres.")
        raise InputError(f"Target list {path} holds no targets: {advice}")
    return targets
