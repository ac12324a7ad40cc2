"""Runs on the mock. Given --armlet-port and --armlet-arm, the gentle tests run on a real arm."""

import numpy as np
import pytest

from armlet.controller.errors import Cause, SafetyStop
from armlet.controller.loop import Loop

NUDGE = 0.1  # [rad]


@pytest.mark.armlet_gentle
def test_readings_are_steady_and_sound(armlet_rig):
    readings = [armlet_rig.arm.read() for _ in range(20)]
    assert not any(reading.faults for reading in readings)
    assert np.ptp([reading.angles for reading in readings], axis=0).max() < 0.01


@pytest.mark.armlet_gentle
def test_enabling_does_not_jump(armlet_rig):
    start = armlet_rig.arm.read().angles
    with Loop(armlet_rig.arm) as loop:
        loop.wait(1.0)
    assert loop.reading.angles == pytest.approx(start, abs=0.05)


@pytest.mark.armlet_gentle
def test_each_joint_follows_a_nudge_towards_home(armlet_rig):
    with Loop(armlet_rig.arm) as loop:
        start = loop.reading.setpoint
        ways = np.where(loop.spec.column("home") >= start, NUDGE, -NUDGE)
        for joint, nudge in enumerate(np.diag(ways)):
            before = loop.reading
            loop.move_to(start + nudge)
            led = (loop.reading.setpoint - before.setpoint)[joint]
            assert (loop.reading.angles - before.angles)[joint] == pytest.approx(led, abs=0.04)
            loop.move_to(start)


def test_a_pulled_cable_leaves_the_arm_holding(armlet_rig):
    armlet_rig.inject("unplug:at=0.3")
    with pytest.raises(SafetyStop) as stop, Loop(armlet_rig.arm) as loop:
        loop.move_to(loop.spec.column("home"))
    assert stop.value.fault.cause is Cause.LINK_LOST
    assert armlet_rig.plant.powered.all()
