"""Finding each joint's zero, sign and travel while a person moves the limp arm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ....controller.arrays import Floats
from ....controller.description.spec import ArmSpec
from ....controller.drivers.encoders import COUNT, TURN, Encoders
from ....controller.errors import InputError
from ....controller.geometry.collision import Shapes
from ..by_hand import direction, instruct, place_in_words
from ..keyboard import Keyboard
from .joint_fit import JointFit

TRIES = 3
LEAST_TRAVEL = 0.5  # Of a joint's range in the arm file.
ZERO_DOUBT = math.radians(25)  # How far the held pose and the stops may disagree.
MAX_STRIDE = TURN // 4  # No hand turns a joint further between two polls [counts].
LEVER = 0.1  # Of the reach: with a shorter lever, a joint is described by its turn.
BURIED = 0.03  # No true pose has a link this far below the table [m].
MIRRORED = 0.7  # Rest angles this far from zero, on opposite sides, mean a wrong sign [rad].
SEEN_FROM = {"forward": "the front", "back": "behind", "up": "above", "down": "below"}

ReadCounts = Callable[[], Sequence[int]]  # One value per joint.


class Unwrapper:
    """Each servo's counts, going on past the 0/4095 seam."""

    def __init__(self, read_counts: ReadCounts) -> None:
        self._read = read_counts
        self.counts: Floats = np.array(read_counts(), dtype=float)

    def poll(self) -> str:
        change = (self._read() - self.counts + TURN / 2) % TURN - TURN / 2
        if abs(change).max() > MAX_STRIDE:  # Damage on the wire does not repeat.
            change = (self._read() - self.counts + TURN / 2) % TURN - TURN / 2
        self.counts = self.counts + change
        return "counts: " + " ".join(f"{value % TURN:4.0f}" for value in self.counts)


