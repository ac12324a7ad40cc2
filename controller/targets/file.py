"""Loading a target list from a file."""

import io
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..description.spec import ArmSpec
from ..errors import InputError
from ..files import read_text
from ..geometry.workspace import check_targets
from .rows import TargetParser

MAX_BYTES = 20_000_000
MAX_TARGETS = 100_000
MAX_LINES = 3 * MAX_TARGETS


def load_targets(path: str | Path, spec: ArmSpec) -> Floats:
    """Read a target list and check all of it against the arm; metres, shape (K, 3).

    Raises InputError naming the first line that is wrong.
    """
    text = read_text(Path(path), "target list", MAX_BYTES)
    parser = TargetParser(titles=True)
    points: dict[int, list[float]] = {}  # By line number.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if point := parser.parse(line, number):
                points[number] = point
        except InputError as error:
            raise InputError(f"Target list {path}, line {number}: {error}") from error
        if len(points) > MAX_TARGETS or number > MAX_LINES:
            raise InputError(
                f"Target list {path} is over the limit of {MAX_TARGETS:,} targets or "
                f"{MAX_LINES:,} lines; split it."
            )
    if not points:
        advice = parser.doubts.get(",", "write one x,y,z a line, in metres.")
        raise InputError(f"Target list {path} holds no targets: {advice}")
    numbers = list(points)
    targets = np.array(list(points.values()))
    check_targets(spec, targets, lambda index: f"{path}, line {numbers[index]}")
    return targets
