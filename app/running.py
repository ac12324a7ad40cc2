"""What `armlet run` does: choose the arm, open or rehearse it, and work through the targets."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..controller.arm import Arm
from ..controller.arm_file import built_in_arms, load_arm
from ..controller.arrays import Floats
from ..controller.errors import Fault, InputError
from ..controller.following import Follower
from ..controller.policy import OnnxPolicy, chain_difference
from ..controller.reacher import TIMEOUT, Outcome, Reacher
from ..controller.spec import ArmSpec
from ..controller.target_stream import TargetStream
from ..controller.tick import Tick
from ..sim.plant import Plant
from ..sim.sim_arm import SimArm
from .consent import SIMULATED_PORTS
from .ports import open_port

MAX_WAIT = 86_400.0  # The longest dwell or time-out [s].


def choose_arm(policy: OnnxPolicy, arm: str | Path | None, port: str) -> ArmSpec:
    """The arm to drive, checked against `policy`. Only a simulated port has a default."""
    if arm is not None:
        spec = load_arm(arm)
    elif port not in SIMULATED_PORTS:
        raise InputError(
            f"Port {port} is not one of {', '.join(SIMULATED_PORTS)}, so it needs a calibrated arm "
            "file as --arm. Make one with `armlet new` and `armlet calibrate`, or `armlet mock`."
        )
    elif policy.source in built_in_arms():
        built_in = load_arm(policy.source)
        spec = policy.arm if chain_difference(policy.arm, built_in) else built_in
    else:
        spec = policy.arm
    policy.require_fit(spec)
    return spec


@contextmanager
def open_arm(port: str, spec: ArmSpec, *, dry_run: bool) -> Iterator[Arm]:
    """The arm on `port` or, for a dry run, a simulated stand-in at the pose that it reads."""
    with open_port(port, spec) as (arm, _):
        if not dry_run:
            yield arm
            return
        reading = arm.read()
    if reading.faults:
        raise InputError(f"The arm on {port} would not start: {reading.faults[0]}")
    plant = Plant(spec, "batched")
    plant.place(reading.angles)
    with closing(SimArm(spec, plant)) as stand_in:
        yield stand_in


class Pacer:
    """A listener that slows a simulated arm's loop to real time. Never give it to a real one."""

    def __init__(self, period: float) -> None:
        self._period, self._due = period, 0.0

    def __call__(self, _: Tick) -> None:
        now = time.monotonic()
        self._due = max(self._due + self._period, now)
        time.sleep(self._due - now)


@dataclass(frozen=True)
class Pacing:
    """How a list of targets is worked through."""

    dwell: float = 0.0  # At each target, once it has settled [s].
    timeout: float = TIMEOUT  # For each target [s].
    stop_on_miss: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.dwell <= MAX_WAIT:
            raise InputError(f"The dwell is 0 to {MAX_WAIT:g} seconds, not {self.dwell:g}.")
        if not 0 < self.timeout <= MAX_WAIT:
            raise InputError(
                f"The time-out is above 0 and at most {MAX_WAIT:g} seconds, not {self.timeout:g}."
            )


@dataclass
class RunLog:
    """What became of a run, complete however it ends. `tell` gets each outcome as it comes."""

    tell: Callable[[Outcome], object] = lambda _: None
    outcomes: list[Outcome] = field(default_factory=list)
    fault: Fault | None = None
    bad_lines: int = 0

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.tell(outcome)

    def abandon(self, targets: Floats, tip: Floats | None, reason: str) -> None:
        """Note targets that were never reached, with the tip [m] where it was left, if known."""
        for x, y, z in targets.tolist():
            error = math.nan if tip is None else math.dist(tip, (x, y, z))
            self.outcomes.append(Outcome((x, y, z), False, error, 0, reason))

    @property
    def reached(self) -> int:
        return sum(outcome.reached for outcome in self.outcomes)

    def as_json(self) -> dict[str, Any]:
        targets = [
            {**vars(outcome), "error": outcome.error if math.isfinite(outcome.error) else None}
            for outcome in self.outcomes
        ]
        fault = str(self.fault) if self.fault else None
        return {"targets": targets, "fault": fault, "bad_lines": self.bad_lines}


def run_list(reacher: Reacher, targets: Floats, pacing: Pacing, log: RunLog) -> None:
    """Visit checked `targets` (K, 3) [m] in order. `log` gets an outcome for every one."""
    try:
        for target in targets:
            log.add(outcome := reacher.reach_checked(target, pacing.timeout))
            if outcome.reached:
                reacher.loop.wait(pacing.dwell)
            elif pacing.stop_on_miss:
                break
    finally:
        log.abandon(targets[len(log.outcomes) :], reacher.loop.tip, "the run ended first")


def run_stream(
    follower: Follower, descriptor: int, warn: Callable[[str], object], log: RunLog
) -> None:
    """Follow the lines on a file descriptor to their end. `log` gets the last target's outcome."""
    with closing(TargetStream(descriptor, follower, warn)) as stream:
        stream.start()
        try:
            follower.run()
        finally:
            log.bad_lines = stream.refused
            if follower.outcome:
                log.add(follower.outcome)
            elif (last := stream.last) is not None:
                log.abandon(last[None], follower.loop.tip, "the run ended first")
    if stream.last is None:
        raise InputError("Standard input ended without a target to go to; nothing moved.")
