"""Setting an arm down, on the table or on itself, until no servo bears its weight.

A servo's torque grows with the distance from its angle to its goal. So moving each goal slowly to
its angle lets the arm sink as it would fall, and ends where it lies with torque off.
"""

import numpy as np

from ..arm import STAY
from ..arrays import Flags, Floats, Ints
from ..loop import Loop
from ..safety.envelope import widest_play
from ..servos.model import FRICTION, Figures
from ..tick import Tick
from .motion import Motion

SLACK = 0.0025  # A goal this near its angle asks for no torque to speak of [rad].
STILL_TIME = 0.5  # [s]
PAST_LIMIT = 0.15  # How far beyond its limit a joint may be left to sink onto its stop [rad].


class LieDown(Motion):
    """Lowers an arm that hangs still."""

    touching = True

    def __init__(self, loop: Loop) -> None:
        super().__init__(loop)
        self._unloaded = _unloaded_offset(loop)
        self._still_ticks = 0
        self._asked = loop.stay

    def decide(self, observed: Floats) -> tuple[Ints, float]:
        return _sink(self.loop, self._unloaded)

    def review(self, tick: Tick) -> None:
        at_rest = (tick.sent == STAY).all() and self.loop.supervisor.still().all()
        self._still_ticks = self._still_ticks + 1 if at_rest else 0
        self._asked = tick.asked

    @property
    def over(self) -> bool:
        return self._still_ticks * self.loop.spec.period >= STILL_TIME

    @property
    def lies(self) -> bool:
        """Whether the arm may be released: the guard holds back no joint that could still sink."""
        return self.over and bool(((self._asked == STAY) | _rests_on_its_stop(self.loop)).all())


def _unloaded_offset(loop: Loop) -> Floats | None:
    """Each angle less its goal with no load [rad]; None where that is 0, as on a bus servo.

    A PWM servo steers by a sensor of its own, which differs a little from the encoder.
    """
    reading = loop.reading
    if reading.load is not None:
        return None
    sag = loop.observer.sag
    play = widest_play(Figures.of(loop.spec))
    return reading.angles - reading.goal - sag - np.sign(_gravity(loop)) * play


def _gravity(loop: Loop) -> Floats:
    return loop.chain.gravity_torque(loop.observer.frames)


def _sink(loop: Loop, unloaded: Floats | None) -> tuple[Ints, float]:
    reading = loop.reading
    gravity = _gravity(loop)
    strain = reading.angles - reading.goal - (0.0 if unloaded is None else unloaded)
    downhill = strain * gravity > 0
    if unloaded is None:
        # A moving joint trails its goal, so only a still one shows that it is being pushed up.
        yields = downhill | loop.supervisor.still()
    else:
        yields = downhill & (np.abs(gravity) > FRICTION * Figures.of(loop.spec).torque)
    moves = np.sign(strain).astype(int) * (yields & (np.abs(strain) > SLACK))
    return STAY + moves, float(np.abs(strain * moves).max())


def _rests_on_its_stop(loop: Loop) -> Flags:
    """Which joints are at a limit, with a `rest` angle that lies a little beyond it."""
    spec = loop.spec
    limited = spec.rest.clip(spec.column("lower"), spec.column("upper"))
    return (limited != spec.rest) & (np.abs(spec.rest - loop.reading.angles) < PAST_LIMIT)
