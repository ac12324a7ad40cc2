import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from msgspec.structs import replace
from threadpoolctl import threadpool_info, threadpool_limits

import armlet
from armlet import InputError, Loop, Reacher, SafetyStop, load_arm, load_policy
from armlet.app.evaluate.problems import draw_problems
from armlet.app.evaluate.scoring import score
from armlet.app.evaluate.soak import soak
from armlet.controller.description.spec import KeepOut
from armlet.controller.errors import Cause
from armlet.sim.plant import Plant
from armlet.sim.sim_arm import SimArm

TARGET = (0.25, 0.1, 0.2)
DRIVERS = ("pico", "feetech", "dynamixel")


@pytest.fixture
def arm(desk7):
    return SimArm(desk7, Plant(desk7, "batched"))


def pan(_):
    return np.array([2, 1, 1, 1, 1, 1, 1]), 0.04


def test_three_lines_reach_a_target_and_record_it(tmp_path):
    with armlet.reaching("desk7", "mock") as reacher:
        outcome = reacher.reach(TARGET)
    assert outcome.reached
    assert outcome.error < 0.003
    (path,) = tmp_path.glob("runs/recordings/*.mcap")
    assert len(armlet.load_recording(path).ticks) == reacher.loop.ticks


def test_an_arm_that_has_arrived_stays_still(arm):
    with Loop(arm) as loop:
        reacher = Reacher(loop, load_policy("desk7"))
        assert reacher.reach(TARGET).reached
        sent = [reacher.step(np.array(TARGET)).sent for _ in range(200)]
    assert (np.array(sent) == 1).all()


@pytest.mark.parametrize("servo", [(0.0, 0.02, 40.0), (0.1, 0.15, 7.0)], ids=["quick", "slow"])
def test_compensation_settles_on_servos_unlike_the_arm_file(desk7, servo):
    figures = dict(zip(("delay", "lag", "acceleration"), servo, strict=True))
    truth = replace(desk7, servo=replace(desk7.servo, backlash=0.02, **figures))
    result = score(
        load_policy("desk7"),
        "",
        desk7,
        "batched",
        draw_problems(desk7, 15, 0),
        0.005,
        truth=truth,
    )
    assert result.summary()["timeout"] == result.summary()["table"] == 0
    assert all(episode.error < 0.005 and episode.ticks < 150 for episode in result.episodes)


def test_raw_encoders_settle_late_or_never(desk7):
    raw = replace(desk7, control=replace(desk7.control, compensate=False))
    result = score(load_policy("desk7"), "", raw, "batched", draw_problems(desk7, 6, 0))
    assert np.mean([episode.ticks for episode in result.episodes]) > 70


def test_a_folded_arm_unfolds_first():
    with armlet.reaching("so101", "batched") as reacher:
        assert reacher.loop.folded
        assert reacher.reach((0.25, 0.0, 0.01)).reached
        assert not reacher.loop.folded


def test_a_blocked_reach_says_why(desk7):
    wall = KeepOut((-0.5, 0.06, 0.0), (0.5, 0.08, 0.6), "the wall")
    spec = replace(desk7, keep_out=(wall,))
    with Loop(SimArm(spec, Plant(spec, "batched"))) as loop:
        outcome = Reacher(loop, load_policy("desk7")).reach((0.2, 0.2, 0.2), timeout=4)
    assert not outcome.reached
    assert "blocked" in outcome.reason
    assert "the wall" in outcome.reason


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGTSTP"])
def test_signals_end_in_holding(arm, name):
    number = getattr(signal, name)
    before = signal.getsignal(number)
    with Loop(arm) as loop:
        loop.tick(pan)
        setpoint = arm.read().setpoint
        os.kill(os.getpid(), number)
        with pytest.raises(SafetyStop, match="interrupted"):
            loop.tick(pan)
    assert signal.getsignal(number) == before
    assert arm.read().enabled
    np.testing.assert_array_equal(arm.read().setpoint, setpoint)


def test_a_signal_ends_a_pause_at_once(arm):
    with Loop(arm) as loop:
        Reacher(loop, load_policy("desk7")).reach(TARGET)
        with pytest.raises(SafetyStop, match="interrupted"):
            signal.raise_signal(signal.SIGINT)
        with pytest.raises(SafetyStop, match="interrupted"):
            loop.tick(pan)
    assert arm.read().enabled


