"""The Feetech mock's motors and firmware, driven through its registers alone."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from bus_rig import Rig, bus_spec
from msgspec.structs import replace

from armlet.app.mock.lerobot import lerobot_calibrated
from armlet.controller.drivers.bus import feetech as sts
from armlet.controller.drivers.bus.servos import ServoBus
from armlet.controller.drivers.encoders import COUNT, TURN
from armlet.sim.mock.feetech import OVERLOAD_FLAG
from armlet.sim.mock.kit import Kit

STANDARD = Kit(5, 16)
PAN, LIFT = 1, 2  # Servo ids.


class Bench(Rig):
    """An SO-101 that holds its zero pose, where the lift bears most."""

    def __init__(self, kit=STANDARD, spec=None):
        super().__init__(spec or "feetech", kit=kit)
        self.plant.place(np.zeros(5))
        self.bus = ServoBus(self.spec, self)

    def get(self, register, servo=PAN):
        return self.bus.read(register, [servo])[0]

    def set(self, register, value, servo=PAN):
        self.bus.sync_write(register, {servo: value})

    def hold(self, seconds=1.5):
        self.bus.sync_write(sts.GOAL, {n: self.get(sts.POSITION, n) for n in self.spec.ids})
        self.wait(seconds)
        return self

    def turn(self, angle):
        self.set(sts.GOAL, self.get(sts.POSITION) + round(angle / COUNT))

    def clear_turns(self):
        self.write(self.dialect.frame(PAN, bytes([sts.CLEAR_TURNS])))

    def sag(self):
        return abs(self.plant.angles - self.plant.goal)[1]


def with_servo(**figures):
    spec = bus_spec("feetech")
    return replace(spec, servo=replace(spec.servo, **figures))


@pytest.mark.parametrize(
    ("kit", "stiffness", "friction", "max_voltage"),
    [(STANDARD, 6.0, 0.052, 80), (Kit(7.4, 32), 17.7, 0.052, 80), (Kit(12, 32), 45.2, 0.196, 140)],
)
def test_sag_is_weight_over_stiffness_within_friction(kit, stiffness, friction, max_voltage):
    bench = Bench(kit).hold()
    simulator = bench.plant.simulator
    weight = abs(simulator.chain.gravity_torque(simulator.frames)[0, 1])
    assert bench.sag() == pytest.approx(weight / stiffness, abs=friction / stiffness + COUNT)
    duty = 0.166 * kit.gain * bench.sag()
    assert abs(bench.get(sts.LOAD, LIFT)) / 1000 == pytest.approx(duty, abs=0.005)
    assert bench.get(sts.MAX_VOLTAGE) == max_voltage
    assert bench.get(sts.VOLTAGE) == round(kit.volts * 10)


def test_the_gain_register_the_supply_and_a_payload_change_the_sag():
    usual = Bench().hold().sag()
    stiffer = Bench()
    stiffer.set(sts.GAIN, 32, LIFT)
    assert stiffer.hold().sag() == pytest.approx(usual / 2, rel=0.15)
    stronger = Bench()
    stronger.plant.voltage = 7.5
    assert stronger.hold().sag() == pytest.approx(usual / 1.5, rel=0.15)
    spec = bus_spec("feetech")
    laden = Bench(spec=replace(spec, tool=replace(spec.tool, payload=0.1)))
    assert laden.hold().sag() > 1.3 * usual


def test_a_lowered_cap_lets_the_joint_sink():
    bench = Bench().hold()
    bench.set(sts.TORQUE_CAP, 50, LIFT)
    bench.wait(1.0)
    assert bench.sag() > 0.3
    assert abs(bench.get(sts.LOAD, LIFT)) == 50


def test_a_stiff_servo_comes_to_rest():
    bench = Bench(Kit(12, 64)).hold()
    bench.turn(0.3)
    bench.wait(1.5)
    pose = bench.plant.angles.copy()
    for _ in range(20):
        bench.wait(0.03)
        assert bench.plant.angles == pytest.approx(pose, abs=1e-6)
    assert pose[0] == pytest.approx(0.3, abs=0.005)


def test_friction_swallows_a_small_error():
    bench = Bench().hold()
    bench.turn(4 * COUNT)
    bench.wait(1.0)
    assert bench.plant.angles[0] == pytest.approx(0, abs=1e-9)
    assert bench.get(sts.LOAD) < 0


def test_delay_and_backlash_come_from_the_true_arm():
    def time_to_move(**figures):
        bench = Bench(spec=with_servo(**figures)).hold()
        bench.turn(0.04)
        start = bench.clock.now()
        while bench.plant.angles[0] < 1e-9:
            bench.wait(0.01)
        return bench.clock.now() - start

    prompt = time_to_move(delay=0.0, backlash=0.0)
    assert time_to_move(delay=0.1, backlash=0.0) == pytest.approx(prompt + 0.1, abs=0.011)
    assert time_to_move(delay=0.0, backlash=0.1) > prompt + 0.02


@pytest.mark.parametrize(
    ("writes", "turned"),
    [
        ({sts.SPEED_CAP: 300}, 300 * COUNT),
        ({sts.ACCELERATION: 10}, 0.5 * 1000 * COUNT),
        ({sts.MAX_ACCELERATION: 10, sts.ACCELERATION: 254}, 0.5 * 1000 * COUNT),
        ({sts.ACCELERATION: 254, sts.MAX_ACCELERATION: 10}, 1.8),
    ],
)
def test_the_ramp_obeys_its_registers(writes, turned):
    bench = Bench(Kit(12, 32), with_servo(delay=0.0)).hold()
    for register, value in writes.items():
        bench.set(register, value)
    bench.turn(1.8)
    bench.wait(1.0)
    assert bench.plant.angles[0] == pytest.approx(turned, rel=0.1)


@pytest.mark.parametrize(
    ("cap", "threshold", "trips"), [(1000, 80, True), (700, 80, False), (700, 60, True)]
)
def test_overload_is_tested_after_the_cap(cap, threshold, trips):
    bench = Bench().hold()
    bench.set(sts.TORQUE_CAP, cap)
    bench.set(sts.OVERLOAD_TORQUE, threshold)
    bench.plant.jammed[0] = True
    bench.turn(1.0)
    bench.wait(2.0)
    assert bench.get(sts.ERRORS) == 0
    bench.wait(1.0)
    assert bench.get(sts.ERRORS) == OVERLOAD_FLAG * trips
    assert bench.get(sts.LOAD) == (-200 if trips else -cap)
    bench.turn(0.0)
    assert bench.get(sts.ERRORS) == 0


def test_a_hidden_turn_runs_the_joint_into_its_stop():
    bench = Bench()
    bench.inject("hidden-turn:joint=shoulder_pan")
    bench.hold()
    assert bench.plant.angles[0] == pytest.approx(bench.plant.supports.stops[0, 0])
    assert bench.get(sts.LOAD) == 970


@pytest.mark.parametrize("cure", ["nothing", "a new offset", "the instruction", "a restart"])
def test_a_turn_counted_while_limp_lasts_until_it_is_cleared(cure):
    bench = Bench()
    bench.plant.place(np.array([math.tau, 0, 0, 0, 0]))
    if cure == "a new offset":
        bench.set(sts.OFFSET, 2047)
    elif cure == "the instruction":
        bench.clear_turns()
    elif cure == "a restart":
        bench.device.reboot(bench.clock.now())
    bench.hold(0.0)
    hidden = 1 if cure in ("nothing", "a new offset") else 0
    lead = bench.plant.goal[0] - bench.plant.angles[0]
    assert lead == pytest.approx(-hidden * TURN * COUNT, abs=0.005)


def test_clearing_turns_switches_that_servo_off():
    bench = Bench().hold()
    bench.clear_turns()
    assert bench.plant.powered.tolist() == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("fault", "register", "odd"),
    [("heat-spike", sts.TEMPERATURE, 80), ("voltage-spike", sts.VOLTAGE, 35)],
)
def test_an_odd_reading_passes_and_trips_nothing(fault, register, odd):
    bench = Bench().hold()
    usual = bench.get(register)
    bench.inject(fault)
    assert bench.get(register) == odd
    assert bench.get(sts.ERRORS) == 0
    bench.wait(0.05)
    assert bench.get(register) == usual
    assert bench.plant.powered.all()


def test_only_an_so101_has_a_gripper_and_it_is_protected():
    assert list(Rig(bus_spec("feetech", "desk7")).servos) == [1, 2, 3, 4, 5, 6, 7]
    bench = Bench()
    assert bench.servos[6].joint is None
    assert bench.get(sts.TORQUE_CAP, 6) == 500
    assert bench.get(sts.OVERLOAD_TORQUE, 6) == 25


def test_an_arm_too_heavy_for_an_sts3215_gets_stronger_servos():
    rig = Rig(bus_spec("feetech", "panda"))
    ServoBus(rig.spec, rig).sync_write(
        sts.GOAL, {n: servo[sts.POSITION] for n, servo in rig.servos.items()}
    )
    rig.wait(1.0)
    assert rig.plant.angles == pytest.approx(rig.spec.rest, abs=0.2)
    assert rig.servos[1][sts.MODEL] == 2825


def test_the_servos_hold_a_lerobot_calibration():
    spec = bus_spec("feetech")
    entries = {
        name: {"id": n, "drive_mode": 0, "homing_offset": 700 * n - 2500}
        | {"range_min": 900 + n, "range_max": 3100}
        for n, name in enumerate([*spec.names, "gripper"], 1)
    }
    entries["wrist_roll"] |= {"range_min": 0, "range_max": 4095}
    entries["gripper"] |= {"range_min": 2000, "range_max": 3400}
    Path("follower.json").write_text(json.dumps(entries))
    spec, stored = lerobot_calibrated(spec, Path("follower.json"))
    rig = Rig(spec, kit=Kit(5, 16, stored))
    bus = ServoBus(spec, rig)
    for entry in entries.values():
        held = [
            bus.read(r, [entry["id"]])[0] for r in (sts.OFFSET, sts.MIN_POSITION, sts.MAX_POSITION)
        ]
        assert held == [entry["homing_offset"], entry["range_min"], entry["range_max"]]
    assert bus.read(sts.POSITION, [6]) == [2700]
    assert bus.read(sts.POSITION, [LIFT])[0] == pytest.approx(902, abs=1)  # It rests on its stop.
