"""The control loop: read, supervise, compensate, decide, guard, step, tell the listeners."""

import math
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Self

import numpy as np
from threadpoolctl import ThreadpoolController

from .arm import STAY, Arm, Reading
from .arrays import Floats, Ints
from .coasting import Sweep
from .collision import Shapes
from .compensation import Compensator
from .errors import Cause, Fault, InputError, SafetyStop
from .guard import Guard
from .limits import check_command
from .signals import stop_on_signals
from .supervisor import DRAG_TIME, STALL_MOTION, STALL_TIME, State, Supervisor
from .tick import Listener, Tick

# Given the observed angles [rad], returns an action per joint and a step [rad].
Decide = Callable[[Floats], tuple[Ints, float]]

# After these a joint is pushing on something, and is relaxed at once.
PUSHING = (Cause.STALL, Cause.OVERLOAD, Cause.ENCODER_FROZEN)
# After these the angles cannot be trusted or had, so the setpoint never follows them.
BLIND = (Cause.ENCODER_JUMP, Cause.ENCODER_STALE, Cause.WRONG_WAY, Cause.LINK_LOST)
FAR_OUTSIDE = 0.5  # An angle this far past a limit means a wrong calibration [rad].
STILL_TIME = 0.5  # [s]


class Loop:
    """Drives `arm` inside a `with` block, which enables it and always leaves it holding.

    Setting `stop`, from any thread, ends the run at the next tick; so do Ctrl-C, Ctrl-Z, SIGTERM
    and SIGHUP. That and every fault raise SafetyStop, and the loop cannot be used again.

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
            self.guard, self.supervisor = Guard(self.shapes), Supervisor(self.spec)
        self.chain = self.shapes.chain
        self.stay = np.full(len(self.spec.joints), STAY)
        self.ticks = 0
        self._held, self._paused, self._folded = False, False, True
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(stop_on_signals(self.stop, then=self._interrupt_pause))
            cleanup.enter_context(self._blas.limit(limits=1))
            self.reading: Reading = self.arm.read()
            self.supervisor.check(self.reading, self.arm.clock.now())
            self._require_plausible_pose()
            if self.stop.is_set():
                raise self.supervisor.stop(Fault(Cause.INTERRUPTED))
            cleanup.callback(self._hold)
            self.arm.enable()
            self._begin()
            self.arm.hold()
            self._cleanup = cleanup.pop_all()
        self._paused = True
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._paused = False
        stop = self.supervisor.stop(Fault(Cause.INTERRUPTED, detail="the loop has ended"))
        with self._cleanup:
            self._hold()
            if stop.fault.cause not in PUSHING + BLIND:
                with suppress(SafetyStop):
                    self._relax_if_stalled()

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
        self._compensator = Compensator(self.spec, reading.setpoint, reading.angles)
        self._sweep = Sweep(self.spec, reading.setpoint, reading.angles)
        self.observed: Floats = reading.angles
        self.tip: Floats = self.chain.tip(reading.angles)  # As the encoders see it [m].
        self.observed_tip = self.tip  # Where `observed` puts it.
        self._deadline = self.arm.clock.now()

    def _hold(self) -> None:
        if not self._held:
            self._held, fault = True, self.supervisor.fault
            # With the link gone there is nobody to tell; the device holds by itself.
            with suppress(SafetyStop):
                self.arm.hold(relax=fault is not None and fault.cause in PUSHING)

    def _relax_if_stalled(self) -> None:
        """A stall takes time to show, and the dip in voltage that it causes may come first."""
        arm, before = self.arm, self.arm.read()
        for _ in range(math.ceil(DRAG_TIME / STALL_TIME)):
            if not (led := self.supervisor.led(before)).any():
                return
            arm.clock.sleep_until(arm.clock.now() + STALL_TIME)
            after = arm.read()
            if any(fault.cause in BLIND for fault in after.faults):
                return
            if (led & (np.abs(after.angles - before.angles) <= STALL_MOTION)).any():
                arm.hold(relax=True)
                return
            before = after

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

    def tick(self, decide: Decide, target: Floats | None = None) -> Tick:
        """Wait for the next tick and run it. `target` [m] only goes into the record."""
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
            command = self._command(decide, lateness)
        except SafetyStop as error:
            stop = self.supervisor.stop(error.fault)
            self._hold()
            self._emit(lateness, target, (self.stay, 0.0, self.stay, 0.0, None), stop.fault)
            self._paused = True
            raise stop from None
        return self._emit(lateness, target, command, None)

    def _command(
        self, decide: Decide, lateness: float
    ) -> tuple[Ints, float, Ints, float, str | None]:
        if self.stop.is_set():
            raise SafetyStop(Fault(Cause.INTERRUPTED))
        self.reading = reading = self.arm.read()
        self.supervisor.check(reading, self.arm.clock.now(), lateness)
        setpoint, angles = reading.setpoint, reading.angles
        compensate = self.spec.control.compensate
        self.observed = self._compensator.update(setpoint, angles) if compensate else angles
        frames = self.chain.frames(np.array([angles, self.observed]))
        self.tip, self.observed_tip = self.chain.tip_of(frames)
        resting = self.observed if compensate else setpoint
        sweep = self._sweep.update(setpoint, angles, resting, self.chain.gravity_torque(frames[0]))

        asked, asked_size = decide(self.observed)
        if not math.isfinite(asked_size):
            raise SafetyStop(Fault(Cause.NOT_FINITE, detail=f"the policy's step is {asked_size}"))
        check_command(asked, asked_size, len(angles))
        asked = np.array(asked, dtype=np.int64)
        verdict = self.guard.check(
            setpoint[None], angles[None], sweep[:, None], asked[None], np.array([asked_size])
        )
        sent, sent_size = verdict.action[0], float(verdict.size[0])
        self.arm.step(sent, sent_size)
        return asked, asked_size, sent, sent_size, self.guard.explain(int(verdict.reason[0]))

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

    def towards(self, angles: Floats, stride: float) -> tuple[Ints, float]:
        """The command that takes each setpoint towards `angles` [rad], by `stride` at most."""
        error = angles - self.reading.setpoint
        distance = np.abs(error) * (np.abs(error) > self.spec.control.min_step / 2)
        size = distance[distance > 0].min(initial=stride)
        return STAY + np.sign(error).astype(int) * (distance > 0), size

    @property
    def folded(self) -> bool:
        """Whether the arm has yet to get clear of the table and itself since it was enabled.

        Policies never learn such poses, so the arm leaves them by heading for its home pose.
        """
        if self._folded:
            clearance = self.shapes.clearance(self.chain.frames(self.reading.angles))
            self._folded = bool(clearance < self.guard.clearance)
        return self._folded

    def move_to(self, angles: Floats, speed: float = 0.5) -> bool:
        """Move the setpoint to `angles` [rad], each joint at `speed` [rad/s], and let it arrive.

        Returns False if the guard stopped it short, as near as it could get.
        """
        control = self.spec.control
        stride = min(speed * self.spec.period, control.max_step)
        if np.shape(angles) != self.stay.shape or not (np.isfinite(angles).all() and stride > 0):
            raise InputError(f"A pose is {len(self.stay)} finite angles, at a speed above 0.")

        still = 0
        while still * self.spec.period < STILL_TIME:
            before = np.abs(angles - self.reading.setpoint).sum()
            self.tick(lambda _: self.towards(angles, stride))
            still = 0 if np.abs(angles - self.reading.setpoint).sum() < before - 1e-6 else still + 1
        self.pause()
        return bool(np.abs(angles - self.reading.setpoint).max() <= control.min_step)
