"""The control loop: read, supervise, compensate, decide, guard, step, tell the listeners."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Self

import numpy as np
from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from .arm import STAY, Arm, Reading
from .arrays import Floats, Ints
from .errors import Cause, Fault, InputError, SafetyStop
from .geometry.collision import Shapes
from .geometry.scene import Scene
from .motion.joint_move import JointMove
from .motion.motion import Attempt
from .safety.guard import Guard
from .safety.joint_watch import DRAG_TIME, STALL_TIME
from .safety.limits import check_command, checked_pose
from .safety.stopping import leave_holding
from .safety.straight import check_straight
from .safety.supervisor import State, Supervisor
from .servos.observer import Observer
from .signals import stop_on_signals
from .tick import Listener, Tick

# Given the observed angles [rad], returns an action per joint and a step [rad].
Decide = Callable[[Floats], tuple[Ints, float]]

FAR_OUTSIDE = 0.5  # An angle this far past a limit means a wrong calibration [rad].
CREEP_SPEED = 0.03  # [m/s]
# A program may resume after these. After any other, the angles are in doubt or a person said stop.
PASSING = {Cause.STALL, Cause.OVERLOAD, Cause.HEAT, Cause.VOLTAGE, Cause.DEADLINES}
PASSING |= {Cause.LINK_LOST, Cause.DEVICE_RESET, Cause.ENCODER_STALE}


def _borne(reading: Reading) -> Reading:
    """`reading`, with the setpoint of an arm whose weight may rest on something.

    Such a joint does not sag, and so lies anywhere between its setpoint and its goal.
    """
    ends = np.sort([reading.setpoint, reading.goal], axis=0)
    return replace(reading, setpoint=reading.angles.clip(*ends))


class Loop:
    """Drives `arm` inside a `with` block, which enables it and always leaves it holding.

    Setting `stop`, from any thread, ends the run at the next tick; so do Ctrl-C, Ctrl-Z, SIGTERM
    and SIGHUP. That and every fault raise SafetyStop, and no tick runs again until `resume`.

    Ticks must follow one another without delay, except at the start and after `pause`.
    """

    def __init__(
        self, arm: Arm, *, listeners: Iterable[Listener] = (), stop: threading.Event | None = None
    ) -> None:
        self.arm, self.spec = arm, arm.spec
        self.listeners, self.stop = list(listeners), stop or threading.Event()
        # BLAS would split the guard's products over threads, which then spin between ticks.
        self._blas = ThreadpoolController().select(user_api="blas")
        with self._blas.limit(limits=1):
            self.shapes = Shapes(self.spec)
            self.guard = Guard(self.shapes)
        self._touching_guard = Guard(self.shapes, touching=True)
        self.supervisor = Supervisor(self.spec)
        self.chain = self.shapes.chain
        self.stay = np.full(len(self.spec.joints), STAY)
        self.ticks = 0
        self._open = False
        self._held = False
        self._paused = False
        self._folded = True
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(stop_on_signals(self.stop, then=self._interrupt_pause))
            cleanup.enter_context(self._blas.limit(limits=1))
            self._start()
            self._cleanup = cleanup.pop_all()
        self._open = True
        return self

    def _start(self) -> None:
        self._require_health()
        self._require_plausible_pose()
        if self.stop.is_set():
            raise self.supervisor.stop(Fault(Cause.INTERRUPTED))
        try:
            self.arm.enable()
            self._begin()
        finally:
            with suppress(SafetyStop):
                self.arm.hold()
        self._paused = True

    def resume(self) -> None:
        """After a SafetyStop, check the arm afresh and enable it where it is.

        It raises SafetyStop again while the cause lasts, and always for one that needs a person.
        """
        if not self._open:
            raise InputError("A Loop runs only inside its `with` block.")
        stopped = self.supervisor
        if stopped.fault is None:
            return
        if not {fault.cause for fault in (stopped.fault, *stopped.fault.also)} <= PASSING:
            raise SafetyStop(stopped.fault)
        self._paused = False
        self.supervisor = Supervisor(self.spec)
        try:
            self._start()
        except BaseException:
            self.supervisor = stopped
            self._paused = True
            raise
        self._held = False
        self._folded = True

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._paused = self._open = False
        with self._cleanup:
            self._end(Fault(Cause.INTERRUPTED, detail="the loop has ended"))

    def _require_health(self) -> None:
        clock = self.arm.clock
        while True:
            self.reading: Reading = self.arm.read()
            self.supervisor.check(self.reading, clock.now())
            if not self.supervisor.uncertain:
                return
            clock.sleep_until(clock.now() + self.spec.period)

    def _interrupt_pause(self) -> None:
        # No tick may ever come to notice the signal. The arm is holding and the wire is quiet.
        if self._paused:
            raise self.supervisor.stop(Fault(Cause.INTERRUPTED))

    def _require_plausible_pose(self) -> None:
        for joint, angle in zip(self.spec.joints, self.reading.angles, strict=True):
            rest = joint.home if joint.rest is None else joint.rest
            if (
                not min(joint.lower, rest) - FAR_OUTSIDE
                < angle
                < max(joint.upper, rest) + FAR_OUTSIDE
            ):
                raise InputError(
                    f"Joint {joint.name} reads {angle:.2f} rad, far outside its limits of "
                    f"{joint.lower:g} to {joint.upper:g}. Check the arm file and calibrate again."
                )

    def _begin(self) -> None:
        self.reading = reading = self.arm.read()
        self.supervisor.start(reading)
        guard = Guard(self.shapes, fed_forward=reading.feedforward is not None)
        self.guard = guard.found_at(reading.angles)
        self.observer = Observer(self.spec, self.chain, reading)
        self._deadline = self.arm.clock.now()

    @property
    def scene(self) -> Scene:
        return self.shapes.scene

    def set_scene(self, scene: Scene) -> None:
        """Guard `scene` from the next tick on. Call it between moves: it pauses the loop."""
        if not self._paused:
            self.pause()
        self.shapes = Shapes(self.spec, scene=scene)
        self.guard = self.guard.among(self.shapes)
        self._touching_guard = Guard(self.shapes, touching=True)

    @property
    def angles(self) -> Floats:
        """As the encoders see them [rad]: now in a pause, and otherwise on the last tick."""
        return (self.arm.read() if self._paused else self.reading).angles

    @property
    def observed(self) -> Floats:
        """The angles shown to a policy, after lag compensation [rad]."""
        return self.observer.observed

    @property
    def tip(self) -> Floats:
        """As the encoders see it [m]."""
        return self.chain.tip_of(self.observer.frames)

    @property
    def observed_tip(self) -> Floats:
        """Where `observed` puts the tip [m]."""
        return self.chain.tip_of(self.observer.observed_frames)

    def _end(self, fault: Fault) -> SafetyStop:
        """Latch `fault` and leave the arm holding. The error also names what showed meanwhile."""
        self.supervisor.stop(fault)
        if not self._held:
            self._held = True
            leave_holding(self.arm, self.supervisor, self.observer.sag)
        return self.supervisor.stop(fault)

    def pause(self) -> None:
        """Let the arm catch up, then hold it unsupervised for however long the next tick takes.

        `wait`, `move_to` and `Reacher.reach` end with this. A signal in a pause raises at once.
        """
        for _ in range(math.ceil((DRAG_TIME + STALL_TIME) / self.spec.period)):
            if not (self.stop.is_set() or self.supervisor.led(self.reading).any()):
                break
            self.tick(self._stay)
        self._paused = False
        self.arm.hold()  # Or the device's watchdog would take the silence for a dead host.
        self._paused = True

    def _stay(self, _: Floats) -> tuple[Ints, float]:
        return self.stay, 0.0

    def tick(
        self,
        decide: Decide,
        target: Floats | None = None,
        *,
        touching: bool = False,
        straight: bool = False,
    ) -> Tick:
        """Wait for the next tick and run it. `target` [m] only goes into the record.

        With `touching`, the arm creeps, and may lie down on the table or on itself. With
        `straight`, the guard may shorten the move or stop it, and never changes its direction.
        """
        if self.supervisor.fault:
            raise SafetyStop(self.supervisor.fault)
        if self.supervisor.state is State.IDLE:
            raise InputError("A Loop runs only inside its `with` block.")
        clock, period = self.arm.clock, self.spec.period
        if self._paused:
            self._paused, self._deadline = False, max(self._deadline, clock.now())
        clock.sleep_until(self._deadline)
        lateness = clock.now() - self._deadline
        # After an overrun, start afresh: catching up would send steps in a burst.
        self._deadline += period + (lateness if lateness > period / 4 else 0.0)
        try:
            command = self._command(decide, lateness, touching, straight)
        except SafetyStop as error:
            stop = self._end(error.fault)
            self._emit(lateness, target, (self.stay, 0.0, self.stay, 0.0, None), stop.fault)
            self._paused = True
            raise stop from None
        return self._emit(lateness, target, command, None)

    def _command(
        self, decide: Decide, lateness: float, touching: bool, straight: bool
    ) -> tuple[Ints, float, Ints, float, str | None]:
        if self.stop.is_set():
            raise SafetyStop(Fault(Cause.INTERRUPTED))
        self.reading = reading = self.arm.read()
        judged = _borne(reading) if touching else reading
        self.supervisor.check(judged, self.arm.clock.now(), lateness)
        setpoint = judged.setpoint
        angles = reading.angles
        self.observer.update(reading)
        self.guard = self.guard.parted_to(angles)
        envelope = self.observer.envelope

        asked, asked_size = decide(self.observed)
        if not math.isfinite(asked_size):
            raise SafetyStop(Fault(Cause.NOT_FINITE, detail=f"the policy's step is {asked_size}"))
        check_command(asked, asked_size, len(angles))
        asked = np.array(asked, dtype=np.int64)
        guard = self._touching_guard if touching else self.guard
        size = min(asked_size, self._creep(asked)) if touching else asked_size
        if straight:
            resting = self.observer.resting
            verdict = check_straight(guard, setpoint, angles, resting, envelope, asked, size)
        else:
            verdict = guard.check(
                setpoint[None], angles[None], envelope[:, None], asked[None], np.array([size])
            )
        sent, sent_size = verdict.action[0], float(verdict.size[0])
        self.arm.step(sent, sent_size)
        return asked, asked_size, sent, sent_size, self.guard.explain(int(verdict.reason[0]))

    def _creep(self, action: Ints) -> float:
        """The step [rad] at which no part of the arm moves faster than CREEP_SPEED."""
        levers = self.shapes.closing_rates.max(axis=1, initial=0.0)
        return CREEP_SPEED * self.spec.period / max(levers @ np.abs(action - STAY), 1e-9)

    def _emit(
        self,
        lateness: float,
        target: Floats | None,
        command: tuple[Ints, float, Ints, float, str | None],
        fault: Fault | None,
    ) -> Tick:
        now = self.arm.clock.now()
        tick = Tick(self.ticks, now, lateness, self.reading, self.observed, target, *command, fault)
        self.ticks += 1
        for listener in self.listeners:
            listener(tick)
        return tick

    def wait(self, seconds: float) -> None:
        """Hold still, under supervision."""
        for _ in range(round(seconds / self.spec.period)):
            self.tick(self._stay)
        self.pause()

    @property
    def folded(self) -> bool:
        """Whether the arm has yet to get clear of the table and itself since it was enabled.

        Policies never learn such poses, so the arm leaves them by a route to its home pose.
        """
        if self._folded:
            clearance = self.shapes.clearance(self.chain.frames(self.reading.angles))
            self._folded = bool(clearance < self.guard.clearance)
        return self._folded

    def move_to(self, angles: Sequence[float] | Floats, speed: float = 0.5) -> bool:
        """Move the setpoint to `angles` [rad], each joint at `speed` [rad/s], and let it arrive.

        Returns False if the guard stopped it short, as near as it could get. A pose outside the
        joints' limits raises InputError before anything moves.
        """
        control = self.spec.control
        angles = checked_pose(self.spec, angles)
        if not speed > 0:
            raise InputError(f"A speed is above 0 rad/s, not {speed:g}.")
        stride = min(speed * self.spec.period, control.max_step)

        Attempt(JointMove(self, angles, stride)).run()
        self.pause()
        return bool(np.abs(angles - self.reading.setpoint).max() <= control.min_step)
