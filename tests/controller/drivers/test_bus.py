"""The bus driver against the traps that owners of these servos have reported."""

import numpy as np
import pytest
from bus_rig import KINDS, Rig, bus_spec
from msgspec.structs import replace

from armlet import load_arm
from armlet.controller.drivers.bus import dynamixel as x
from armlet.controller.drivers.bus import feetech as sts
from armlet.controller.drivers.bus.arm import BusArm
from armlet.controller.drivers.bus.dialect import READ, SYNC_READ, SYNC_WRITE
from armlet.controller.drivers.encoders import COUNT
from armlet.controller.errors import Cause, InputError, SafetyStop


@pytest.fixture(params=KINDS)
def rig(request):
    return Rig(request.param, spare=[6])


def once(tamper, when=lambda data: True):
    """A hook that tampers with the first data that `when` accepts."""
    done = []

    def hook(data):
        if done or not when(data):
            return data
        done.append(True)
        return tamper(data)

    return hook


def is_goal_write(rig):
    return lambda data: bytes([SYNC_WRITE]) + rig.dialect.span(rig.dialect.goal) in data


def test_opening_and_reading_write_nothing(rig):
    reading = BusArm(rig.spec, rig).read()
    np.testing.assert_allclose(reading.angles, rig.spec.rest, atol=0.003)
    assert not reading.enabled
    assert reading.temperature.tolist() == [30] * 5
    assert reading.voltage == pytest.approx(rig.plant.voltage, abs=0.06)
    assert set(rig.instructions()) == {SYNC_READ}


def test_a_feetech_tick_is_one_read_and_one_write():
    rig = Rig(bus_spec("feetech", "desk7"))
    arm = rig.holding()
    rig.sent, rig.reads = [], 0
    arm.read()
    arm.step(np.full(7, 2), 0.02)
    assert (rig.instructions(), rig.reads) == ([SYNC_READ, SYNC_WRITE], 1)


def test_enabling_does_not_jump_to_a_stale_goal(rig):
    for servo in rig.servos.values():
        servo[rig.dialect.goal] = 100
    arm = BusArm(rig.spec, rig)
    arm.enable()
    reading = rig.run(arm, 10)
    assert reading.enabled
    np.testing.assert_allclose(reading.setpoint, rig.spec.rest, atol=0.003)
    np.testing.assert_allclose(rig.plant.angles, rig.spec.rest, atol=0.01)


def test_torque_stays_off_when_the_first_goal_never_arrives(rig):
    arm, goal = BusArm(rig.spec, rig), is_goal_write(rig)
    for servo in rig.servos.values():
        servo[rig.dialect.goal] = 100
    rig.on_request = lambda data: b"" if goal(data) else data
    with pytest.raises(SafetyStop):
        arm.enable()
    assert not rig.plant.powered.any()


def test_a_run_leaves_the_eeprom_and_the_gripper_alone(rig):
    if rig.dialect.lock:
        for servo in rig.servos.values():
            servo[rig.dialect.lock] = 0  # As LeRobot leaves it.
    before = [bytes(servo.saved) for servo in rig.servos.values()]
    arm = rig.holding()
    rig.run(arm, 3, action=2)
    assert not rig.servos[6][rig.dialect.torque]
    rig.servos[6][rig.dialect.torque] = 1
    arm.release()
    assert rig.servos[6][rig.dialect.torque]
    assert [servo.saved for servo in rig.servos.values()] == before


@pytest.mark.parametrize(
    ("kind", "caps"),
    [
        ("feetech", {sts.TORQUE_CAP: 700, sts.SPEED_CAP: 1304}),
        ("dynamixel", {x.PWM_CAP: 620, x.SPEED_CAP: 83, x.WATCHDOG: 25}),
    ],
)
def test_caps_are_on_by_default(kind, caps):
    rig = Rig(kind, spare=[])
    rig.holding()
    assert all(servo[key] == value for servo in rig.servos.values() for key, value in caps.items())


