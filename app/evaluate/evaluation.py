"""Scoring a policy on a port: chained random targets from the rest pose, through the real loop."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec, Point
from ...controller.errors import InputError
from ...controller.files import read_text, write_atomically
from ...controller.geometry.collision import Shapes
from ...controller.geometry.workspace import draw_targets
from ...controller.loop import Loop
from ...controller.motion.reacher import Reacher
from ...controller.motion.settling import Settling
from ...controller.policy import OnnxPolicy, Policy
from ...controller.tick import Tick
from ...sim.plant import Plant

EVALUATION_FORMAT = 1
TIMEOUT = 8.0  # To arrive and settle [s].
MAX_EPISODES = 1_000_000
MAX_BYTES = 500_000_000
Z95 = 1.96

# `table` also covers touching the arm's own links or a keep-out box.
Ending = Literal["success", "table", "body", "timeout"]


class Episode(msgspec.Struct, frozen=True):
    target: Point  # [m]
    ending: Ending
    ticks: int  # Until the arm came to stay.
    error: float  # At the end [m]; of the true tip where a simulator knows it.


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
            "interval": wilson_interval(len(ticks), count),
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


def evaluation_targets(
    spec: ArmSpec, episodes: int, seed: int, policy: Policy | None = None
) -> Floats:
    """Seeded targets (episodes, 3) [m]; for a policy trained on some joints, within their reach."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"The number of episodes is 1 to {MAX_EPISODES:,}, not {episodes}.")
    subset = policy.free if isinstance(policy, OnnxPolicy) else None
    return draw_targets(Shapes(spec), episodes, np.random.default_rng([seed, 1]), subset)


class Judge:
    """A listener that watches the true arm, where the loop sees only its encoders."""

    def __init__(self, plant: Plant, tolerance: float) -> None:
        self._plant, self._tolerance = plant, tolerance
        self._clear_of_world = False
        self.begin()

    def begin(self) -> None:
        self.touched: Ending | None = None
        self.error = math.inf
        self.settling = Settling(self._plant.spec.period)
        self._clear_of_ball = False

    def __call__(self, tick: Tick) -> None:
        if tick.target is None:
            return
        table, itself, keep_out, body = (
            bool(kind[0]) for kind in self._plant.contacts(tick.target)
        )
        world = table or itself or keep_out
        # An arm may lie folded at the start, and a target may be drawn inside it.
        if world and self._clear_of_world:
            self.touched = "table"
        elif body and self._clear_of_ball:
            self.touched = self.touched or "body"
        self._clear_of_world |= not world
        self._clear_of_ball |= not body
        simulator = self._plant.simulator
        self.error = math.dist(simulator.chain.tip_of(simulator.frames)[0], tick.target)
        self.settling.note(in_place=self.error < self._tolerance)


def play(
    loop: Loop,
    plant: Plant | None,
    policy: Policy,
    targets: Floats,
    tolerance: float | None = None,
    timeout: float = TIMEOUT,
) -> Iterator[Episode]:
    """Reach for each target in turn. With `plant`, the true tip must have settled too."""
    reacher = Reacher(loop, policy, tolerance)
    judge = plant and Judge(plant, reacher.tolerance)
    if judge:
        loop.listeners.append(judge)
    for target in targets:
        if judge:
            judge.begin()
        outcome = reacher.reach_checked(target, timeout)
        settled = outcome.reached and (not judge or judge.settling.settled)
        ending: Ending = (judge and judge.touched) or ("success" if settled else "timeout")
        yield Episode(outcome.target, ending, outcome.ticks, (judge or outcome).error)
