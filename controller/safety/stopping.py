"""Leaving an arm holding after a run, with no servo pushing on anything."""

import numpy as np

from ..arm import Arm
from ..arrays import Flags, Floats
from ..errors import Cause, SafetyStop
from .joint_watch import DRAG_TIME, STALL_TIME
from .supervisor import Supervisor

# A joint with one of these pushes on something, so its setpoint goes to its angle.
PUSHING = (Cause.STALL, Cause.OVERLOAD)
# With one of these its angle cannot be trusted. Its setpoint stays, and its torque is lowered.
UNTRUSTED = (Cause.ENCODER_JUMP, Cause.ENCODER_STALE, Cause.ENCODER_FROZEN, Cause.WRONG_WAY)


def leave_holding(arm: Arm, supervisor: Supervisor, sag: Floats) -> None:
    """Freeze the setpoint, and ease each joint that is at fault or soon shows that it is.

    A stall takes time to show, and another fault may end the run first. So the arm is watched
    until every joint has caught up or been eased. `sag` is how gravity bends each joint [rad].
    """
    clock = arm.clock
    deadline = clock.now() + DRAG_TIME + STALL_TIME
    eased = np.zeros(len(sag), dtype=bool)
    while True:
        try:
            arm.hold()
            supervisor.watch(arm.read())
            eased |= _ease(arm, supervisor, sag, ~eased)
            doubtful = supervisor.trailing()
        except SafetyStop:
            # With the link gone the device holds by itself. Only a jam is worth waiting for.
            doubtful = supervisor.trailing() & supervisor.still()
        if not (doubtful & ~eased).any() or clock.now() >= deadline:
            return
        clock.sleep_until(clock.now() + arm.spec.period)


def _ease(arm: Arm, supervisor: Supervisor, sag: Floats, candidates: Flags) -> Flags:
    """Weaken or relax those of the `candidates` that need it, and return them."""
    untrusted = supervisor.blamed_for(UNTRUSTED) & candidates
    # An obstacle also holds back joints by too little for a stall.
    pushing = supervisor.blamed_for(PUSHING) | supervisor.held_up(sag)
    pushing &= candidates & ~untrusted
    if untrusted.any():
        arm.weaken(untrusted)
    if pushing.any():
        arm.hold(relax=pushing)
    return untrusted | pushing
