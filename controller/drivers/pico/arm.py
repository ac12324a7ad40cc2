"""The `Arm` interface on a board that runs armlet's firmware."""

import math
import struct

import numpy as np

from ....firmware import protocol as wire
from ....firmware.core import MAX_SPEED, MAX_WATCHDOG
from ....firmware.joint import PwmJoint
from ...arm import Reading
from ...arrays import Flags, Ints
from ...description.spec import ArmSpec, Joint
from ...errors import Cause, Fault, InputError, SafetyStop
from ...safety.limits import check_command
from ..link import Link
from .port import PicoPort, Status, probe

__all__ = ["FAULTS", "PicoArm", "configuration", "probe"]

MICRO = 1_000_000
WATCHDOG = 0.2  # Or three ticks, if those are longer [s].
SPEED_MARGIN = 1.25  # The board's limit over the host's top speed, for jitter and clock drift.
LOST_AFTER_TICKS = 2.5
MIN_PATIENCE = 0.06  # [s]

FAULTS = {
    wire.ESTOP: (Cause.ESTOP, "the board cut servo power"),
    wire.HOST_SILENT: (Cause.DEADLINES, "the host fell silent during a move"),
    wire.NO_ENCODER: (Cause.ENCODER_STALE, "no answer or no magnet"),
    wire.STALLED: (Cause.STALL, "the board stopped pushing"),
    wire.ASTRAY: (Cause.ENCODER_JUMP, "or the joint was forced from its setpoint"),
    wire.OUT_OF_RANGE: (Cause.ENCODER_JUMP, "or the joint lies beyond its servo's pulse range"),
}


def _figures(joint: Joint) -> tuple[int, ...]:
    found = joint.calibration
    if not found or found.pulse_zero is None or not found.pulse_slope or not found.pulse_range:
        raise InputError(f"Joint {joint.name} has no pulse calibration. Run `armlet calibrate`.")
    if joint.upper - joint.lower > 2 * math.pi + 1e-3:
        raise InputError(f"Joint {joint.name} spans more than the one turn that its encoder sees.")
    figures = (
        round(-found.sign * found.zero / wire.COUNTS * wire.TURN) % wire.TURN,
        found.sign,
        math.ceil(joint.lower * MICRO),
        math.floor(joint.upper * MICRO),
        round(found.pulse_zero * 1000),
        round(found.pulse_slope / 1000 * 2**wire.SLOPE_SHIFT),
        *(round(pulse * 1000) for pulse in found.pulse_range),
    )
    if not PwmJoint(figures).plausible():
        raise InputError(
            f"Joint {joint.name} needs a rising pulse_range within 400 to 2600 µs and a "
            "pulse_slope of 100 to 2000 µs/rad either way. Run `armlet calibrate`."
        )
    return figures


def configuration(spec: ArmSpec) -> bytes:
    """The payload of CONFIGURE. Raises InputError for an arm that the board would refuse."""
    control = spec.control
    top_speed = control.max_step * control.rate
    if top_speed * SPEED_MARGIN * 1000 > MAX_SPEED:
        raise InputError(
            f"control.max_step × control.rate is {top_speed:g} rad/s; the firmware allows "
            f"{MAX_SPEED / SPEED_MARGIN / 1000:g}."
        )
    limits = struct.pack(
        wire.LIMITS,
        round(control.max_step * MICRO),
        round(control.max_lead * MICRO),
        math.ceil(top_speed * SPEED_MARGIN * 1000),
        min(round(max(WATCHDOG, 3 * spec.period) * MICRO), MAX_WATCHDOG),
    )
    return limits + b"".join(struct.pack(wire.JOINT, *_figures(joint)) for joint in spec.joints)


class PicoArm:
    """PWM servos with encoders, behind the firmware. See `Arm` for each method.

    The board keeps the setpoint. It refuses steps that come faster than the arm file allows,
    and if a move is followed by 0.2 s without any request, every step until `enable`. A fault
    is reported while its cause lasts, and at least once.
    """

    def __init__(self, spec: ArmSpec, link: Link) -> None:
        self.spec, self.clock = spec, link.clock
        self._joints = len(spec.joints)
        self._configuration = configuration(spec)
        patience = max(LOST_AFTER_TICKS * spec.period, MIN_PATIENCE)
        self.port = PicoPort(link, self._joints, patience)
        self._reset: tuple[Fault, ...] = ()
        self._enabled = self._reported = False
        if not self.port.command(wire.CONFIGURE, self._configuration):
            raise InputError(
                "The board is holding a pose that this arm file's pulse ranges do not cover. "
                "Support the arm, press and release the emergency stop, then try again."
            )

    def _status(self) -> Status:
        for _ in range(2):
            status = self.port.status(wire.READ, self._joints)
            if len(status.values) == 8 * self._joints:
                return status
            # Only a board that has restarted forgets its joints. It comes back unpowered.
            if self._enabled:
                self._enabled = False
                self._reset = (Fault(Cause.DEVICE_RESET, detail="the board restarted"),)
            self.port.command(wire.CONFIGURE, self._configuration)
        raise SafetyStop(Fault(Cause.DEVICE_RESET, detail="the board keeps restarting"))

    def _faults(self, status: Status) -> tuple[Fault, ...]:
        if status.fault == wire.NO_FAULT:
            return self._reset
        cause, detail = FAULTS.get(status.fault, (Cause.DEVICE_ERROR, f"code {status.fault}"))
        joint = self.spec.names[status.joint] if status.joint < self._joints else None
        return (*self._reset, Fault(cause, joint, detail))

    def read(self) -> Reading:
        if self._reported or self.port.lost:
            # Or a fault whose cause has gone would turn away every later run.
            self.port.command(wire.ACKNOWLEDGE)
        status = self._status()
        faults = self._faults(status)
        self._reset, self._reported = (), bool(faults)
        values = np.frombuffer(status.values, "<i4") / MICRO
        angles = values[: self._joints]
        return Reading(
            status.time,
            angles,
            angles if status.state == wire.OFF else values[self._joints :],
            status.state == wire.ON,
            voltage=np.full(self._joints, status.supply),
            faults=faults,
        )

    def enable(self) -> None:
        self._status()
        self._reset = ()
        self._enabled = self.port.command(wire.ENABLE)
        if not self._enabled:
            refusal = Fault(Cause.DEVICE_ERROR, detail="it refused to switch on")
            raise SafetyStop((*self._faults(self._status()), refusal)[0])

    def step(self, action: Ints, size: float) -> None:
        check_command(action, size, self._joints)
        # Rounding down keeps the board inside whatever the guard has checked.
        micro = math.floor(min(size, self.spec.control.max_step) * MICRO + 1e-6)
        actions = np.asarray(action, dtype=np.uint8).tobytes()
        self.port.command(wire.STEP, struct.pack(wire.STEP_SIZE, micro) + actions)

    def hold(self, *, relax: bool | Flags = False) -> None:
        if np.any(relax):
            chosen = np.broadcast_to(relax, self._joints).astype(np.uint8)
            self.port.command(wire.RELAX, chosen.tobytes())
        else:
            self.port.command(wire.HOLD)

    def weaken(self, joints: Flags) -> None:
        """PWM servos have no torque cap."""

    def release(self) -> None:
        self.port.command(wire.RELEASE)
        self._enabled = False

    def close(self) -> None:
        self.port.link.close()