def on_mock(desk7, kind, *faults):
    spec = replace(desk7, driver=replace(desk7.driver, kind=kind))
    return armlet.open_port("mock", spec, faults=faults, physics="batched")


@pytest.mark.parametrize("kind", DRIVERS)
def test_a_program_may_pause_between_calls(desk7, kind):
    with on_mock(desk7, kind) as (arm, _), Loop(arm) as loop:
        reacher = Reacher(loop, load_policy("desk7"))
        for call, expected in (
            (lambda: reacher.reach(TARGET, timeout=0.3).reached, False),
            (lambda: reacher.reach(TARGET).reached, True),
            (lambda: loop.move_to(desk7.column("home")), True),
            (lambda: loop.wait(0.1), None),
            (lambda: reacher.reach(TARGET).reached, True),
        ):
            arm.clock.sleep_until(arm.clock.now() + 1)
            assert call() is expected


@pytest.mark.parametrize("kind", DRIVERS)
@pytest.mark.parametrize("ending", ["stall", "dip", "exit", "pause"])
def test_a_jammed_joint_stops_pushing_however_the_run_ends(desk7, kind, ending):
    with on_mock(desk7, kind) as (arm, plant):
        with suppress(SafetyStop), Loop(arm) as loop:
            plant.jammed[0] = True
            for _ in range(30 if ending == "stall" else 5):
                loop.tick(pan)
            assert plant.goal[0] - plant.angles[0] > 0.15
            if ending == "dip":
                plant.voltage = 3.5
                loop.tick(pan)
            elif ending == "pause":
                with pytest.raises(SafetyStop, match=r"stalled|overloaded"):
                    loop.pause()
        arm.read()
        assert abs(plant.goal[0] - plant.angles[0]) < 0.01
        assert plant.powered.all()


@pytest.mark.parametrize("kind", DRIVERS)
def test_an_arm_that_is_only_trailing_keeps_its_setpoint(desk7, kind):
    with on_mock(desk7, kind) as (arm, _):
        with Loop(arm) as loop:
            for _ in range(12):
                loop.tick(pan)
            last = arm.read()
            assert loop.supervisor.led(last)[0]
        np.testing.assert_array_equal(arm.read().setpoint, last.setpoint)


def test_an_arm_with_no_gap_to_keep_moves(desk7):
    spec = replace(desk7, joints=desk7.joints[:1], tool=replace(desk7.tool, links=1))
    with Loop(SimArm(spec, Plant(spec, "batched"))) as loop:
        assert not loop.shapes.between
        assert loop.move_to(np.array([0.3]))
    *_, result = soak(spec, 300)
    assert (result.ticks, result.violations, result.stops) == (300, {}, [])


@pytest.mark.parametrize("target", ["0.2 0 0.2", (0.2, 0), None, (0.2, 0, (1, 2))])
def test_a_malformed_target_is_bad_input(arm, target):
    with Loop(arm) as loop, pytest.raises(InputError, match="three numbers"):
        Reacher(loop, load_policy("desk7")).reach(target)


def test_nothing_moves_outside_the_block(arm):
    loop = Loop(arm)
    with pytest.raises(InputError, match="with"):
        loop.tick(pan)
    with pytest.raises(ZeroDivisionError), loop:
        loop.tick(lambda _: 1 / 0)
    for again in (lambda: loop.tick(pan), loop.__enter__):
        with pytest.raises(SafetyStop):
            again()
    assert arm.read().enabled
    assert abs(arm.read().setpoint[0]) < 0.002


def test_a_step_that_is_not_finite_is_a_fault_and_is_recorded(arm):
    ticks = []
    with pytest.raises(SafetyStop), Loop(arm, listeners=[ticks.append]) as loop:
        loop.tick(lambda _: (loop.stay + 1, np.nan))
    assert ticks[-1].fault.cause is Cause.NOT_FINITE
    assert (ticks[-1].sent == 1).all()


def test_an_overrun_is_not_made_up_in_a_burst(arm):
    with Loop(arm) as loop:
        loop.tick(pan)
        arm.clock.sleep_until(0.32)
        times = [loop.tick(pan).time for _ in range(3)]
    assert times == pytest.approx([0.32, 0.37, 0.42])


def test_an_implausible_pose_is_never_enabled(arm):
    arm.plant.place(np.array([0, 0, 0, -2.0, 0, 0, 0]))
    with pytest.raises(InputError, match=r"elbow reads -2\.00"), Loop(arm):
        pass
    assert not arm.read().enabled


