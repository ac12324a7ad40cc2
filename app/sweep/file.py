"""Sweep files: variants × a grid of settings × seeds, each checked before anything runs."""

import hashlib
import itertools
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ...controller.errors import InputError
from ...policies.arm.settings import ReachSettings
from ..train.learning import LearnSettings
from ..train.settings_file import anchor, as_table, check, flatten, merge, read_table

SWEEP_FORMAT = 1
MAX_TRIALS = 10_000


class SweepFile(Struct, frozen=True, forbid_unknown_fields=True):
    command: Literal["learn", "train"]
    title: str = ""
    seeds: Annotated[tuple[int, ...], Meta(min_length=1)] = (0, 1, 2)
    metric: str | None = None  # A key of the result. Default: mean_return, or success for train.
    settings: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    grid: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    label: str  # The same for every seed of one configuration.
    settings: LearnSettings | ReachSettings

    @property
    def name(self) -> str:
        """For its folder. The digest keeps a result from standing in for changed settings."""
        text = json.dumps(as_table(self.settings), sort_keys=True)
        words = re.sub(r"[^A-Za-z0-9.]+", "-", self.label)[:60].strip("-.") or "trial"
        return f"{words}-seed{self.settings.seed}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Sweep:
    title: str
    metric: str
    trials: list[Trial]


def load_sweep(path: str | Path) -> Sweep:
    """Raises InputError on a mistake in any trial's settings."""
    path = Path(path)
    source = f"Sweep file {path}"
    file = check(read_table(path, "sweep file", SWEEP_FORMAT), SweepFile, source)
    grid, variants = flatten(file.grid), file.variants or {"": {}}
    for key, values in {**grid, "seeds": list(file.seeds)}.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"{source}: grid.{key} must list its values in [ ].")
        if len({repr(value) for value in values}) < len(values):
            raise InputError(f"{source}: {key} lists a value twice.")
    if any("seed" in table for table in (file.settings, grid, *variants.values())):
        raise InputError(f"{source}: give seeds at the top of the file, as seeds = [0, 1, 2].")
    count = len(variants) * len(file.seeds) * math.prod(map(len, grid.values()))
    if count > MAX_TRIALS:
        raise InputError(f"{source} makes {count:,} trials; the limit is {MAX_TRIALS:,}.")

    trials = []
    for (name, variant), *values in itertools.product(variants.items(), *grid.values()):
        point = dict(zip(grid, values, strict=True))
        parts = [name, *(f"{key}={value}" for key, value in point.items())]
        label = " ".join(parts).strip() or "all"
        for seed in file.seeds:
            layers = {"checkpoint_seconds": 0}, file.settings, variant, point, {"seed": seed}
            table = anchor(merge(*layers), path.parent)
            kind: Any = LearnSettings if file.command == "learn" else ReachSettings
            trials.append(Trial(label, check(table, kind, f"{source} ({label})")))
    metric = file.metric or ("mean_return" if file.command == "learn" else "success")
    return Sweep(file.title or path.stem, metric, trials)
