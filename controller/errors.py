"""Everything armlet raises on purpose. Each message is one line, written for the user."""

import importlib
from dataclasses import dataclass
from enum import Enum
from types import ModuleType


class ArmletError(Exception):
    """The root of armlet's errors."""


class InputError(ArmletError, ValueError):
    """A bad file, argument, port or installation, found before anything moved."""


class Cause(Enum):
    """Why an arm was stopped. Each value is (what happened, likely cause and what to do)."""

    STALL = ("stalled", "Something is in the way or the load is too heavy: clear it.")
    OVERLOAD = ("overloaded", "It is pushing on something or carrying too much: relieve it.")
    ENCODER_STALE = ("no fresh encoder reading", "Check the encoder's cable and magnet.")
    ENCODER_FROZEN = (
        "encoder frozen",
        "It reads the same, yet its servo does not strain: check its coupling.",
    )
    ENCODER_JUMP = (
        "encoder jumped",
        "Check its cable and magnet. If one slipped, calibrate again.",
    )
    WRONG_WAY = ("moved the wrong way", "It was pushed or overloaded, or its servo runs backwards.")
    HEAT = ("too hot", "Support the arm, run `armlet park --release` and let it cool.")
    VOLTAGE = ("supply voltage out of range", "Check that the supply suits these servos.")
    LINK_LOST = ("link lost", "Check the cable and the servo power.")
    DEVICE_RESET = ("device reset or lost torque", "The supply may have dipped: check it.")
    DEVICE_ERROR = ("device reported an error", "Support the arm, then cycle its power.")
    DEADLINES = ("control deadlines missed", "Close other programs or lower control.rate.")
    NOT_FINITE = ("a number is not finite", "The policy or a sensor is broken: replace it.")
    ESTOP = ("emergency stop", "Release the button, or mend its wire, once the arm is clear.")
    INTERRUPTED = ("interrupted", "The arm is holding; `armlet park` lowers and releases it.")


@dataclass(frozen=True, slots=True)
class Fault:
    """One reason to stop, with the joint's name where a single joint is at fault."""

    cause: Cause
    joint: str | None = None
    detail: str = ""
    also: tuple["Fault", ...] = ()  # What was wrong with other joints by the time the arm held.

    def __str__(self) -> str:
        happened, advice = self.cause.value
        where = f"joint {self.joint}: " if self.joint else ""
        detail = f" ({self.detail})" if self.detail else ""
        others = "".join(f" Also {fault}" for fault in self.also)
        return f"{where}{happened}{detail}. {advice}{others}"


class SafetyStop(ArmletError):
    """The arm was stopped, or could no longer be commanded."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise InputError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which is not installed. "
            f'In the armlet checkout, run: pip install ".[{extra}]"'
        ) from error
