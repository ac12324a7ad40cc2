"""Saving targets by guiding the limp arm's tip to them."""

from pathlib import Path

from ...controller.arm import Arm
from ...controller.arrays import Floats
from ...controller.errors import InputError
from ...controller.files import write_atomically, write_new
from ...controller.geometry.kinematics import Chain
from ...controller.geometry.workspace import check_targets
from ..drive.motion_watch import MotionWatch
from .by_hand import QUIT, await_key, make_limp, place_in_words, sound_angles
from .keyboard import ENTER, Keyboard

UNDO = "u"


def teach(arm: Arm, keyboard: Keyboard, path: Path) -> int:
    """Write a new CSV file of targets [m], after each one, and return how many it holds."""
    chain, rows, write = Chain(arm.spec), ["x,y,z"], write_new

    def tip() -> Floats:
        return chain.tip(sound_angles(arm)).round(4) + 0.0

    make_limp(arm, keyboard)
    keyboard.say("Guide the tip by hand. Enter saves a target, u takes the last back, q ends.")
    while (key := await_key(keyboard, (ENTER, UNDO), lambda: place_in_words(tip()))) != QUIT:
        if key == ENTER:
            point = tip()
            try:
                check_targets(arm.spec, point[None], lambda _: "Not saved: that point")
            except InputError as error:
                keyboard.say(str(error))
                continue
            rows.append(",".join(f"{value:.4f}" for value in point))
            confirmation = f"Target {len(rows) - 1}: {rows[-1]}"
        elif len(rows) > 1:
            confirmation = f"Took back {rows.pop()}"
        else:
            continue
        with MotionWatch(moved=True):
            write(path, "".join(f"{row}\n" for row in rows).encode())
        write = write_atomically
        keyboard.say(confirmation)
    return len(rows) - 1
