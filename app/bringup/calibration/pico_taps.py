"""A first estimate of each PWM servo's pulses, found without moving the resting arm far.

A servo leaps to its first pulse at full speed. So the pulse that matches where it lies is found
by bisection with taps, which the board ends as soon as the joint has turned by about a degree.
"""

import struct
from contextlib import suppress

import numpy as np

from ....controller.arrays import Floats
from ....controller.description.spec import ArmSpec
from ....controller.drivers.encoders import COUNT, Encoders
from ....controller.drivers.pico.arm import FAULTS
from ....controller.drivers.pico.port import PicoPort
from ....controller.errors import Cause, Fault, SafetyStop
from ....controller.geometry.collision import Shapes
from ....firmware import protocol as wire
from ....firmware.calibration import SHAKEN_COUNTS

PULSE_RANGE = (500.0, 2500.0)  # The widest in common use [µs].
BISECTIONS = 9
MOVED = 4 * COUNT
POLL = 0.005  # [s]
TAP_PAUSE = 0.1  # For the last tap's motion to die away [s].
SETTLE = 0.7  # [s]
RAMP_STEP, RAMP_PERIOD = 3.0, 0.02  # [µs], [s]
MAX_RAMP = 200.0  # [µs]
MARKS = (0.02, 0.16)  # The slope is measured between these, the gears' play taken up [rad].


class RawBoard:
    """Raw pulses [µs] in, angles [rad] out, for an arm whose zeros and signs are known."""

    def __init__(self, port: PicoPort, spec: ArmSpec) -> None:
        self.port, self.spec = port, spec
        self._encoders = Encoders.of(spec)

    def sample(self) -> tuple[bool, list[int], Floats]:
        """Whether servo power is on, and each joint's count and pulse."""
        status = self.port.status(wire.READ_RAW, self.port.channels)
        counts, pulses = np.frombuffer(status.values, "<i4").reshape(2, -1)[
            :, : len(self.spec.joints)
        ]
        if status.fault in (wire.ESTOP, wire.HOST_SILENT):
            cause, detail = FAULTS[status.fault]
            raise SafetyStop(Fault(cause, detail=detail))
        if counts.min() == wire.NO_COUNT:
            raise SafetyStop(Fault(Cause.ENCODER_STALE, self.spec.names[counts.argmin()]))
        return status.state != wire.OFF, counts.tolist(), pulses / 1000

    def angles(self, counts: list[int] | None = None) -> Floats:
        return self._encoders.angles(counts or self.sample()[1])

    def wait(self, seconds: float) -> None:
        clock = self.port.link.clock
        clock.sleep_until(clock.now() + seconds)

    def send(self, kind: int, joint: int, pulse: float) -> None:
        payload = struct.pack(wire.CHANNEL_PULSE, joint, round(pulse * 1000))
        if not self.port.command(kind, payload):
            self.sample()
            raise SafetyStop(Fault(Cause.DEVICE_ERROR, self.spec.names[joint], "a refused pulse"))

    def tap(self, joint: int, pulse: float) -> int:
        """Which way `pulse` sends the joint: −1, 1, or 0 if it stays."""
        self.wait(TAP_PAUSE)
        start, furthest, powered = self.angles(), np.zeros(len(self.spec.joints)), True
        self.send(wire.TAP, joint, pulse)
        while powered:  # Gravity may pull the joint back once the tap is over.
            self.wait(POLL)
            powered, counts, _ = self.sample()
            moved = self.angles(counts) - start
            furthest = np.where(abs(moved) > abs(furthest), moved, furthest)
        if abs(furthest[joint]) >= MOVED:
            return 1 if furthest[joint] > 0 else -1
        if abs(furthest).max() >= (SHAKEN_COUNTS - 1) * COUNT:
            other = self.spec.names[abs(furthest).argmax()]
            raise self.failure(joint, f"its pulses turn {other}, so two cables are swapped")
        return 0

    def failure(self, joint: int, detail: str) -> SafetyStop:
        return SafetyStop(Fault(Cause.STALL, self.spec.names[joint], detail))


def first_estimate(board: RawBoard) -> tuple[Floats, Floats]:
    """Each servo's pulse at angle 0 [µs] and slope [µs/rad]. Leaves the arm holding at rest.

    After a failure or an interruption the arm is unpowered, as it was before.
    """
    try:
        ways = _free_ways(board.spec, board.angles())
        # The board takes no raw pulse while it has an earlier run's limits, or a fault from them.
        board.port.command(wire.UNCONFIGURE)
        board.port.command(wire.ACKNOWLEDGE)
        found = [_match(board, joint, way) for joint, way in enumerate(ways)]
        for joint, (pulse, _) in enumerate(found):
            board.send(wire.PULSE, joint, pulse)
        board.wait(SETTLE)
        slopes = np.array([_slope(board, joint, *each) for joint, each in enumerate(found)])
        return board.sample()[2] - slopes * board.angles(), slopes
    except BaseException:
        with suppress(SafetyStop):
            board.port.command(wire.RELEASE)
        raise


def _free_ways(spec: ArmSpec, angles: Floats) -> list[int]:
    """For each joint, the way (−1 or 1) in which it has more room."""
    shapes, room = Shapes(spec), []
    for way in (-1, 1):
        poses = angles + 1.5 * way * MARKS[1] * np.eye(len(angles))
        limit = spec.column("upper" if way > 0 else "lower")
        past_limit = np.maximum(way * (poses.diagonal() - limit), 0)
        shortfall = np.minimum(shapes.gaps(shapes.chain.frames(poses)) - spec.control.clearance, 0)
        room.append(shortfall.sum(axis=-1) - past_limit)
    return np.where(room[0] > room[1] + 1e-9, -1, 1).tolist()


def _match(board: RawBoard, joint: int, way: int) -> tuple[float, int]:
    """The pulse that holds the joint where it is, and whether longer (1) ones move it `way`.

    Only motion `way` counts as an answer: the other way, the joint may be lying on something.
    """
    short, long = PULSE_RANGE
    if board.tap(joint, long) == way:
        behind, ahead = short, long
    elif board.tap(joint, short) == way:
        behind, ahead = long, short
    else:
        raise board.failure(joint, "no pulse turns it; check its servo's cable and the supply")
    for _ in range(BISECTIONS):
        middle = (behind + ahead) / 2
        behind, ahead = (behind, middle) if board.tap(joint, middle) == way else (middle, ahead)
    return behind, 1 if ahead > behind else -1


def _slope(board: RawBoard, joint: int, rest_pulse: float, longer: int) -> float:
    start, steps, points = board.angles()[joint], 0, []

    def ramp(change: int) -> float:
        nonlocal steps
        steps += change
        board.wait(RAMP_PERIOD)
        board.send(wire.PULSE, joint, pulse := rest_pulse + longer * steps * RAMP_STEP)
        return pulse

    for mark in MARKS:
        pulse = ramp(1)
        while abs(board.angles()[joint] - start) < mark:
            if steps * RAMP_STEP > MAX_RAMP:
                raise board.failure(joint, "it does not follow its pulses")
            pulse = ramp(1)
        board.wait(SETTLE)
        points.append((pulse, board.angles()[joint]))
    while steps:
        ramp(-1)
    board.wait(SETTLE)
    pulse_change, turn = np.subtract(points[1], points[0])
    return float(pulse_change / turn)
