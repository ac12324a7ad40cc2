"""What the servos on a bus tell of themselves, and the settings that suit their loads.

Loads are shares of the stall torque. No setting made here outlasts a restart.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ...arrays import Flags, Floats
from ...description.spec import ArmSpec
from ...geometry.kinematics import Chain
from ...safety.envelope import HEAVIEST_LOAD
from ...servos.model import Figures
from .dialect import MotorFigures
from .servos import ServoBus

UNLOADED = 0.02  # Gravity never does more about an unloaded joint [N·m].
IDENTIFIED = ("delay", "lag", "acceleration")  # What `armlet identify` measures best.
SPARE = 0.05  # For friction and rounding.
LOWEST_TRIP = 0.25
HIGHEST_TRIP = 0.87  # Of the torque cap, since a servo tests its load after the cap.
USUAL_REMAINING = 0.2  # What a servo keeps after a trip, as it leaves the factory.
WEAKENED_LOAD = 1.5  # Times the listed load.


class Tuning:
    """For the servos of `spec`, with a cap of `speed` [rad/s]. Building it writes nothing."""

    def __init__(self, spec: ArmSpec, bus: ServoBus, speed: float) -> None:
        self._bus = bus
        dialect = bus.dialect
        heaviest = Chain(spec).heaviest_torque()
        self._settings = dialect.gains(bus.read, (heaviest < UNLOADED).tolist())
        motors = dialect.motors(lambda register: self._settings.get(register) or bus.read(register))
        self.known: Flags = np.array([motor is not None for motor in motors])
        self.spec = _with_motors(spec, motors) if self.known.any() else spec
        self._torque = Figures.of(self.spec).torque

        self._full_caps = dialect.caps(bus.read, spec.driver.torque_limit, speed)
        self._full_cap = self._full_caps[dialect.torque_cap] / dialect.full_load
        self.caps = [self._full_caps] * len(motors)  # What each servo should have now.
        self._settings |= dialect.overload_protection(*self._trip_levels(heaviest / self._torque))

    def _trip_levels(self, heaviest: Floats) -> tuple[Floats, Floats]:
        """Trip as low as each joint's `heaviest` load allows, and then still bear that load.

        Where a servo's strength is unknown so is its load, and it trips just under its cap.
        """
        wanted = np.maximum(HEAVIEST_LOAD * heaviest + SPARE, LOWEST_TRIP)
        trip = np.minimum(np.where(self.known, wanted, 1.0), HIGHEST_TRIP * self._full_cap)
        remaining = np.minimum(np.maximum(heaviest * self.known, USUAL_REMAINING), trip)
        return trip, remaining

    def apply(self) -> None:
        """Set the ramp, the caps, the gains and the overload protection."""
        bus = self._bus
        for register, value in 2 * [*bus.dialect.ramp.items()]:  # Twice, as it is not read back.
            bus.sync_write(register, dict.fromkeys(bus.ids, value))
        self.restore_caps()
        if self._settings and bus.dialect.lock:
            bus.write_all(bus.dialect.lock, 1)  # LeRobot leaves it open, and they would be saved.
        for register, values in self._settings.items():
            bus.write(register, dict(zip(bus.ids, values, strict=True)))

    def restore_caps(self) -> None:
        self.caps = [self._full_caps] * len(self.caps)
        for register, value in self._full_caps.items():
            self._bus.write_all(register, value)

    def weaken(self, joints: Flags, gravity: Floats) -> None:
        """Lower the torque caps of `joints` as far as surely bears `gravity` [N·m]."""
        dialect = self._bus.dialect
        wanted = WEAKENED_LOAD * np.abs(gravity) / self._torque + SPARE
        least = np.where(self.known, 0.0, self._full_cap / 2)
        caps = wanted.clip(least, self._full_cap) * dialect.full_load
        for joint in np.flatnonzero(joints).tolist():
            cap = round(caps[joint])
            self.caps[joint] = self._full_caps | {dialect.torque_cap: cap}
            self._bus.write(dialect.torque_cap, {self._bus.ids[joint]: cap})


def _with_motors(spec: ArmSpec, motors: Sequence[MotorFigures | None]) -> ArmSpec:
    """`spec`, with the figures of each servo that tells them in place of the arm file's."""
    listed = Figures.of(spec)
    figures = {}
    for name in MotorFigures._fields:
        if name in IDENTIFIED and isinstance(getattr(spec.servo, name), tuple):
            continue
        rows = zip(motors, getattr(listed, name).tolist(), strict=True)
        figures[name] = tuple(getattr(motor, name) if motor else own for motor, own in rows)
    return replace(spec, servo=replace(spec.servo, **figures))
