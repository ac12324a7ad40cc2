"""Calibrating a Pico's arm: zeros and signs by hand, then each servo's pulses by itself."""

import dataclasses
import math
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from ....controller.description.arm_file import load_arm
from ....controller.description.spec import ArmSpec, Calibration, Joint
from ....controller.drivers.encoders import COUNT
from ....controller.drivers.pico.arm import PicoArm, configuration
from ....controller.drivers.pico.port import PicoPort
from ....controller.errors import InputError
from ....controller.loop import Loop
from ....firmware import protocol as wire
from ...drive.consent import SIMULATED_PORTS, confirm_motion
from ...drive.motion_watch import MotionWatch
from ...drive.ports import open_link
from ..by_hand import confirm_release, instruct, require_hands
from ..keyboard import open_keyboard
from ..park import park
from .guided import fit_by_hand
from .joint_fit import JointFit, save_calibration
from .pico_sweep import PulseSurvey, sweep
from .pico_taps import PULSE_RANGE, RawBoard, first_estimate

# The first sweep is short, because the first estimate of a slope is a few percent off [rad].
REACHES = (0.4, math.tau)
PAST_LIMITS = 0.1  # The pulse range leaves room for trim, and for a sagging rest pose [rad].


def calibrate_pico(path: Path, port: str, *, yes: bool) -> list[str]:
    """Calibrate the arm file at `path`, and return a line about each joint.

    With `yes`, or on a simulated port, the zeros and signs already in the file are kept.
    """
    spec = load_arm(path)
    configuration(_with_pulses(spec, [(1500.0, 500.0)] * len(spec.joints)))  # Refuse early.
    watch = MotionWatch()
    with watch, open_link(port, spec) as link:
        board = RawBoard(PicoPort(link, len(spec.joints)), spec)
        board.port.command(wire.ACKNOWLEDGE)
        if spec.calibrated and (yes or port in SIMULATED_PORTS):
            if board.sample()[0]:
                raise InputError("The arm is holding. Run `armlet park` first.")
            fits = _kept(spec)
        else:
            fits = _by_hand(board, port)
        confirm_motion(port, "Each joint will twitch, then turn through its travel", yes=yes)
        spec = _with_zeros(spec, fits)
        watch.moved = True
        travels, released = _measure(RawBoard(board.port, spec), port)
        fits = [_finished(*each) for each in zip(spec.joints, fits, travels, strict=True)]
        lines = save_calibration(path, load_arm(path), fits)
    return lines if released else [*lines, "The arm is still holding; `armlet park` lowers it."]


def _by_hand(board: RawBoard, port: str) -> list[JointFit]:
    require_hands(port)
    with open_keyboard("Finding each joint's zero and direction by hand") as keyboard:
        if board.sample()[0]:
            confirm_release(keyboard)
            board.port.command(wire.RELEASE)
        fits = fit_by_hand(board.spec, lambda: board.sample()[1], keyboard)
        instruct(keyboard, "Lower the arm to rest again, let go of it, then press Enter.")
    return fits


def _kept(spec: ArmSpec) -> list[JointFit]:
    return [
        JointFit(known.zero, known.sign, _counts(known.zero, known.sign, joint.lower, joint.upper))
        for joint in spec.joints
        if (known := joint.calibration)
    ]


def _counts(zero: float, sign: int, lower: float, upper: float) -> tuple[float, float]:
    return zero + sign * lower / COUNT, zero + sign * upper / COUNT


def _with_zeros(spec: ArmSpec, fits: list[JointFit]) -> ArmSpec:
    joints = []
    for joint, fit in zip(spec.joints, fits, strict=True):
        lower, upper = fit.limits(joint)
        known = Calibration(fit.zero % wire.COUNTS, 1 if fit.sign > 0 else -1)
        rest = joint.rest if fit.rest is None else fit.rest
        joints.append(replace(joint, lower=lower, upper=upper, rest=rest, calibration=known))
    return replace(spec, joints=tuple(joints))


def _with_pulses(spec: ArmSpec, lines: Iterable[tuple[float, float]]) -> ArmSpec:
    joints = []
    for joint, (zero, slope) in zip(spec.joints, lines, strict=True):
        known = joint.calibration or Calibration(0, 1)
        known = replace(known, pulse_zero=zero, pulse_slope=slope, pulse_range=PULSE_RANGE)
        joints.append(replace(joint, calibration=known))
    return replace(spec, joints=tuple(joints))


def _measure(board: RawBoard, port: str) -> tuple[list[PulseSurvey], bool]:
    """Return each joint's travel, and whether the arm got back to rest and was released."""
    spec, link, rest = board.spec, board.port.link, board.angles().tolist()
    lines = list(zip(*(each.tolist() for each in first_estimate(board)), strict=True))
    travels = [PulseSurvey() for _ in spec.joints]
    for reach in REACHES:
        arm = PicoArm(_with_pulses(spec, lines), link)
        with Loop(arm) as loop:
            sweep(loop, arm, travels, reach)
        lines = [travel.line() for travel in travels]
    # Back to where it lay unpowered, whatever the arm file calls its rest pose.
    joints = tuple(replace(j, rest=angle) for j, angle in zip(spec.joints, rest, strict=True))
    arm = PicoArm(_with_pulses(replace(spec, joints=joints), lines), link)
    return travels, park(arm, port) is None


def _finished(joint: Joint, fit: JointFit, travel: PulseSurvey) -> JointFit:
    """`fit` with its pulses, and its ends drawn in to what the servo can reach."""
    zero, slope = travel.line()
    first, last = sorted((pulse - zero) / slope for pulse in PULSE_RANGE)
    first, last = max(first, travel.ends[0]), min(last, travel.ends[1])
    rest = joint.home if joint.rest is None else joint.rest
    used = (
        max(min(joint.lower, rest) - PAST_LIMITS, first),
        min(max(joint.upper, rest) + PAST_LIMITS, last),
    )
    pulses = {
        "pulse_zero": round(zero, 1),
        "pulse_slope": round(slope, 1),
        "pulse_range": sorted(round(zero + slope * angle, 1) for angle in used),
    }
    ends = _counts(fit.zero, fit.sign, max(joint.lower, first), min(joint.upper, last))
    return dataclasses.replace(fit, ends=ends, pulses=pulses)
