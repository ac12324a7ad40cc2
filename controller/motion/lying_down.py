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

SLACK = 0.0025  # A goal this near its angle asks for no torque to speak of [rad].
STILL_TIME = 0.5  # [s]
MAX_TIME = 30.0  # [s]
PAST_LIMIT = 0.15  # How far beyond its limit a joint may be left to sink onto its stop [rad].


def lie_down(loop: Loop) -> bool:
    """Lower an arm that hangs still. Returns whether it now lies, so that it may be released."""
    unloaded = _unloaded_offset(loop)
    still_ticks = 0
    for _ in range(round(MAX_TIME / loop.spec.period)):
        tick = loop.tick(lambda _: _sink(loop, unloaded), touching=True)
        at_rest = (tick.sent == STAY).all() and loop.supervisor.still().all()
        still_ticks = still_ticks + 1 if at_rest else 0
        if still_ticks * loop.spec.period >= STILL_TIME:
            loop.pause()
            return bool(((tick.asked == STAY) | _rests_on_its_stop(loop)).all())
    loop.pause()
    return False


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
    return loop.chain.gravity_torque(loop.chain.frames(loop.reading.angles))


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