@pytest.mark.parametrize("killed", [False, True])
def test_a_new_host_takes_over_a_holding_arm_without_sag(rig, killed):
    arm = rig.holding()
    goals = [servo[rig.dialect.goal] for servo in rig.servos.values()]
    tip = rig.plant.tip
    for _ in range(3):
        if not killed:
            arm.close()
        rig.wait(2.0)
        if rig.dialect.watchdog:
            assert rig.servos[1][x.WATCHDOG] == (-1 if killed else 0)
        arm = BusArm(rig.spec, rig)
        arm.enable()
        reading = rig.run(arm, 10)
    assert [servo[rig.dialect.goal] for servo in rig.servos.values()] == goals
    assert np.linalg.norm(rig.plant.tip - tip) < 0.001
    assert rig.run(arm, 5, action=2).setpoint == pytest.approx(reading.setpoint + 0.1)


def test_a_tripped_watchdog_stops_the_run_until_enabled():
    rig = Rig("dynamixel")
    arm = rig.holding()
    rig.wait(1.0)
    arm.step(np.full(5, 2), 0.02)
    reading = arm.read()
    assert [fault.cause for fault in reading.faults] == [Cause.DEADLINES]
    assert not rig.run(arm, 2, action=2).enabled
    arm.enable()
    assert rig.run(arm, 2, action=2).enabled


def test_the_watchdog_rests_while_the_arm_holds():
    rig = Rig("dynamixel")
    arm = rig.holding()
    arm.hold()
    rig.wait(1.0)
    assert rig.run(arm, 2, action=2).enabled
    assert rig.servos[1][x.WATCHDOG] > 0


def test_steps_finer_than_a_count_add_up(rig):
    arm = rig.holding()
    start = rig.plant.goal.copy()
    rig.run(arm, 20, action=0, size=COUNT / 4)
    np.testing.assert_allclose(rig.plant.goal - start, -5 * COUNT, atol=1e-9)


def test_nothing_is_sent_after_release_since_a_goal_would_rearm(rig):
    arm = rig.holding()
    arm.release()
    rig.run(arm, 2, action=2)
    arm.hold(relax=True)
    assert not rig.plant.powered.any()


def test_a_brown_out_is_reported_and_nothing_rearms(rig):
    arm = rig.holding()
    rig.device.reboot(rig.clock.now())
    assert arm.read().faults[0].cause is Cause.DEVICE_RESET
    assert not rig.run(arm, 2, action=2).enabled
    assert not rig.plant.powered.any()


def test_a_feetech_rearmed_by_a_goal_is_known_by_its_lost_caps():
    rig = Rig("feetech")
    arm = rig.holding()
    rig.device.reboot(rig.clock.now())
    arm.step(np.full(5, 2), 0.02)
    reading = arm.read()
    assert (reading.faults[0].cause, reading.enabled) == (Cause.DEVICE_RESET, False)


def test_a_lost_goal_is_sent_again(rig):
    arm = rig.holding()
    rig.on_request = once(lambda data: b"", is_goal_write(rig))
    reading = rig.run(arm, 1, action=2)
    np.testing.assert_allclose(rig.plant.goal, reading.goal, atol=COUNT)
    assert not reading.faults


def test_a_lost_reply_is_asked_for_again_within_the_tick(rig):
    arm = rig.holding()
    rig.on_reply, start = once(lambda data: data[9:]), rig.clock.now()
    assert arm.read().enabled
    assert rig.clock.now() - start < rig.spec.period


def test_a_late_reply_is_never_taken_for_a_fresh_one(rig):
    arm, late = rig.holding(), []
    rig.on_reply = once(lambda data: late.append(data) or b"")
    arm.read()
    rig.plant.temperature[:] = 33
    rig.on_reply = once(lambda data: late[0])
    assert arm.read().temperature.tolist() == [33] * 5


def test_a_repeat_of_the_last_reply_is_not_taken_for_the_next(rig):
    arm, seen = rig.holding(), []
    rig.on_reply = once(lambda data: seen.append(data) or data)
    arm.read()
    rig.plant.temperature[:] = 33
    rig.on_reply = once(lambda data: seen[0])
    assert arm.read().temperature.tolist() == [33] * 5


