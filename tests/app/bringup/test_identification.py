import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import armlet
from armlet import Loop, load_arm, open_port
from armlet.app.bringup.identification import identify, load_motion, motion_of, wiggle
from armlet.controller.description.arm_file import arm_text


def test_the_figures_are_recovered_over_the_wire(desk7):
    servo = replace(desk7.servo, delay=0.083, lag=0.045, acceleration=12.0, backlash=0.018)
    truth = replace(desk7, servo=servo)
    with open_port("mock", desk7, truth=truth, physics="batched") as (arm, _), Loop(arm) as loop:
        motion = motion_of(desk7, wiggle(loop))
        assert arm.clock.now() < 60
    assert np.abs(motion.goals - desk7.column("home")).max() < 0.16
    found = identify(desk7, motion)
    np.testing.assert_allclose(found.figures.delay, 0.083, atol=0.01)
    np.testing.assert_allclose(found.figures.lag, 0.045, rtol=0.2)
    assert (found.error < found.unmodelled_error / 10).all()
    # A joint that gravity always presses one way shows only the sum of its sag and its play.
    load = np.abs(motion.torques).mean(axis=0)
    give = found.figures.sag * load + found.figures.backlash / 2
    np.testing.assert_allclose(give[[1, 3]], 0.026 * load[[1, 3]] + 0.009, atol=0.002)


def test_a_recording_updates_the_file_and_keeps_its_comments(cli):
    Path("slow.toml").write_text(arm_text("desk7").replace("lag = 0.085", "lag = 0.13"))
    Path("arm.toml").write_text(arm_text("desk7").replace("lag = 0.085", "lag = 0.085  # mine"))
    with armlet.reaching("desk7", "batched", "slow.toml", record=Path("run.mcap")) as reacher:
        for offset in np.random.default_rng(0).uniform(-0.15, 0.15, (10, 7)):
            reacher.loop.move_to(reacher.loop.spec.column("home") + offset)
    assert cli("identify", "arm.toml", "--recording", "run.mcap")[0] == 0
    assert "# mine" in Path("arm.toml").read_text()
    assert np.median(load_arm("arm.toml").servo.lag) == pytest.approx(0.13, rel=0.1)


def test_an_arm_that_hardly_moved_is_refused(cli):
    Path("arm.toml").write_text(arm_text("desk7"))
    with armlet.reaching("desk7", "batched", record=Path("run.mcap")) as reacher:
        reacher.loop.wait(10)
    status, _, error = cli("identify", "arm.toml", "--recording", "run.mcap")
    assert (status, "too little to fit" in error) == (2, True)
    assert Path("arm.toml").read_text() == arm_text("desk7")


@pytest.mark.parametrize("order", [1, -1])
def test_one_real_log_predicts_the_other(shared_data, desk7, order):
    logs = sorted((shared_data / "recordings").glob("xl330*.json"))[::order]
    found = identify(desk7, *(load_motion(path, desk7) for path in logs))
    assert found.error <= found.unmodelled_error / 2


BOX = "[[keep_out]]\nlower = [{0}, -0.3, {1}]\nupper = [0.4, 0.3, {2}]\n"


def test_what_would_fail_afterwards_is_refused_before_moving(cli):
    Path("arm.toml").write_text(arm_text("desk7"))
    Path("boxed.toml").write_text(arm_text("desk7") + BOX.format(0.15, 0.2, 0.4))
    entries = [{"timestamp": time, "position": 0, "goal_position": 0} for time in range(100)]
    Path("one.json").write_text(json.dumps({"mass": 0, "length": 0, "entries": entries}))
    for arguments, words in (
        (["desk7"], "armlet new"),
        (["boxed.toml"], "too near keep-out box"),
        (["arm.toml", "--check", "one.json"], "same servos"),
    ):
        status, _, error = cli("identify", *arguments, "--port", "batched")
        assert (status, words in error) == (2, True), error
    assert not Path("runs").exists()


def test_a_blocked_way_home_ends_the_run(cli):
    Path("arm.toml").write_text(arm_text("desk7") + BOX.format(0.2, 0.12, 0.13))
    status, _, error = cli("identify", "arm.toml", "--port", "batched")
    assert (status, "blocked" in error) == (3, True), error
