"""What every way of calibrating shares: its result, and writing it to the arm file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ....controller.description.arm_file import edit_arm
from ....controller.description.spec import ArmSpec, Joint
from ....controller.drivers.encoders import COUNT, TURN
from ....controller.errors import InputError

SHORT = math.radians(2)  # Travel that falls shorter than this narrows the joint's limits.


@dataclass(frozen=True)
class JointFit:
    """One joint's calibration, in its servo's counts."""

    zero: float
    sign: int
    ends: tuple[float, float]  # Of its travel, in the same turn as `zero`.
    offset: int | None = None  # A bus servo's homing offset.
    rest: float | None = None  # [rad]
    pulses: dict[str, object] = field(default_factory=dict)  # A PWM servo's further keys.

    def angle(self, counts: float) -> float:
        return self.sign * (counts - self.zero) * COUNT

    @property
    def travel(self) -> float:
        """[rad]"""
        return abs(self.ends[1] - self.ends[0]) * COUNT

    def limits(self, joint: Joint) -> tuple[float, float]:
        """`joint`'s limits [rad], narrowed if it cannot travel as far as they allow."""
        if self.travel >= joint.upper - joint.lower - SHORT:
            return joint.lower, joint.upper
        lower, upper = sorted(round(self.angle(end), 3) for end in self.ends)
        return max(joint.lower, lower), min(joint.upper, upper)


def save_calibration(path: Path, spec: ArmSpec, fits: Sequence[JointFit]) -> list[str]:
    """Write `fits` to the arm file, and return a line about each joint."""
    import tomlkit

    lines = []
    with edit_arm(path) as document:
        for table, joint, fit in zip(document["joints"], spec.joints, fits, strict=True):
            zero, (lower, upper) = round(fit.zero % TURN, 1), fit.limits(joint)
            if not lower <= joint.home <= upper:
                raise InputError(f"The travel of joint {joint.name} leaves out its home angle.")
            table["calibration"] = tomlkit.inline_table()
            table["calibration"].update(zero=float(zero), sign=fit.sign, **fit.pulses)
            if fit.offset is not None:
                table["calibration"]["offset"] = fit.offset
            if fit.rest is not None:
                table["rest"] = round(fit.rest, 3)
            line = f"{joint.name}: zero at {zero:g} counts, sign {fit.sign:+d}, "
            line += f"travel {math.degrees(fit.travel):.0f}°"
            if (lower, upper) != (joint.lower, joint.upper):
                table["lower"], table["upper"] = lower, upper
                line += f"; limits narrowed from {joint.lower:g}..{joint.upper:g} rad"
                line += f" to {lower:g}..{upper:g}"
            lines.append(line)
    return lines
