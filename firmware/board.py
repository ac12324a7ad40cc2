"""What the core needs from a board. The Pico gives it pins; the mock gives it a simulated arm."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol
else:
    Protocol = object  # MicroPython has no `typing`.


class Board(Protocol):
    channels: int

    def read_encoders(self, count: int) -> list[int]:
        """The first `count` encoders, each 0 to 4095, or NO_COUNT where there is no reading."""

    def write_pulses(self, pulses: list[int]) -> None:
        """Set every channel's pulse width [ns]; 0 sends no pulses."""

    def switch_power(self, on: bool) -> None:
        """Switch the servos' supply."""

    def estop_pressed(self) -> bool:
        """Whether the emergency stop's circuit is open."""

    def read_supply(self) -> int:
        """The servos' supply ahead of the switch [mV], 0 to 65535."""