def test_move_to_arrives_or_says_that_it_did_not(arm, desk7):
    with Loop(arm) as loop:
        assert loop.move_to(desk7.column("home"))
        np.testing.assert_allclose(arm.plant.angles, desk7.column("home"), atol=0.03)
        assert not loop.move_to(np.array([0, 1.7, 0, 1.3, 0, 0.7, 0]))
        assert arm.plant.tip[2] > 0


def test_the_runtime_imports_nothing_heavy():
    code = (
        "import sys, armlet\n"
        "with armlet.reaching('desk7', 'batched') as r: assert r.reach((.25, 0, .2)).reached\n"
        "print({'torch', 'pybullet', 'gymnasium'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["desk7", "iiwa", "panda", "so101"])
def test_every_pretrained_policy_reaches(name):
    spec = load_arm(name)
    result = score(load_policy(name), name, spec, "batched", draw_problems(spec, 20, 0))
    assert result.summary()["success"] >= 0.95


def test_joints_that_a_policy_never_learned_are_taken_home(arm, desk7):
    policy = load_policy("desk7")
    policy.metadata.training["free"] = [0, 1, 2, 4, 5, 6]
    with Loop(arm) as loop:
        reacher = Reacher(loop, policy)
        sent = [reacher.step(np.array(TARGET)).sent.tolist() for _ in range(20)]
    assert sent == [[1, 1, 1, 0, 1, 1, 1]] * 20  # The elbow alone, from its rest towards home.


def test_no_blas_thread_is_left_to_spin_between_ticks(arm):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        with Loop(arm):
            assert threads() <= {1}
        assert threads() == before


@pytest.mark.parametrize(
    ("pose", "speed", "words"),
    [
        ([30, 0, 0, 1, 0, 0, 0], 0.5, "base_yaw cannot go to 30 rad.*not degrees"),
        ([0, -1.51, 0, 1, 0, 0, 0], 0.5, "shoulder cannot go"),
        ([0, 0, 0], 0.5, "7 finite angles"),
        ([np.nan] * 7, 0.5, "7 finite angles"),
        ("home", 0.5, "7 finite angles"),
        ([0, 0, 0, 1, 0, 0, 0], np.nan, "speed"),
    ],
)
def test_a_bad_joint_move_is_refused_before_anything_moves(arm, pose, speed, words):
    with Loop(arm) as loop, pytest.raises(InputError, match=words):
        loop.move_to(pose, speed)
    assert loop.ticks == 0


@pytest.mark.parametrize("port", ["batched", "mock"])
def test_a_rising_arm_keeps_off_a_box_overhead(port):
    spec = replace(load_arm("so101"), keep_out=(KeepOut((-1, -1, 0.36), (1, 1, 0.5)),))
    with armlet.open_port(port, spec, physics="batched") as (arm, plant):
        plant.place(spec.column("home"))
        shapes = plant.simulator.shapes
        gaps = []
        with Loop(
            arm, listeners=[lambda _: gaps.append(shapes.gaps(plant.simulator.frames))]
        ) as loop:
            loop.move_to([0, 0.5, 0.3, 0.5, 0], 0.8)
            assert not loop.move_to([0, -1.7, -1, -1, 0], 0.8)
    assert np.array(gaps)[..., shapes.keep_out_gaps].min() > 0.002


@pytest.mark.parametrize(("seconds", "starts"), [(0.1, True), (5, False)])
def test_only_a_lasting_heat_keeps_a_run_from_starting(desk7, seconds, starts):
    with on_mock(desk7, "feetech", f"heat-spike:for={seconds}") as (arm, plant):
        with suppress(SafetyStop), Loop(arm):
            pass
        assert plant.powered.all() == starts


def test_a_stop_that_comes_before_the_start_enables_nothing(arm):
    loop = Loop(arm)
    loop.stop.set()
    with pytest.raises(SafetyStop, match="interrupted"), loop:
        pass
    assert not arm.read().enabled


def test_a_pause_waits_only_so_long_for_a_joint_that_creeps(arm, monkeypatch):
    with Loop(arm) as loop:
        monkeypatch.setattr(loop.supervisor, "led", lambda _: np.True_)
        loop.pause()
    assert loop.ticks == 26


def test_the_tip_is_where_the_encoders_put_it(arm):
    with Loop(arm) as loop:
        loop.move_to(arm.spec.column("home"))
        np.testing.assert_allclose(loop.tip, loop.chain.tip(loop.reading.angles), atol=1e-9)
