"""Which STS3215 servos a Feetech mock has, and how they are supplied and set up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ..physics.dc_drive import STS3215_7V4, STS3215_12V, Motor

MAX_OFFSET = 4095  # With bit 12 of its register [counts].
MIN_VOLTS = 4.0
MAX_VOLTS_7V4 = 8.0
MAX_VOLTS_12V = 14.0
LEROBOT_GAIN = 16
GRIPPER_ID = 6


class Stored(NamedTuple):
    """What LeRobot's calibration leaves in one servo [counts]."""

    offset: int
    lowest: int
    highest: int


@dataclass(frozen=True)
class Kit:
    """Up to 8 V the servos are the 7.4 V variant, and above that the 12 V one."""

    volts: float  # Of the supply.
    gain: int  # Register 21: 32 from the factory, and 16 once LeRobot has connected.
    stored: Mapping[int, Stored] = field(default_factory=dict)  # By servo id.

    def __post_init__(self) -> None:
        if not MIN_VOLTS <= self.volts <= MAX_VOLTS_12V:
            raise InputError(
                f"An STS3215 takes {MIN_VOLTS:g} to {MAX_VOLTS_12V:g} volts, not {self.volts:g}."
            )
        for number, stored in self.stored.items():
            if abs(stored.offset) > MAX_OFFSET:
                raise InputError(f"Servo {number} cannot hold the homing offset {stored.offset}.")
        if self.gain not in range(1, 255):
            raise InputError(f"An STS3215's gain is a whole number from 1 to 254, not {self.gain}.")

    @property
    def motor(self) -> Motor:
        return STS3215_7V4 if self.volts <= MAX_VOLTS_7V4 else STS3215_12V

    @property
    def max_volts(self) -> float:
        """What the servos report as their greatest supply [V]."""
        return MAX_VOLTS_7V4 if self.volts <= MAX_VOLTS_7V4 else MAX_VOLTS_12V

    @property
    def max_acceleration(self) -> int:
        """Register 85, which LeRobot raises from the factory's value as it lowers the gain."""
        return 254 if self.gain == LEROBOT_GAIN else 50


DEFAULT_KIT = Kit(volts=5.0, gain=16)


def default_kit(spec: ArmSpec) -> Kit:
    """`DEFAULT_KIT`, on another supply if the arm file would refuse that one."""
    low, high = spec.driver.voltage
    if low <= DEFAULT_KIT.volts <= high:
        return DEFAULT_KIT
    return Kit(min(max((low + high) / 2, MIN_VOLTS), MAX_VOLTS_12V), DEFAULT_KIT.gain)


def has_gripper(spec: ArmSpec) -> bool:
    """Whether the arm is an SO-101 or its like, with a gripper's servo after its five joints."""
    return spec.ids == (1, 2, 3, 4, 5) and spec.names[-1] == "wrist_roll"
