"""Checking an arm's port, servos and calibration, without moving or writing anything."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ...controller.arm import Arm
from ...controller.clock import Clock
from ...controller.description.spec import ArmSpec
from ...controller.drivers.bus import feetech
from ...controller.drivers.bus.dialect import Sample
from ...controller.drivers.bus.servos import ServoBus
from ...controller.drivers.connect import connect
from ...controller.drivers.encoders import COUNT, TURN
from ...controller.drivers.link import Link
from ...controller.drivers.pico.port import PicoPort, probe
from ...controller.errors import Fault, InputError, SafetyStop
from ...controller.loop import FAR_OUTSIDE
from ...sim.mock.devices import mock_calibrated
from ..drive.ports import open_link

USB_SERIAL = Path("/sys/bus/usb-serial/devices")
POLLS = 40
READINGS = 5  # Of heat and voltage. Real servos give single wild ones, so the median counts.
READING_GAP = 0.05  # [s]
COMFORTABLE = 0.4  # The share of a tick that a read may take.
WARM = 10  # This near the temperature limit is worth a warning [°C].
LOST_RANGE = math.radians(5)
USUAL_GAINS = {16: "as LeRobot sets it", 32: "as from the factory"}

Value = TypeVar("Value")


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    topic: str
    text: str
    fix: str = ""


def examine(port: str, spec: ArmSpec) -> Iterator[Finding]:
    """Each finding as it is made. One that rules out the later checks is the last."""
    spec = mock_calibrated(spec) if port == "mock" else spec
    topic = "port"
    try:
        with open_link(port, spec) as link:
            yield Finding("ok", topic, f"{port} is free, and may be read and written")
            yield from _latency_timer(port)
            topic = "board" if spec.driver.kind == "pico" else "servos"
            yield from (_board if topic == "board" else _servos)(spec, link)
            topic = "calibration"
            if spec.calibrated:
                yield from _arm(connect(spec, link))
            else:
                yield Finding("warn", topic, "there is none yet", "Run `armlet calibrate`.")
    except (InputError, SafetyStop) as error:
        yield Finding("FAIL", topic, str(error))


def _latency_timer(port: str) -> Iterator[Finding]:
    timer = USB_SERIAL / Path(port).resolve().name / "latency_timer"
    if timer.is_file():
        delay = int(timer.read_text())
        fix = f"Until it is unplugged: echo 1 | sudo tee {timer}" if delay > 2 else ""
        yield Finding("warn" if fix else "ok", "latency timer", f"{delay} ms on each read", fix)


def _round_trip(spec: ArmSpec, clock: Clock, read: Callable[[], object], fix: str) -> Finding:
    times = []
    for _ in range(POLLS):
        start = clock.now()
        read()
        times.append(clock.now() - start)
    usual = statistics.median(times)
    text = f"{usual * 1e3:.1f} ms, at worst {max(times) * 1e3:.1f}, in a tick of "
    text += f"{spec.period * 1e3:.0f} ms"
    if usual < COMFORTABLE * spec.period:
        return Finding("ok", "round trip", text)
    return Finding("warn" if usual < spec.period else "FAIL", "round trip", text, fix)


def _readings(clock: Clock, read: Callable[[], Value]) -> list[Value]:
    values = []
    for _ in range(READINGS):
        values.append(read())
        clock.sleep_until(clock.now() + READING_GAP)
    return values


def _board(spec: ArmSpec, link: Link) -> Iterator[Finding]:
    board = PicoPort(link, len(spec.joints))
    yield Finding("ok", "board", f"armlet's firmware answers, with {board.channels} channels")
    fix = "Plug the board straight into the computer, or lower control.rate."
    yield _round_trip(spec, link.clock, lambda: probe(link), fix)


def _servos(spec: ArmSpec, link: Link) -> Iterator[Finding]:
    bus = ServoBus(spec, link)
    models = sorted({bus.dialect.model_name(settings.model) for settings in bus.settings})
    yield Finding("ok", "servos", f"all {len(bus.ids)} answer: {', '.join(models)}")
    yield _firmware(bus)
    samples = _readings(link.clock, bus.sample)
    yield _supply(spec, bus, samples)
    if bus.dialect is feetech.FEETECH:
        yield _gain(spec, bus.read(feetech.GAIN))
    yield _temperature(spec, samples)
    yield from _flags([bus.faults(sample) for sample in samples])

    retried, goals = bus.retried, list(bus.sample().goal)
    fix = "Lower the latency timer, or lower control.rate."
    if spec.driver.baud < 1_000_000 or any(each.return_delay > 1e-4 for each in bus.settings):
        fix = (
            "Set each servo to 1 Mbaud with no return delay (`armlet scan --set-id` does, one "
            "servo at a time), and driver.baud to 1000000."
        )
    yield _round_trip(spec, link.clock, lambda: bus.sample(goals), fix)
    if lost := bus.retried - retried:
        fix = "Reseat the cables, and keep them away from the power leads."
        yield Finding("warn", "packets", f"{lost} of {POLLS} reads needed a retry", fix)

    for index, (name, settings) in enumerate(zip(spec.names, bus.settings, strict=True)):
        if settings.problem:
            yield Finding("FAIL", "settings", f"the servo of joint {name} {settings.problem}")
        elif (lost_range := _lost_range(spec, bus, index)) > LOST_RANGE:
            text = f"the limits in its servo cost {name} {math.degrees(lost_range):.0f}° of range"
            fix = (
                "Run lerobot-calibrate from the middle of its travel, sweeping from stop to stop, "
                "then `armlet calibrate --from-lerobot`. Or widen them with its maker's tool."
            )
            yield Finding("warn", "settings", text, fix)
    if bus.dialect is feetech.FEETECH:
        for name, phase in zip(spec.names, bus.read(feetech.PHASE), strict=True):
            if phase & feetech.MULTI_TURN:
                fix = "Clear bit 4 of register 18, as a current lerobot-calibrate does."
                yield Finding("warn", "settings", f"{name} counts past 0 and 4095", fix)


def _firmware(bus: ServoBus) -> Finding:
    versions = sorted({settings.firmware for settings in bus.settings})
    text, feetechs = ", ".join(versions), bus.dialect is feetech.FEETECH
    if bus.one_by_one:
        text += "; sync reads fail, so each servo is read in turn"
    if bus.one_by_one or (feetechs and (len(versions) > 1 or "3.9" in versions)):
        fix = "Update every servo to one version with its maker's tool (Feetech: 3.10 or later)."
        return Finding("warn", "firmware", text, fix)
    return Finding("ok", "firmware", text)


def _supply(spec: ArmSpec, bus: ServoBus, samples: list[Sample]) -> Finding:
    """Each servo is held to its own range, as one arm may have two supplies."""
    supplies = np.median([sample.voltage for sample in samples], axis=0) / 10
    for name, volts, settings in zip(spec.names, supplies, bus.settings, strict=True):
        low = max(spec.driver.voltage[0], settings.voltage[0])
        high = min(spec.driver.voltage[1], settings.voltage[1] or math.inf)
        text = f"{volts:g} V at {name}, where {low:g} to {high:g} V is allowed"
        if volts > high:
            fix = "Switch off now: 7.4 V servos burn on 12 V. Use the supply that came with them."
            return Finding("FAIL", "voltage", text, fix)
        if volts < low:
            fix = "Plug in the servos' own supply; USB is too weak."
            return Finding("FAIL", "voltage", text, fix)
    least = supplies.min()
    most = supplies.max()
    span = f"{least:g}" if least == most else f"{least:g} to {most:g}"
    return Finding("ok", "voltage", f"{span} V, within each servo's range")


def _gain(spec: ArmSpec, gains: list[int]) -> Finding:
    """A Feetech servo's proportional gain. With the supply, it sets how stiff the joint is."""
    if 0 in gains:
        text = f"0 at {spec.names[gains.index(0)]}, so it cannot hold a position"
        return Finding("FAIL", "gain", text, "Set register 21 to 16 or 32 with Feetech's FD tool.")
    if len(set(gains)) > 1:
        each = (f"{gain} at {name}" for gain, name in zip(gains, spec.names, strict=True))
        return Finding("ok", "gain", ", ".join(each))
    return Finding("ok", "gain", f"{gains[0]}, {USUAL_GAINS.get(gains[0], 'on every servo')}")


