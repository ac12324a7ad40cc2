"""One joint on the board: its calibration, limits, setpoint and trim. Angles are in µrad.

Every product stays under 2^30, where MicroPython's integers are cheap.
"""

from .protocol import LONGEST_PULSE, SHORTEST_PULSE, SLOPE_SHIFT, TURN

# Wider than backlash plus sag. The host corrects those, and two loops on one error would hunt.
DEAD_ZONE = 50_000
MAX_TRIM = 50_000
MIN_SLOPE = 400  # About 100 µs/rad.
MAX_SLOPE = 8192  # 2000 µs/rad.


def clamp(value: int, low: int, high: int) -> int:
    return low if value < low else high if value > high else value


class PwmJoint:
    def __init__(self, figures: tuple[int, ...]) -> None:
        self.figures = figures
        self.offset, self.sign, self.lower, self.upper = figures[:4]
        self.pulse_zero, self.slope, self.shortest, self.longest = figures[4:]
        self.angle = self.setpoint = self.trim = 0
        self._least = self._most = 0  # Of the setpoints since the angle last agreed with one.
        self._relaxed = False  # Since the last step. Relaxing again would creep by any offset.
        self._seam = (self.lower + self.upper - TURN) // 2

    def plausible(self) -> bool:
        return (
            abs(self.sign) == 1
            and abs(self.offset) <= TURN
            and -2 * TURN <= self.lower < self.upper <= 2 * TURN
            and abs(self.pulse_zero) <= 4 * LONGEST_PULSE
            and MIN_SLOPE <= abs(self.slope) <= MAX_SLOPE
            and SHORTEST_PULSE <= self.shortest < self.longest <= LONGEST_PULSE
        )

    def measure(self, count: int) -> None:
        turned = self.offset + self.sign * (count * 98175 >> 6)  # 98175 / 64 µrad a count.
        self.angle = (turned - self._seam) % TURN + self._seam
        if abs(self.angle - self.setpoint) <= DEAD_ZONE:
            self._least = self._most = self.setpoint

    def _pulse_at(self, angle: int) -> int:
        return self.pulse_zero + ((angle >> 7) * self.slope >> SLOPE_SHIFT - 7)

    def pulse(self) -> int:
        """The width [ns] that holds the setpoint."""
        return clamp(self._pulse_at(self.setpoint + self.trim), self.shortest, self.longest)

    def adopt(self, pulse: int) -> None:
        """Take as the setpoint whatever `pulse` [ns] is already holding."""
        self.rest_at(((pulse - self.pulse_zero << 5) // self.slope << SLOPE_SHIFT - 5) + 64)

    def rest_at(self, setpoint: int) -> None:
        self.setpoint = self._least = self._most = setpoint
        self.trim, self._relaxed = 0, False

    def can_start(self) -> bool:
        """Whether some pulse in the servo's range holds the joint about where it is."""
        pulse = self._pulse_at(self.angle)
        beyond = abs(pulse - clamp(pulse, self.shortest, self.longest))
        return beyond <= DEAD_ZONE * abs(self.slope) >> SLOPE_SHIFT

    def step(self, move: int, max_lead: int) -> None:
        """Move the setpoint, unless that passes the limit ahead or leads the angle too far."""
        wanted = self.setpoint + move
        if move > 0:
            allowed = wanted <= self.upper and wanted - self.angle <= max_lead
        else:
            allowed = wanted >= self.lower and self.angle - wanted <= max_lead
        if allowed:
            self.setpoint, self._relaxed = wanted, False
            self._least, self._most = min(self._least, wanted), max(self._most, wanted)

    def held_back(self, max_lead: int) -> bool:
        """Whether an obstacle explains the angle: it lies on the setpoint's path, not far back."""
        on_path = self._least - DEAD_ZONE <= self.angle <= self._most + DEAD_ZONE
        return on_path and abs(self.angle - self.setpoint) <= max_lead + DEAD_ZONE

    def relax(self, max_lead: int) -> None:
        """Stop pushing. Any other error may be a slipped magnet, which must not be followed."""
        if self.held_back(max_lead) and not self._relaxed:
            self.setpoint = self._least = self._most = self.angle
            self._relaxed = True

    def correct(self, most: int) -> None:
        """Trim the pulse by up to `most`, towards the edge of the dead zone."""
        error = self.setpoint - self.angle
        excess = error - clamp(error, -DEAD_ZONE, DEAD_ZONE)
        self.trim = clamp(self.trim + clamp(excess, -most, most), -MAX_TRIM, MAX_TRIM)
