"""Every scripted fault on every driver, through the loop, against the table in the manual."""

from contextlib import suppress

import numpy as np
import pytest
from msgspec.structs import replace
from places import ROOT

from armlet.controller.arm import RIGHT, STAY
from armlet.controller.drivers.connect import connect
from armlet.controller.errors import Cause, SafetyStop
from armlet.controller.loop import Loop
from armlet.sim.mock.devices import make_device, mock_calibrated
from armlet.sim.mock.faults import KINDS, ON_A_JOINT
from armlet.sim.mock.link import MockLink
from armlet.sim.plant import Plant

DRIVERS = ("pico", "feetech", "dynamixel")
MANUAL = ROOT / "docs" / "hardware-in-the-loop.md"
# Rows of: fault, what it does, an outcome for each driver.
DOCUMENTED = {
    (row[0].strip("`"), driver): outcome
    for line in MANUAL.read_text(encoding="utf-8").splitlines()
    if len(row := [cell.strip() for cell in line.split("|")[1:-1]]) == 5
    for driver, outcome in zip(DRIVERS, row[2:], strict=True)
}
JOINT, NAME = 2, "upper_roll"
FULL_SPEED = np.array([STAY, STAY, RIGHT, STAY, STAY, STAY, STAY]), 0.04
TICKS = 40
# The longest that the setpoint may go on moving [s].
FREEZES_WITHIN = {"jam": 0.5, "encoder-freeze": 0.5, "reverse": 1.0, "hidden-turn": 0.5}
FREEZES_WITHIN["voltage"] = 0.3
SAG = {"voltage": 0.1}  # A weak supply makes Feetech servos soft [rad].


def rig(desk7, driver, seed=0):
    spec = mock_calibrated(replace(desk7, driver=replace(desk7.driver, kind=driver)))
    plant = Plant(spec, "batched", seed)
    plant.place(spec.column("home") - 1.0 * (np.arange(7) == JOINT))
    link = MockLink(make_device(plant), seed=seed)
    return connect(spec, link), link, plant


def idle(link, seconds):
    link.clock.sleep_until(link.clock.now() + seconds)
    link.wire.idle(link.clock.now())
    link.device.plant.advance(link.clock.now())


def suffer(arm, link, fault, after):
    """Drive one joint at full speed; return the fault, and when it and the last step came."""
    plant, start, last_step = link.device.plant, None, None
    with suppress(SafetyStop), Loop(arm) as loop:
        for tick in range(TICKS):
            if tick == after:
                idle(link, 0.02)
                link.inject(fault)
                start = last_step = link.clock.now()
            before = plant.goal.copy()
            loop.tick(lambda _: FULL_SPEED)
            if (plant.goal != before).any():
                last_step = link.clock.now()
        loop.wait(0.5)
        return None, None
    return loop.supervisor.fault, last_step - start


@pytest.mark.parametrize("after", [0, 15], ids=["starting", "moving"])
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("kind", KINDS)
def test_ends_in_the_documented_state(desk7, kind, driver, after):
    arm, link, plant = rig(desk7, driver)
    start = plant.angles.copy()
    options = f"joint={NAME}" if kind in ON_A_JOINT else "share=0.1" * ("share" in KINDS[kind])
    fault, froze = suffer(arm, link, f"{kind}:{options}", after)
    outcome = DOCUMENTED[kind, driver]
    all_fall = outcome.endswith(", falls")
    idle(link, 10 if all_fall else 1.8)
    pose = plant.angles.copy()
    idle(link, 5)
    assert plant.angles == pytest.approx(pose, abs=0.003)
    if all_fall:
        assert plant.contacts(np.ones(3)).table[0]
    else:
        assert np.delete(pose - start, JOINT) == pytest.approx(0, abs=SAG.get(kind, 0.04))

    if outcome == "carries on":
        assert fault is None
        reading = arm.read()
        assert reading.setpoint[JOINT] - start[JOINT] == pytest.approx(TICKS * 0.04, abs=0.003)
        assert plant.goal[JOINT] == pytest.approx(reading.goal[JOINT], abs=0.003)
        assert plant.powered.all()
        return
    causes, state = outcome.split(", ")
    assert f"`{fault.cause.name}`" in causes
    if kind == "reverse" and not after:
        assert fault.cause is Cause.WRONG_WAY
    assert fault.joint == NAME or kind not in ON_A_JOINT
    assert plant.powered.sum() == {"holds": 7, "that joint falls": 6, "falls": 0}[state]
    assert froze <= FREEZES_WITHIN.get(kind, 3 * arm.spec.period)
    if kind == "jam":
        assert abs(plant.load()[JOINT]) < 0.05
    if kind == "hidden-turn":
        assert abs(plant.load()[JOINT]) <= 0.25


def test_a_turn_hidden_before_the_run_is_cleared_as_the_arm_is_enabled(desk7):
    arm, link, plant = rig(desk7, "feetech")
    link.inject(f"hidden-turn:joint={NAME}")
    pose = plant.angles.copy()
    with Loop(arm) as loop:
        loop.wait(1)
    assert plant.angles == pytest.approx(pose, abs=0.04)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_lost_link_is_reported_within_three_ticks(desk7, driver):
    arm, link, _ = rig(desk7, driver)
    arm.enable()
    link.inject("unplug")
    start = link.clock.now()
    with pytest.raises(SafetyStop) as stop:
        arm.read()
    assert stop.value.fault.cause is Cause.LINK_LOST
    assert link.clock.now() - start <= 3 * arm.spec.period


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("kind", ["brown-out", "estop", "unplug", "voltage"])
def test_only_a_new_loop_rearms_once_the_cause_has_gone(desk7, kind, driver):
    arm, link, plant = rig(desk7, driver)
    assert suffer(arm, link, f"{kind}:for=0.4", 5)[0]
    idle(link, 1)
    powered = plant.powered.copy()
    idle(link, 5)
    assert (plant.powered == powered).all()
    pose = plant.angles.copy()
    with Loop(arm) as loop:
        loop.wait(1)
        assert plant.angles == pytest.approx(pose, abs=0.03)
        assert loop.move_to(arm.spec.column("home"))


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_new_host_takes_over_a_killed_hosts_arm_without_moving_it(desk7, driver):
    arm, link, plant = rig(desk7, driver)
    loop = Loop(arm)
    with loop:
        for _ in range(10):
            loop.tick(lambda _: FULL_SPEED)
        goal = plant.goal.copy()
        idle(link, 0.25)  # As after kill -9: no hold, no goodbye.
        if driver == "pico":
            arm.step(*FULL_SPEED)  # A step that was stuck on its way.
        assert plant.goal == pytest.approx(goal, abs=1e-9)
        idle(link, 2)
        pose = plant.angles.copy()
        with Loop(connect(arm.spec, link)) as second:
            second.wait(1)
    assert plant.angles == pytest.approx(pose, abs=0.003)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_same_seed_gives_the_same_run(desk7, driver):
    ends = []
    for _ in range(2):
        arm, link, plant = rig(desk7, driver, seed=3)
        suffer(arm, link, "corrupt:share=0.1", 0)
        ends.append((link.clock.now(), link.wire.damaged, plant.angles.tolist()))
    assert ends[0] == ends[1]
    assert ends[0][1] > 0
