"""What `armlet run` does: choose the arm, open or rehearse it, and work through the targets."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ...controller.arm import Arm
from ...controller.arrays import Floats
from ...controller.clock import RealClock
from ...controller.description.arm_file import built_in_arms, load_arm
from ...controller.description.spec import ArmSpec
from ...controller.errors import ArmletError, InputError
from ...controller.geometry.kinematics import Chain
from ...controller.geometry.workspace import check_targets
from ...controller.loop import Loop
from ...controller.motion.following import Follower
from ...controller.motion.reacher import TIMEOUT, Outcome, Reacher, check_tolerance
from ...controller.policy import OnnxPolicy, chain_difference, load_policy
from ...controller.targets.file import load_targets
from ...controller.targets.stream import TargetStream
from ...controller.tick import Listener, Tick
from ...sim.plant import Plant
from ...sim.sim_arm import SimArm
from .consent import SIMULATED_PORTS, confirm_motion
from .motion_watch import MotionWatch
from .outputs import require_new
from .ports import open_port
from .session import new_recording_path, recorded_loop

if TYPE_CHECKING:
    from ..panel.steering import Panel

STREAM, STANDARD_INPUT = "-", 0
MAX_WAIT = 86_400.0  # The longest dwell or time-out [s].

Source = Literal["list", "stream", "panel"]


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


@dataclass(frozen=True)
class Plan:
    """A run in which everything that can be checked without the arm has been."""

    policy: OnnxPolicy
    spec: ArmSpec
    port: str
    points: Floats  # (K, 3) [m]
    source: Source  # With "panel", a point is where its marker starts.
    tolerance: float
    pacing: Pacing
    panel_port: int | None
    dry_run: bool
    record: Path | None

    @classmethod
    def checked(
        cls,
        policy: str,
        port: str,
        arm: str | None,
        target: tuple[float, float, float] | None,
        targets: str | None,
        *,
        tolerance: float | None,
        pacing: Pacing,
        panel_port: int | None,
        dry_run: bool,
        record: Path | None,
    ) -> Self:
        """From the options of `armlet run`. Raises InputError."""
        given = (target is not None) + (targets is not None)
        if given > 1 or (not given and panel_port is None):
            raise InputError("Give either --target X Y Z or --targets FILE, or steer with --ui.")
        if targets == STREAM and sys.stdin is None:  # The port would be opened in its place.
            raise InputError("--targets - reads standard input, which is closed.")
        model = load_policy(policy)
        spec = choose_arm(model, arm, port)
        tolerance = check_tolerance(spec, tolerance)
        points: Floats = np.zeros((0, 3))
        if target is not None:
            check_targets(spec, points := np.array([target]))
        elif targets is not None and targets != STREAM:
            points = load_targets(targets, spec)
        steered = panel_port is not None and targets is None
        if record := record or (None if dry_run else new_recording_path()):
            require_new(record)
        source: Source = "panel" if steered else "stream" if targets == STREAM else "list"
        return cls(
            model, spec, port, points, source, tolerance, pacing, panel_port, dry_run, record
        )


@dataclass
class RunLog:
    """What became of a run, complete however it ends. Its two callbacks must return at once."""

    tell: Callable[[Outcome], object] = lambda _: None  # Gets each outcome as it comes.
    say: Callable[[str], object] = lambda _: None  # Gets warnings and the panel's address.
    outcomes: list[Outcome] = field(default_factory=list)
    error: ArmletError | None = None  # What ended the run early: a SafetyStop, as a rule.
    bad_lines: int = 0

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.tell(outcome)

    def abandon(self, targets: Floats, tip: Floats | None) -> None:
        """Note targets that were never reached, with the tip [m] where it was left, if known."""
        for x, y, z in targets.tolist():
            error = math.nan if tip is None else math.dist(tip, (x, y, z))
            self.outcomes.append(Outcome((x, y, z), False, error, 0, "the run ended first"))

    @property
    def reached(self) -> int:
        return sum(outcome.reached for outcome in self.outcomes)

    def as_json(self) -> dict[str, Any]:
        targets = [
            {**vars(outcome), "error": outcome.error if math.isfinite(outcome.error) else None}
            for outcome in self.outcomes
        ]
        fault = str(self.error) if self.error else None
        return {"targets": targets, "fault": fault, "bad_lines": self.bad_lines}


def run_list(reacher: Reacher, targets: Floats, pacing: Pacing, log: RunLog) -> None:
    """Visit checked `targets` (K, 3) [m] in order. `log` gets an outcome for every one."""
    try:
        for target in targets:
            log.add(outcome := reacher.reach_checked(target, pacing.timeout))
            if outcome.reached and pacing.dwell:
                reacher.loop.wait(pacing.dwell)
            elif not outcome.reached and pacing.stop_on_miss:
                break
    finally:
        log.abandon(targets[len(log.outcomes) :], reacher.loop.tip)


def run_stream(reacher: Reacher, descriptor: int, timeout: float, log: RunLog) -> None:
    """Follow the lines on a file descriptor to their end.

    `log` gets an outcome for each place where the arm settled or gave up, and for the last target.
    """

    def logged(point: Sequence[float] | Floats) -> bool:
        return any(math.dist(old.target, point) < reacher.tolerance for old in log.outcomes[-1:])

    def note(outcome: Outcome) -> None:
        if logged(outcome.target):  # A source may repeat a target that stands still.
            log.outcomes[-1] = outcome
        else:
            log.add(outcome)

    follower = Follower(reacher, timeout, note)
    with closing(TargetStream(descriptor, follower, log.say)) as stream:
        try:
            stream.start()
            follower.run()
        finally:
            log.bad_lines, last, tip = stream.refused, stream.last, reacher.loop.tip
            if last is not None and follower.outcome is None:
                there = math.dist(tip, last) < reacher.tolerance
                if not (there and logged(last)):
                    log.abandon(last[None], tip)
    if stream.last is None:
        raise InputError("Standard input ended without a target to go to; nothing moved.")


def carry_out(plan: Plan, log: RunLog, *, yes: bool) -> None:
    """Open the port, get consent and run.

    Raises InputError only if nothing has moved. A fault, or any later error, goes in `log`.
    """
    watch = MotionWatch()
    try:
        with watch, ExitStack() as stack:
            arm = stack.enter_context(open_arm(plan.port, plan.spec, dry_run=plan.dry_run))
            _drive(plan, arm, log, stack, watch, yes=yes or plan.dry_run)
    except InputError:
        raise
    except ArmletError as error:
        log.error = error
        if plan.source == "list":
            log.abandon(plan.points[len(log.outcomes) :], None)


def _drive(
    plan: Plan, arm: Arm, log: RunLog, stack: ExitStack, watch: MotionWatch, *, yes: bool
) -> None:
    place = f"{plan.port} (dry run)" if plan.dry_run else plan.port
    listeners: list[Listener] = [watch]
    panel, stop = None, threading.Event()
    if plan.panel_port is not None:
        panel = stack.enter_context(_panel(plan, plan.panel_port, place, stop))
        listeners.append(panel)
    if (panel or plan.source == "stream") and not isinstance(arm.clock, RealClock):
        listeners.append(Pacer(plan.spec.period))
    what = {
        "list": f"go to {len(plan.points):,} target{'s' * (len(plan.points) > 1)}",
        "stream": "follow the targets on standard input",
        "panel": "be steered from the panel",
    }
    confirm_motion(plan.port, f"{plan.spec.name} will {what[plan.source]}", yes=yes)
    facts = {"port": place, "policy": plan.policy.source, "tolerance": str(plan.tolerance)}
    loop = stack.enter_context(
        recorded_loop(arm, plan.record, listeners=listeners, stop=stop, **facts)
        if plan.record
        else Loop(arm, listeners=listeners, stop=stop)
    )
    reacher = Reacher(loop, plan.policy, plan.tolerance)
    if panel:
        log.say(f"Panel: {panel.url}  (Ctrl-C ends the run)")
        if plan.source == "panel":
            panel.steer(Follower(reacher, plan.pacing.timeout, log.add))
            return
        panel.await_go(loop)
    if plan.source == "stream":
        run_stream(reacher, STANDARD_INPUT, plan.pacing.timeout, log)
    else:
        run_list(reacher, plan.points, plan.pacing, log)


def _panel(plan: Plan, http_port: int, place: str, stop: threading.Event) -> "Panel":
    from ..panel.messages import Setup
    from ..panel.steering import Panel

    home = Chain(plan.spec).tip(plan.spec.column("home")).round(3)
    x, y, z = (plan.points[0] if len(plan.points) else home).tolist()
    return Panel(Setup(plan.spec, place, http_port, plan.source == "panel", (x, y, z)), stop)
