"""A job's further columns: what a header calls them, and what their cells mean."""

import math
import re
from typing import NamedTuple

from ..errors import InputError

FILLER_WORDS = {"in", "per", "max", "tool", "tip", "target", "time"}
DEGREES = {"deg": 1.0, "degree": 1.0, "degrees": 1.0, "rad": 180 / math.pi}
# Each column's first word, its field of `Target`, and the worth of each unit that may follow.
KNOWN: dict[str, tuple[str, dict[str, float]]] = {
    "do": ("do", {"": 1.0}),
    "tilt": ("tilt_deg", DEGREES),
    "turn": ("turn_deg", DEGREES),
    "speed": ("speed", {"": 1.0, "m s": 1.0, "mps": 1.0, "cm s": 0.01, "mm s": 0.001}),
    "dwell": ("dwell", {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 0.001}),
}


class Column(NamedTuple):
    field: str  # Of `Target`.
    place: int
    worth: float  # Of one of its units, in the field's.


def further_columns(names: list[str]) -> list[Column]:
    """Those of a header's `names` that a job heeds. Raises InputError for one that is unclear."""
    columns: dict[str, Column] = {}
    for place, name in enumerate(names):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("°", " deg")
        words = re.findall(r"[^\W_]+", spaced.lower())
        first, *rest = [word for word in words if word not in FILLER_WORDS] or [""]
        unit = " ".join(rest)
        if first not in KNOWN or (first == "do" and unit):
            continue
        field, units = KNOWN[first]
        if unit not in units:
            raise InputError(
                f"the column {name[:40]!r} has no unit that is known. Call it {field}, or give it "
                "another name if it is to be ignored."
            )
        if field in columns:
            raise InputError(f"two columns are {field}; keep one.")
        columns[field] = Column(field, place, units[unit])
    return list(columns.values())
