"""What `armlet run` does: open the arm or rehearse it, and work through the targets."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...controller.arm import Arm
from ...controller.arrays import Floats
from ...controller.clock import RealClock
from ...controller.errors import ArmletError, InputError
from ...controller.geometry.kinematics import Chain
from ...controller.loop import Loop
from ...controller.motion.following import Follower
from ...controller.motion.outcome import NO_START, Outcome
from ...controller.motion.reacher import Reacher
from ...controller.planning.job import moves_of
from ...controller.planning.path import BlockedPath
from ...controller.targets.stream import TargetStream
from ...controller.targets.target import Target, as_point
from ...controller.tick import Listener, Tick
from ...sim.plant import Plant
from ...sim.sim_arm import SimArm
from .consent import confirm_motion
from .motion_watch import MotionWatch
from .plan import Pacing, Plan
from .ports import open_port
from .session import recorded_loop

if TYPE_CHECKING:
    from ..panel.steering import Panel

STANDARD_INPUT = 0


@contextmanager
def open_arm(plan: Plan) -> Iterator[tuple[Arm, Plan]]:
    """The arm or, for a dry run, a simulated stand-in at the pose that it reads; and its plan."""
    port, spec = plan.port, plan.spec
    with open_port(port, spec) as (arm, _):
        plan = plan.fitted_to(arm)
        if not plan.dry_run:
            yield arm, plan
            return
        reading = arm.read()
    if reading.faults:
        raise InputError(f"The arm on {port} would not start: {reading.faults[0]}")
    plant = Plant(spec, "batched")
    plant.place(reading.angles)
    with closing(SimArm(spec, plant)) as stand_in:
        yield stand_in, plan


class Pacer:
    """A listener that slows a simulated arm's loop to real time. Never give it to a real one."""

    def __init__(self, period: float) -> None:
        self._period, self._due = period, 0.0

    def __call__(self, _: Tick) -> None:
        now = time.monotonic()
        self._due = max(self._due + self._period, now)
        time.sleep(self._due - now)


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

    def abandon(self, targets: Sequence[Target], tip: Floats | None) -> None:
        """Note targets that were never reached, with the tip [m] where it was left, if known."""
        self.outcomes += [Outcome.untried(each, tip, "the run ended first") for each in targets]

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


def run_list(reacher: Reacher, job: Sequence[Target], pacing: Pacing, log: RunLog) -> None:
    """Work through a checked `job` in order. `log` gets an outcome for every row."""
    try:
        for rows in moves_of(job):
            if job[rows.start].do == "reach":
                log.add(reacher.reach_checked(job[rows.start], pacing.timeout))
            else:
                _run_lines(reacher, job[rows], pacing, log)
            dwell = job[rows.stop - 1].dwell
            if pacing.stop_on_miss and not all(each.reached for each in log.outcomes[rows]):
                break
            if log.outcomes[-1].reached and (dwell := pacing.dwell if dwell is None else dwell):
                reacher.loop.wait(dwell)
    finally:
        log.abandon(job[len(log.outcomes) :], reacher.loop.tip)


def _run_lines(reacher: Reacher, lines: Sequence[Target], pacing: Pacing, log: RunLog) -> None:
    try:
        path = reacher.plan(lines) if reacher.on_target else None
        reason = NO_START
    except BlockedPath as blocked:
        path = None
        reason = f"the path from where the arm is was refused: {blocked.reason}"
    if path:
        outcomes = reacher.follow(path, lines, pacing.timeout)
    else:
        outcomes = (Outcome.untried(line, reacher.loop.tip, reason) for line in lines)
    for outcome in outcomes:
        log.add(outcome)
        if pacing.stop_on_miss and not outcome.reached:
            break


def run_stream(reacher: Reacher, descriptor: int, timeout: float | None, log: RunLog) -> None:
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
                    log.abandon([Target(as_point(last))], tip)
    if stream.last is None:
        raise InputError("Standard input ended without a target to go to; nothing moved.")


def carry_out(plan: Plan, log: RunLog, *, yes: bool) -> None:
    """Open the port, get consent and run.

    Raises InputError only if nothing has moved. A fault, or any later error, goes in `log`.
    """
    watch = MotionWatch()
    try:
        with watch, ExitStack() as stack:
            arm, plan = stack.enter_context(open_arm(plan))
            _drive(plan, arm, log, stack, watch, yes=yes or plan.dry_run)
    except InputError:
        raise
    except ArmletError as error:
        log.error = error
        if plan.source == "list":
            log.abandon(plan.job[len(log.outcomes) :], None)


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
        "list": f"go to {len(plan.job):,} target{'s' * (len(plan.job) > 1)}",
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
        run_list(reacher, plan.job, plan.pacing, log)


def _panel(plan: Plan, http_port: int, place: str, stop: threading.Event) -> "Panel":
    from ..panel.messages import Setup
    from ..panel.steering import Panel

    home = Chain(plan.spec).tip(plan.spec.column("home")).round(3)
    marker = plan.job[0].point if plan.job else as_point(home)
    return Panel(Setup(plan.spec, place, http_port, plan.source == "panel", marker), stop)
