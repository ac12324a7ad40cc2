"""How a controller did on a port, episode by episode, and the file that keeps that."""

import math
from collections import Counter
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from ...controller.description.spec import ArmSpec, Point
from ...controller.errors import InputError
from ...controller.files import read_text, write_atomically
from .problems import Task

EVALUATION_FORMAT = 1
MAX_BYTES = 500_000_000
Z95 = 1.96

# `table` also covers touching the arm's own links or a keep-out box.
Ending = Literal["success", "table", "body", "timeout"]


class Episode(msgspec.Struct, frozen=True):
    target: Point  # [m]
    ending: Ending
    ticks: int  # Until the arm came to stay.
    error: float  # At the end [m]; of the true tip where a simulator knows it.
    detours: int = 0  # Routes that were planned because the controller was stuck.


class Evaluation(msgspec.Struct, frozen=True):
    """One controller's episodes on one port."""

    arm: ArmSpec
    policy: str
    port: str
    tolerance: float  # [m]
    sees_contacts: bool  # False on a serial port, where only the encoders judge.
    episodes: list[Episode]
    fault: str | None = None  # Why the arm was stopped before the last episode.
    format: int = EVALUATION_FORMAT
    task: Task = "reach"

    def summary(self) -> dict[str, Any]:
        """Shares of each ending, None where the port cannot tell, and a 95% Wilson interval."""
        count = len(self.episodes)
        endings = Counter(episode.ending for episode in self.episodes)
        ticks = [episode.ticks for episode in self.episodes if episode.ending == "success"]
        shares = {key: endings[key] / count if count else None for key in get_args(Ending)}
        return {
            **shares,
            **({} if self.sees_contacts else {"table": None, "body": None}),
            "mean_ticks": round(sum(ticks) / len(ticks), 2) if ticks else None,
            "detoured": sum(each.detours > 0 for each in self.episodes) / count if count else None,
            "interval": wilson_interval(len(ticks), count),
            "task": self.task,
            "episodes": count,
            "tolerance": self.tolerance,
            "policy": self.policy,
            "port": self.port,
            "fault": self.fault,
        }

    def save(self, path: Path) -> None:
        write_atomically(path, msgspec.json.encode(self))


def load_evaluation(path: Path) -> Evaluation:
    try:
        found = msgspec.json.decode(read_text(path, "evaluation", MAX_BYTES), type=Evaluation)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not an armlet evaluation: {error}") from error
    if found.format != EVALUATION_FORMAT:
        raise InputError(f"Evaluation {path} has format {found.format}; upgrade armlet to read it.")
    return found


def wilson_interval(hits: int, count: int) -> tuple[float, float]:
    centre = hits + Z95**2 / 2
    half = Z95 * math.sqrt(hits * (count - hits) / max(count, 1) + Z95**2 / 4)
    total = count + Z95**2
    return max((centre - half) / total, 0.0), min((centre + half) / total, 1.0)
