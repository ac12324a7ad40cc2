"""The one interface to an arm, simulated or serial."""

from typing import Protocol

from msgspec import Struct

from .arrays import Flags, Floats, Ints
from .clock import Clock
from .description.spec import ArmSpec
from .errors import Fault

LEFT, STAY, RIGHT = 0, 1, 2


class Reading(Struct, frozen=True):
    """One sample of an arm. Arrays have shape (N,); None means the device cannot tell."""

    time: float  # When it was sampled, on the arm's clock [s].
    angles: Floats  # [rad]
    setpoint: Floats  # What the device has accepted [rad]; the angles while torque is off.
    enabled: bool  # Torque is on and steps are obeyed.
    load: Floats | None = None  # Signed share of the stall torque.
    temperature: Floats | None = None  # [°C]
    voltage: Floats | None = None  # [V]
    faults: tuple[Fault, ...] = ()  # What the device itself reports.
    feedforward: Floats | None = None  # Added to the setpoint against gravity [rad].

    @property
    def goal(self) -> Floats:
        """What the servos aim at [rad]."""
        return self.setpoint if self.feedforward is None else self.setpoint + self.feedforward


class Arm(Protocol):
    """A position-controlled arm. Any method raises SafetyStop if the device stops answering.

    Opening an arm moves nothing. Driving one directly skips the collision guard and the
    supervisor: use `Loop` for that.
    """

    spec: ArmSpec  # With the servos' own figures in place of the arm file's, where they tell them.
    clock: Clock

    def read(self) -> Reading:
        """Return a fresh sample, never an earlier one again."""

    def enable(self) -> None:
        """Switch torque on without moving. An arm that is already holding keeps its setpoint."""

    def step(self, action: Ints, size: float) -> None:
        """Move each joint's setpoint left (0), not at all (1) or right (2) by `size` [rad].

        `size` is capped at control.max_step. A joint stays if its step would pass a limit, or
        lead its angle by more than control.max_lead. Nothing happens while torque is off.
        A malformed command raises InputError.
        """

    def hold(self, *, relax: bool | Flags = False) -> None:
        """Keep the present setpoint, torque on. Safe to repeat; never switches torque on.

        `relax` is true for all joints or for some, shape (N,). Their setpoints first move to
        their measured angles, so that they stop pushing. They may then sag, so do it once.
        """

    def weaken(self, joints: Flags) -> None:
        """Leave `joints`, shape (N,), little more torque than bears their weight, until `enable`.

        It is for a joint whose angle cannot be trusted. A servo with no torque cap is left as is.
        """

    def release(self) -> None:
        """Switch torque off. The arm falls unless it is resting or supported."""

    def close(self) -> None:
        """Let go of the port or simulator, leaving torque as it is."""
