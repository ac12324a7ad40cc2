"""Moving one joint at a time from the keyboard, under the guard."""

import math

from ...controller import arm
from ...controller.loop import Loop
from . import keyboard as keys
from .by_hand import QUIT

MOVES = {keys.LEFT: arm.LEFT, "a": arm.LEFT, keys.RIGHT: arm.RIGHT, "d": arm.RIGHT}
CHOICES = {keys.UP: -1, "w": -1, keys.DOWN: 1, "s": 1}
FACTORS = {"+": 2.0, "=": 2.0, "-": 0.5}
HELP = "Up/down or 1-9 choose a joint, left/right turn it, +/- change the step, q ends."


def jog(loop: Loop, keyboard: keys.Keyboard) -> None:
    """Run until q is pressed. Presses are never queued, so letting go stops the setpoint."""
    names, control = loop.spec.names, loop.spec.control
    joint, size, said = 0, max(control.max_step / 4, control.min_step), None
    keyboard.say(HELP)
    while QUIT not in (pressed := keyboard.keys(0)):
        action = loop.stay.copy()
        for key in pressed:
            if key.isdecimal() and 1 <= int(key) <= len(names):
                joint = int(key) - 1
            joint = (joint + CHOICES.get(key, 0)) % len(names)
            size = min(max(size * FACTORS.get(key, 1), control.min_step), control.max_step)
            action[joint] = MOVES.get(key, action[joint])
        tick = loop.tick(lambda _: (action, size))  # noqa: B023
        if (action != arm.STAY).any() and tick.blocked != said and (said := tick.blocked):
            keyboard.say(f"Held back: {said}.")
        x, y, z = loop.tip
        keyboard.show(
            f"{joint + 1} {names[joint]} {math.degrees(tick.reading.angles[joint]):+.1f}°  "
            f"step {math.degrees(size):.2f}°  tip {x:.3f} {y:.3f} {z:.3f}"
        )