class GuidedCalibration:
    def __init__(self, spec: ArmSpec, read_counts: ReadCounts, keyboard: Keyboard) -> None:
        self.spec, self.keyboard = spec, keyboard
        self.shapes = Shapes(spec)
        self.chain = self.shapes.chain
        self.pose = np.clip(0.0, spec.column("lower"), spec.column("upper"))
        self.frames = self.chain.frames(self.pose)
        self.unwrapper = Unwrapper(read_counts)

    def run(self) -> list[JointFit]:
        self.keyboard.say("Nothing will move by itself. Left and right are the arm's own. q quits.")
        self._ask(f"Hold the arm in its zero pose, then press Enter:\n{self._describe(self.pose)}")
        held = self.unwrapper.counts
        self.keyboard.say("Now each joint's travel. Bend the others to keep clear of the table.")
        fits = [self._joint(index, held[index]) for index in range(len(held))]

        rest = self._rest(fits)

        def tip() -> str:
            self.unwrapper.poll()
            return f"tip: {place_in_words(self.chain.tip(self._angles(fits)))}"

        check = "Move the tip left and right, up and down. Does this follow it? y saves, q quits."
        instruct(self.keyboard, check, tip, key="y")
        return [replace(fit, rest=float(angle)) for fit, angle in zip(fits, rest, strict=True)]

    def _ask(self, text: str) -> None:
        instruct(self.keyboard, text, self.unwrapper.poll)

    def _angles(self, fits: list[JointFit]) -> Floats:
        return Encoders(self.spec, fits).angles(self.unwrapper.counts)

    def _describe(self, pose: Floats) -> str:
        tip = self.chain.tip(pose)
        points = [*self.chain.origins(self.chain.frames(pose)).T, tip]
        names, lines, start = [*self.spec.names, "the tip"], [], 0
        for end in range(1, len(points)):
            if np.linalg.norm(link := points[end] - points[start]) > 1.5 * LEVER * self.chain.reach:
                lines.append(f"  from {names[start]} to {names[end]} points {direction(link)}")
                start = end
        return "\n".join([*lines, f"  the tip is {place_in_words(tip)} from the base's origin"])

    def _positive_way(self, index: int) -> str:
        motion = self.chain.jacobian(self.frames)[:, index]
        if np.linalg.norm(motion) > LEVER * self.chain.reach:
            return f"so that the tip starts to move {direction(motion)}"
        side = direction(self.chain.axes(self.frames)[:, index])
        return f"anticlockwise as seen from {SEEN_FROM.get(side, f'its {side}')}"

    def _joint(self, index: int, held: float) -> JointFit:
        name = self.spec.names[index]
        for _ in range(TRIES):
            way = self._positive_way(index)
            self._ask(f"{name}: from the zero pose turn it {way}, as far as it may go. Enter.")
            upper = self.unwrapper.counts
            self._ask(f"{name}: now as far as it may go the other way. Enter.")
            turned = upper - self.unwrapper.counts
            sign = 1 if turned[index] > 0 else -1
            zero = held - sign * self.pose[index] / COUNT
            ends = float(self.unwrapper.counts[index]), float(upper[index])
            fit = JointFit(float(zero), sign, ends)
            if not (doubt := self._doubt(index, fit, turned)):
                return fit
            self.keyboard.say(doubt)
        raise InputError(f"{doubt} Nothing was saved.")

    def _doubt(self, index: int, fit: JointFit, turned: Floats) -> str | None:
        joint, busiest = self.spec.joints[index], int(abs(turned).argmax())
        expected, (lower, upper) = joint.upper - joint.lower, map(fit.angle, fit.ends)
        if fit.travel < LEAST_TRAVEL * expected:
            turns = f"{math.degrees(fit.travel):.0f}° of its {math.degrees(expected):.0f}°"
            if abs(turned[busiest]) * COUNT > 4 * fit.travel + 0.5:
                other = self.spec.ids[busiest]
                turns += f", while the servo with id {other} turned; check the ids in the arm file"
            return f"Joint {joint.name} turned only {turns}."
        # Short travel may be short at either end, but long travel cannot be short at one.
        allowed = max(expected - fit.travel, 0) + ZERO_DOUBT
        beside = not lower < joint.home < upper
        if beside or max(lower - joint.lower, joint.upper - upper) > allowed:
            return (
                f"Joint {joint.name} went from {math.degrees(lower):.0f}° to "
                f"{math.degrees(upper):.0f}°, where {math.degrees(joint.lower):.0f}° to "
                f"{math.degrees(joint.upper):.0f}° was expected. If the zero pose was off, press q."
            )
        return None

    def _rest(self, fits: list[JointFit]) -> Floats:
        """The measured rest pose, which checks the signs a second time."""
        expected = np.array([joint.rest or 0.0 for joint in self.spec.joints])
        hint = f":\n{self._describe(self.spec.rest)}" if expected.any() else "."
        for _ in range(TRIES):
            self._ask(f"Lower the arm until it lies at rest by itself, then press Enter{hint}")
            rest = self._angles(fits)
            gaps = self.shapes.gaps(self.chain.frames(rest))[self.shapes.table_gaps]
            if (mirrored := rest * expected < -(MIRRORED**2)).any():
                joint = int(mirrored.argmax())
                doubt = f"Joint {self.spec.names[joint]} reads {math.degrees(rest[joint]):.0f}°, "
                doubt += f"and rests at {math.degrees(expected[joint]):.0f}° in the arm file."
            elif gaps.min() < -BURIED:
                doubt = "By these readings the arm is under the table."
            else:
                return rest
            doubt += " If it lies as it should, a joint was turned the wrong way: start again."
            self.keyboard.say(doubt)
        raise InputError(f"{doubt} Nothing was saved.")


def fit_by_hand(spec: ArmSpec, read_counts: ReadCounts, keyboard: Keyboard) -> list[JointFit]:
    """Talk a person through it. Raises InputError if a check fails or they give up."""
    return GuidedCalibration(spec, read_counts, keyboard).run()
