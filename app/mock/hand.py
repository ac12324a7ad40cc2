"""A hand that moves a mock's limp arm as typed commands say. See docs/hardware-in-the-loop.md."""

import math
from collections.abc import Callable

import numpy as np

from ...controller.arrays import Floats
from ...controller.errors import InputError
from ...sim.plant import Plant
from ..bringup.by_hand import place_in_words
from ..bringup.calibration.refine import contact_ball
from .poses import pose_for

PACE = 2.5  # Of the joint that has furthest to go [rad/s].
LONGEST_STRIDE = 0.1  # A mock that was held up for longer does not make up for it [s].
COMMANDS = {
    "zero": "Hold the zero pose.",
    "home": "Hold the home pose.",
    "rest": "Lay the arm down in its rest pose.",
    "turn JOINT DEGREES": "Turn one joint. In place of DEGREES, max and min are its two stops.",
    "tip X Y Z [TILT [ROLL]]": "Hold the tip there [m], TILT degrees from straight down.",
    "touch X Y [TILT [ROLL]]": "Put the end of the tool on the table there.",
    "let go": "Let the arm fall.",
    "where": "Say where the arm truly is.",
    "help": "List these commands.",
}
USAGE = {usage.split()[0]: usage for usage in COMMANDS}


class Hand:
    """Obeys each line that `next_line` gives (None if there is none yet), one after another.

    Every line but a blank one gets one answer through `say`, once it has been carried out. The hand
    goes straight from pose to pose, through whatever is in the way, and then keeps hold.
    """

    def __init__(
        self, plant: Plant, next_line: Callable[[], str | None], say: Callable[[str], None]
    ) -> None:
        self._plant = plant
        self._next_line = next_line
        self._say = say
        self._destination: Floats | None = None  # [rad]
        self._time = 0.0  # [s]

    def advance(self, now: float) -> None:
        """Carry on up to `now` [s]."""
        seconds = min(now - self._time, LONGEST_STRIDE)
        self._time = now
        try:
            if self._destination is not None:
                self._move(self._destination, seconds)
            elif words := (self._next_line() or "").split():
                self._obey(words[0].lower(), words[1:])
        except InputError as error:
            self._destination = None
            self._say(f"Not done. {error}")

    def _move(self, destination: Floats, seconds: float) -> None:
        plant = self._plant
        self._require_limp()
        plant.advance(self._time)
        remaining = destination - plant.angles
        furthest = np.abs(remaining).max()
        if furthest > PACE * seconds:
            plant.place(plant.angles + remaining * (PACE * seconds / furthest))
        else:
            plant.place(destination)
            self._destination = None
            self._say(f"Done. {self._whereabouts()}")

    def _require_limp(self) -> None:
        if self._plant.powered.any():
            raise InputError("Torque is on, so the arm resists. `armlet park` switches it off.")

    def _obey(self, verb: str, words: list[str]) -> None:
        plant = self._plant
        match verb, words:
            case "help", _:
                self._say("\n".join(f"{usage:24} {text}" for usage, text in COMMANDS.items()))
            case "where", []:
                plant.advance(self._time)
                self._say(self._whereabouts())
            case "let", [word] if word.lower() == "go":
                plant.advance(self._time)
                plant.let_go()
                self._say("Done. Nothing but its servos holds the arm.")
            case _:
                destination = self._pose(verb, words)
                self._require_limp()
                self._destination = destination

    def _pose(self, verb: str, words: list[str]) -> Floats:
        spec = self._plant.spec
        stops = self._plant.supports.stops
        match verb, words:
            case "zero", []:
                return np.clip(0.0, spec.column("lower"), spec.column("upper"))
            case "home", []:
                return spec.column("home")
            case "rest", []:
                return np.clip(spec.rest, stops[0], stops[1])
            case "turn", [name, angle]:
                if name not in spec.names:
                    raise InputError(f"The joints are {', '.join(spec.names)}; not {name!r}.")
                joint = spec.names.index(name)
                pose = self._plant.angles.copy()
                pose[joint] = self._joint_angle(joint, angle)
                return pose
            case "tip", [x, y, z, *attitude] if len(attitude) <= 2:
                point = [_number(x), _number(y), _number(z)]
                return self._holding(np.array(spec.tool.xyz), np.array(point), attitude)
            case "touch", [x, y, *attitude] if len(attitude) <= 2:
                centre, radius = contact_ball(spec)
                point = [_number(x), _number(y), spec.table.height + radius]
                return self._holding(np.array(centre), np.array(point), attitude)
        if verb in USAGE:
            raise InputError(f"Write it as: {USAGE[verb]}")
        raise InputError(f"There is no command {verb!r}. Choose from: {', '.join(COMMANDS)}.")

    def _joint_angle(self, joint: int, word: str) -> float:
        lower, upper = self._plant.supports.stops[:, joint].tolist()
        if word.lower() in ("min", "max"):
            return lower if word.lower() == "min" else upper
        angle = math.radians(_number(word))
        if not lower <= angle <= upper:
            raise InputError(
                f"The stops of {self._plant.spec.names[joint]} are at {math.degrees(lower):.1f}° "
                f"and {math.degrees(upper):.1f}°; min and max go there."
            )
        return angle

    def _holding(self, held: Floats, point: Floats, attitude: list[str]) -> Floats:
        plant = self._plant
        if np.abs(point).max() > plant.simulator.chain.reach + max(plant.spec.joints[0].xyz):
            raise InputError("That point is out of the arm's reach. Lengths are in metres.")
        tilt = math.radians(_number(attitude[0])) if attitude else None
        roll = self._joint_angle(-1, attitude[1]) if attitude[1:] else None
        return pose_for(plant.simulator.shapes, plant.angles, held, point, tilt, roll)

    def _whereabouts(self) -> str:
        plant = self._plant
        degrees = " ".join(str(round(angle)) for angle in np.degrees(plant.angles).tolist())
        return f"The joints are at {degrees} degrees, and the tip is {place_in_words(plant.tip)}."


def _number(word: str) -> float:
    try:
        if math.isfinite(number := float(word)):
            return number
    except ValueError:
        pass
    raise InputError(f"{word!r} is not a number. Write numbers as in 0.25, with spaces between.")
