"""Talking a person through moving a limp arm by hand."""

from collections.abc import Callable, Collection

from ...controller.arm import Arm, Reading
from ...controller.arrays import Floats
from ...controller.errors import InputError, SafetyStop
from ..drive.consent import SIMULATED_PORTS, ask
from .keyboard import ENTER, Keyboard

POLL = 0.03  # [s]
QUIT = "q"
DIRECTIONS = (("back", "forward"), ("right", "left"), ("down", "up"))  # Along x, y and z.


def require_hands(port: str) -> None:
    if port in SIMULATED_PORTS:
        raise InputError(f"The arm is moved by hand here, which the port {port} does not allow.")


def require_yes(question: str) -> None:
    if ask(f"{question} [y/N]").lower() not in ("y", "yes"):
        raise InputError("Not confirmed; nothing was changed.")


def await_key(keyboard: Keyboard, keys: Collection[str], watch: Callable[[], str]) -> str:
    """Show what `watch` returns, again and again, until one of `keys` or q is pressed."""
    keyboard.keys(0)  # A press from before the question is no answer to it.
    while True:
        pressed = keyboard.keys(POLL)
        keyboard.show(watch())
        for key in pressed:
            if key in keys or key == QUIT:
                return key


def choose(
    keyboard: Keyboard, text: str, keys: Collection[str], watch: Callable[[], str] = str
) -> str:
    """Say `text`, and return which of `keys` is pressed. Raises InputError if they give up."""
    keyboard.say(text)
    key = await_key(keyboard, keys, watch)
    if key == QUIT:
        raise InputError("Given up; nothing was saved.")
    return key


def instruct(
    keyboard: Keyboard, text: str, watch: Callable[[], str] = str, key: str = ENTER
) -> None:
    """Say `text` and wait for `key`. Raises InputError if the person gives up instead."""
    choose(keyboard, text, [key], watch)


def confirm_release(keyboard: Keyboard) -> None:
    text = "The arm is holding, and will fall when released. Support it, then press r."
    instruct(keyboard, text, key="r")


def has_torque(reading: Reading) -> bool:
    """Whether any joint holds. After a fault some may, though the arm is not enabled."""
    return reading.enabled or bool((reading.setpoint != reading.angles).any())


def make_limp(arm: Arm, keyboard: Keyboard) -> None:
    """Release the arm, once the person supports it."""
    if has_torque(arm.read()):
        confirm_release(keyboard)
        arm.release()


def sound_angles(arm: Arm) -> Floats:
    """The angles [rad], or SafetyStop if the device reports a fault."""
    reading = arm.read()
    if reading.faults:
        raise SafetyStop(reading.faults[0])
    return reading.angles


def direction(vector: Floats) -> str:
    """The word for the base axis that `vector` lies nearest to."""
    axis = int(abs(vector).argmax())
    return DIRECTIONS[axis][bool(vector[axis] > 0)]


def place_in_words(point: Floats) -> str:
    """A point in the base frame [m], as in "21.0 cm forward, 5.2 cm left, 10.0 cm up"."""
    return ", ".join(
        f"{abs(value) * 100:.1f} cm {words[value >= 0]}"
        for value, words in zip(point.round(3).tolist(), DIRECTIONS, strict=True)
    )