def _temperature(spec: ArmSpec, samples: list[Sample]) -> Finding:
    heats = np.median([sample.temperature for sample in samples], axis=0)
    heat = heats.max()
    limit = spec.driver.max_temperature
    text = f"{heat:g} °C at {spec.names[heats.argmax()]}; runs stop above {limit:g}"
    if heat > limit - WARM:
        return Finding("FAIL" if heat > limit else "warn", "temperature", text, "Let it cool.")
    return Finding("ok", "temperature", text)


def _flags(faults: list[tuple[Fault, ...]]) -> Iterator[Finding]:
    """`faults` are those of each reading. One that most readings lack has passed."""
    counts = Counter(str(fault) for found in faults for fault in found)
    for text, count in counts.items():
        if count > len(faults) / 2:
            yield Finding("FAIL", "flags", text)
        else:
            yield Finding("warn", "flags", f"in {count} of {len(faults)} readings: {text}")


def _lost_range(spec: ArmSpec, bus: ServoBus, index: int) -> float:
    """How much of a joint's range [rad] lies outside the goals that its servo accepts."""
    joint, settings = spec.joints[index], bus.settings[index]
    if not (calibration := joint.calibration):
        return 0.0
    middle = (calibration.zero + calibration.sign * (joint.lower + joint.upper) / 2 / COUNT) % TURN
    half = (joint.upper - joint.lower) / 2 / COUNT
    below, above = settings.lowest - (middle - half), middle + half - settings.highest
    return (max(below, 0) + max(above, 0)) * COUNT


def _arm(arm: Arm) -> Iterator[Finding]:
    reading = arm.read()
    if arm.spec.driver.kind == "pico":
        yield from (Finding("FAIL", "flags", str(fault)) for fault in reading.faults)
        if reading.voltage is not None:
            low, high = arm.spec.driver.voltage
            volts = np.median(_readings(arm.clock, lambda: arm.read().voltage))
            text = f"{volts:.1f} V, where {low:g} to {high:g} V is allowed"
            fix = "" if low <= volts <= high else "Check the servos' supply."
            yield Finding("FAIL" if fix else "ok", "voltage", text, fix)
    for joint, angle, rest in zip(arm.spec.joints, reading.angles, arm.spec.rest, strict=True):
        if not min(joint.lower, rest) - FAR_OUTSIDE < angle < max(joint.upper, rest) + FAR_OUTSIDE:
            text = f"{joint.name} reads {math.degrees(angle):.0f}°, far outside its limits"
            fix = "If it stands there, turn it back by hand. If not, run `armlet calibrate`."
            yield Finding("FAIL", "calibration", text, fix)
            return
    degrees = " ".join(f"{math.degrees(angle):.0f}°" for angle in reading.angles)
    torque = "on" if reading.enabled else "off"
    yield Finding("ok", "calibration", f"the joints read {degrees}; torque is {torque}")
