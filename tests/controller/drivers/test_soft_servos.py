"""Feetech servos as owners have them: soft, sticky, and counting turns in secret."""

from contextlib import suppress

import numpy as np
import pytest
from bus_rig import Rig, bus_spec
from msgspec.structs import replace

from armlet import Loop, Reacher, SafetyStop, load_policy
from armlet.app.evaluate.playing import play
from armlet.app.evaluate.problems import as_problems, draw_problems
from armlet.controller.drivers.bus import feetech as sts
from armlet.controller.drivers.bus.arm import BusArm
from armlet.sim.mock.kit import Kit

KITS = [Kit(volts, gain) for volts in (5.0, 7.4, 12.0) for gain in (16, 32)]
STRETCHED = np.array([0.0, 1.0, -1.0, 0.0, 0.0])
PAN = np.array([2, 1, 1, 1, 1])
every_kit = pytest.mark.parametrize("kit", KITS, ids=lambda kit: f"{kit.volts}V-{kit.gain}")


@pytest.mark.parametrize(
    ("kit", "sag", "torque"),
    [(Kit(5.0, 16), 0.167, 2.26), (Kit(7.4, 16), 0.113, 3.34), (Kit(12.0, 32), 0.022, 8.51)],
)
def test_stiffness_and_torque_come_from_the_servos(kit, sag, torque):
    rig = Rig("feetech", kit=kit)
    servo = BusArm(rig.spec, rig).spec.servo
    assert servo.sag[1] == pytest.approx(sag, abs=0.001)
    assert servo.torque[1] == pytest.approx(torque, abs=0.01)


def test_identified_timing_is_kept_and_a_stale_sag_is_not():
    spec = bus_spec("feetech")
    rig = Rig(replace(spec, servo=replace(spec.servo, lag=(0.07,) * 5, sag=(0.01,) * 5)))
    servo = BusArm(rig.spec, rig).spec.servo
    assert servo.lag == (0.07,) * 5
    assert servo.sag[1] > 0.16


def test_an_unknown_model_keeps_the_arm_files_figures_and_trips_under_its_cap():
    rig = Rig("feetech")
    for servo in rig.servos.values():
        servo.preset(sts.MODEL, 2825)
    arm = rig.holding()
    assert arm.spec.servo == rig.spec.servo
    assert arm.read().feedforward is None
    assert rig.servos[2][sts.OVERLOAD_TORQUE] == 60


@every_kit
def test_a_stretched_arm_rests_on_its_setpoint(kit):
    rig = Rig("feetech", kit=kit)
    with Loop(rig.holding()) as loop:
        assert loop.move_to(STRETCHED, 0.8)
        loop.wait(0.5)
    np.testing.assert_allclose(rig.plant.angles, STRETCHED, atol=0.022)


@every_kit
def test_targets_settle_from_the_rest_pose(kit):
    rig = Rig("feetech", kit=kit)
    targets = draw_problems(rig.spec, 6, 0) + as_problems(np.array([[0.3, 0.1, 0.012]]))
    with Loop(BusArm(rig.spec, rig)) as loop:
        endings = [each.ending for each in play(loop, rig.plant, load_policy("so101"), targets)]
    assert endings == ["success"] * 7


def test_an_unlisted_payload_is_learned_and_is_no_fault():
    spec = bus_spec("feetech")
    rig = Rig(replace(spec, tool=replace(spec.tool, payload=0.1)))
    with Loop(BusArm(spec, rig)) as loop:
        assert Reacher(loop, load_policy("so101")).reach((0.42, 0.0, 0.15)).reached
        loop.wait(6)
    assert loop.observer.softness[1] == pytest.approx(1.5, abs=0.15)


def test_only_joints_that_bear_no_weight_get_a_lower_gain_and_only_until_a_restart():
    rig = Rig("feetech", kit=Kit(7.4, 32))
    rig.holding()
    assert [rig.servos[number][sts.GAIN] for number in range(1, 7)] == [16, 32, 32, 32, 16, 32]
    rig.device.reboot(rig.clock.now())
    assert {servo[sts.GAIN] for servo in rig.servos.values()} == {32}