def test_damage_that_passes_the_feetech_checksum_is_not_believed():
    rig = Rig("feetech")
    arm = rig.holding()

    def damage(data):
        frame = bytearray(data)
        frame[5 + 17] += 2  # The position's high byte: 45°.
        frame[5 + 23] -= 2  # The temperature, which keeps the sum.
        assert len(rig.dialect.parse(bytes(frame))[0]) == 5
        return bytes(frame)

    rig.on_reply = once(damage)
    np.testing.assert_allclose(arm.read().angles, rig.plant.angles, atol=0.003)


def test_a_silent_servo_is_named_within_three_ticks(rig):
    arm, start = rig.holding(), rig.clock.now()
    del rig.servos[3]
    with pytest.raises(SafetyStop, match="elbow_flex: link lost"):
        arm.read()
    assert rig.clock.now() - start < 3 * rig.spec.period


def test_opening_names_every_silent_servo(rig):
    del rig.servos[2], rig.servos[4]
    with pytest.raises(InputError, match=r"shoulder_lift \(id 2\), wrist_flex \(id 4\)"):
        BusArm(rig.spec, rig)
    rig.servos.clear()
    with pytest.raises(InputError, match="No servo answers"):
        BusArm(rig.spec, rig)


def test_error_bits_come_with_the_data(rig):
    arm = rig.holding()
    rig.plant.temperature[1] = 80
    reading = arm.read()
    assert (reading.faults[0].cause, reading.faults[0].joint) == (Cause.HEAT, "shoulder_lift")
    np.testing.assert_allclose(reading.angles, rig.plant.angles, atol=0.003)
    arm.release()
    assert not rig.plant.powered.any()


def test_servos_that_garble_sync_reads_are_read_one_by_one():
    rig = Rig("feetech")
    rig.on_request = lambda data: b"" if data[4] == SYNC_READ else data
    arm = rig.holding()
    rig.sent = []
    assert arm.read().enabled
    assert rig.instructions() == [READ] * 5


def test_an_adapter_that_echoes_requests_works(rig):
    rig.on_reply = lambda data: rig.sent[-1] + data if data.startswith(b"\xff\xff") else data
    assert rig.run(rig.holding(), 3, action=2).enabled


@pytest.mark.parametrize("kind", KINDS)
def test_slow_replies_cause_no_retries(kind):
    rig = Rig(kind, faults=["late:share=1,delay=0.016"])
    arm = rig.holding()
    rig.sent = []
    rig.run(arm, 7)
    assert len(rig.sent) == {"feetech": 8, "dynamixel": 10}[kind]


def test_a_bus_too_slow_for_the_rate_is_refused():
    spec = bus_spec("dynamixel", "desk7")
    rig = Rig(replace(spec, driver=replace(spec.driver, baud=57_600)), faults=["baud"])
    with pytest.raises(InputError, match="a tick lasts 50 ms"):
        BusArm(rig.spec, rig)


def test_goals_keep_to_the_limits_stored_in_the_servo(rig):
    table = sts if rig.dialect is sts.FEETECH else x
    highest = round(rig.spec.joints[0].calibration.zero) + 50
    rig.servos[1].preset(table.MAX_POSITION, highest)
    reading = rig.run(rig.holding(), 8, action=2)
    assert reading.enabled
    assert 0.05 < reading.setpoint[0] <= 50 * COUNT


def test_a_joint_outside_its_servos_limits_is_not_enabled(rig):
    table = sts if rig.dialect is sts.FEETECH else x
    rig.servos[1].preset(table.MAX_POSITION, round(rig.spec.joints[0].calibration.zero) - 100)
    with pytest.raises(InputError, match=r"shoulder_pan .* would jump"):
        BusArm(rig.spec, rig).enable()
    assert SYNC_WRITE not in rig.instructions()


