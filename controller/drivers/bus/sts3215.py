"""What an STS3215's registers say of its motor.

The motors' figures are those that Rhoban's BAM fitted to real servos.
"""

from typing import NamedTuple

from ..encoders import COUNT
from .dialect import MotorFigures

MODEL = 777
DUTY_PER_GAIN = 0.166  # The firmware's duty for each radian of error, at a gain of 1.
DELAY = 0.025  # [s]
RAMP_UNIT = 100 * COUNT  # [rad/s²]
FACTORY_RAMP = 50
# The two windings share a model number. The 7.4 V one accepts no more than this supply [V].
LOW_VOLTAGE_LIMIT = 10.0


class Winding(NamedTuple):
    torque_constant: float  # [N·m/A]
    resistance: float  # [Ω]
    viscosity: float  # [N·m·s/rad]


LOW_VOLTAGE = Winding(1.21, 2.68, 0.059)
HIGH_VOLTAGE = Winding(1.44, 2.03, 0.030)


def motor(gain: int, ramp: int, supply: float, highest_supply: float) -> MotorFigures:
    """From a servo's `gain` and `ramp` registers, its `supply` and the highest it accepts [V]."""
    low = max(supply, highest_supply) < LOW_VOLTAGE_LIMIT
    winding = LOW_VOLTAGE if low else HIGH_VOLTAGE
    torque_per_volt = winding.torque_constant / winding.resistance
    torque = torque_per_volt * supply
    sag = 1 / (torque * DUTY_PER_GAIN * gain)
    # A turning motor generates a voltage that opposes its supply.
    damping = torque_per_volt * winding.torque_constant + winding.viscosity
    return MotorFigures(
        torque=torque,
        sag=sag,
        delay=DELAY,
        lag=sag * damping,
        acceleration=RAMP_UNIT * (ramp or FACTORY_RAMP),
    )