@pytest.mark.parametrize("turns", [-1, 1])
@pytest.mark.parametrize("joint", [0, 1])
def test_a_turn_counted_while_limp_moves_nothing(joint, turns):
    rig = Rig("feetech")
    rig.device.hide_turns(joint, turns)
    rig.run(rig.holding(), 10)
    np.testing.assert_allclose(rig.plant.angles, rig.spec.column("home"), atol=0.015)


@pytest.mark.parametrize("seconds", [1.5, 5.0], ids=["pushing", "tripped"])
def test_a_servo_left_pushing_at_its_stop_is_taken_over(seconds):
    rig = Rig("feetech")
    rig.holding().close()
    rig.device.hide_turns(0, 1)
    rig.wait(seconds)
    assert abs(rig.plant.angles[0]) > 1.9
    with Loop(BusArm(rig.spec, rig)) as loop:
        assert loop.move_to(rig.spec.column("home"))
    assert abs(rig.plant.angles[0]) < 0.02


def test_a_servo_that_will_not_forget_its_turn_is_left_too_weak_to_push():
    rig = Rig("feetech")
    rig.device.hide_turns(0, 1)
    rig.on_request = lambda data: b"" if data[4] == sts.CLEAR_TURNS else data
    rig.plant.place(rig.spec.column("home"))
    arm = BusArm(rig.spec, rig)
    with pytest.raises(SafetyStop, match="shoulder_pan: moved the wrong way"), Loop(arm) as loop:
        loop.wait(2)
    rig.wait(60)
    assert abs(rig.plant.load()[0]) <= 0.051


def test_the_next_run_has_its_full_torque_again():
    rig = Rig("feetech")
    arm = rig.holding()
    arm.weaken(np.array([True, True, False, False, False]))
    assert [rig.servos[number][sts.TORQUE_CAP] for number in (1, 3)] == [50, 700]
    assert rig.run(arm, 20).enabled
    np.testing.assert_allclose(rig.plant.angles, rig.spec.column("home"), atol=0.015)
    arm.enable()
    assert {rig.servos[number][sts.TORQUE_CAP] for number in range(1, 6)} == {700}


@every_kit
def test_a_blocked_servo_eases_by_itself_when_the_host_dies(kit):
    rig = Rig("feetech", kit=kit)
    arm = rig.holding()
    rig.plant.jammed[0] = True
    rig.run(arm, 4, action=PAN, size=0.04)
    rig.wait(0.5)
    assert rig.plant.load()[0] > 0.4
    rig.wait(2.5)
    assert rig.plant.load()[0] <= 0.2


@every_kit
def test_holding_a_payload_at_full_stretch_trips_nothing(kit):
    spec = bus_spec("feetech")
    rig = Rig(replace(spec, tool=replace(spec.tool, payload=0.1)), kit=kit)
    rig.plant.place(rig.spec.column("home"))
    with Loop(BusArm(spec, rig)) as loop:
        loop.move_to(STRETCHED)
        loop.wait(5)
    assert not any(servo[sts.ERRORS] for servo in rig.servos.values())


@every_kit
@pytest.mark.parametrize(("joint", "action"), [(0, 2), (1, 0), (1, 2)])
def test_a_jam_ends_the_run_within_the_documented_time(kit, joint, action):
    rig = Rig("feetech", kit=kit)
    move = np.where(np.arange(5) == joint, action, 1), 0.04
    with suppress(SafetyStop), Loop(rig.holding()) as loop:
        for tick in range(30):
            if tick == 10:
                rig.wait(0.02)
                rig.plant.jammed[joint] = True
                start = rig.clock.now()
            loop.tick(lambda _: move)
    assert loop.supervisor.fault.joint == rig.spec.names[joint]
    assert rig.clock.now() - start < 0.4