def test_a_joint_resting_outside_its_limits_moves_only_back(rig):
    rig.plant.place(rig.spec.rest - [0, 0.03, 0, 0, 0])
    arm = BusArm(rig.spec, rig)
    arm.enable()
    start = arm.read().setpoint[1]
    assert start == pytest.approx(-1.85, abs=0.003)
    assert rig.run(arm, 2, action=0).setpoint[1] == start
    assert rig.run(arm, 2, action=2).setpoint[1] == pytest.approx(start + 0.04)


@pytest.mark.parametrize("mode", [x.POSITION_MODE, x.EXTENDED_MODE])
def test_a_dynamixel_that_counted_a_whole_turn_does_not_spin(mode):
    rig = Rig("dynamixel")
    rig.servos[1].preset(x.MODE, mode)
    rig.servos[1].turns = -1
    rig.run(rig.holding(), 5, action=2)
    assert rig.plant.goal[0] == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(
    ("kind", "register", "value", "cause"),
    [
        ("feetech", sts.MODE, 1, "position mode"),
        ("feetech", sts.MODEL, 1284, "STS or SMS"),
        ("feetech", sts.MAX_POSITION, 0, "a turn away"),
        ("dynamixel", x.MODE, 1, "position control"),
        ("dynamixel", x.DRIVE_MODE, 4, "time-based"),
        ("dynamixel", x.FIRMWARE, 37, "watchdog"),
        ("dynamixel", x.MODEL, 350, "X or MX"),
    ],
)
def test_a_servo_that_is_set_up_wrongly_is_refused(kind, register, value, cause):
    rig = Rig(kind)
    rig.servos[3].preset(register, value)
    with pytest.raises(InputError, match=f"elbow_flex .*{cause}"):
        BusArm(rig.spec, rig)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("offset", [-1480, 90])
def test_the_mock_takes_on_the_homing_offsets_of_a_real_arms_file(kind, offset):
    spec = bus_spec(kind)
    joints = [replace(j, calibration=replace(j.calibration, offset=offset)) for j in spec.joints]
    rig = Rig(replace(spec, joints=tuple(joints)))
    reading = rig.run(rig.holding(), 5, action=2)
    np.testing.assert_allclose(reading.angles, rig.plant.angles, atol=0.003)
    np.testing.assert_allclose(reading.setpoint, spec.column("home") + 0.1, atol=0.003)
    np.testing.assert_allclose(rig.plant.goal, reading.goal, atol=0.003)


def test_relaxing_stops_a_stalled_joint_pushing(rig):
    arm = rig.holding()
    rig.plant.jammed[0] = True
    assert rig.run(arm, 10, action=[2, 1, 1, 1, 1], size=0.04).load[0] > 0.6
    arm.hold(relax=True)
    assert abs(rig.run(arm, 5).load[0]) < 0.05


def test_an_uncalibrated_arm_is_refused(rig):
    with pytest.raises(InputError, match="not calibrated"):
        BusArm(load_arm("so101"), rig)


def test_a_servo_whose_offset_has_changed_is_refused(rig):
    joints = [replace(j, calibration=replace(j.calibration, offset=77)) for j in rig.spec.joints]
    with pytest.raises(InputError, match="had 77 when calibrated"):
        BusArm(replace(rig.spec, joints=tuple(joints)), rig)


def test_a_servo_that_takes_no_goals_stops_the_arm(rig):
    arm = rig.holding()
    is_goal = is_goal_write(rig)
    rig.on_request = lambda data: b"" if is_goal(data) else data
    arm.step(np.array([2, 1, 1, 1, 1]), 0.02)
    (fault,) = arm.read().faults
    assert (fault.cause, fault.joint) == (Cause.DEVICE_ERROR, "shoulder_pan")


def test_a_step_takes_over_an_arm_that_an_earlier_run_left_holding(rig):
    rig.holding().close()
    reading = rig.run(BusArm(rig.spec, rig), 5, action=[2, 1, 1, 1, 1])
    assert reading.setpoint[0] == pytest.approx(0.1, abs=0.003)
