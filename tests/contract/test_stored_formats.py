"""Files of each stored format, as first written. Never regenerate them: users have ones alike."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from places import DATA

from armlet import ReachSettings, load_arm, load_policy, load_recording
from armlet.app.evaluate.evaluation import load_evaluation
from armlet.app.train.runs import gather_settings
from armlet.controller.description.spec import Capsule
from armlet.policies.arm.learner import ReachLearner
from armlet.policies.checkpoint import load_checkpoint

RUN = DATA / "format_1_run"
SO101 = DATA / "format_1_so101"
SO101_COPY = SO101 / "my_arm.toml"  # From `armlet new --like so101`.


def test_the_policy_loads_and_fits_its_arm():
    policy = load_policy(RUN / "policy.onnx")
    assert policy.arm == load_arm(RUN / "arm.toml")
    assert policy(np.array([0, 0.2, 0, 1.3, 0, 0.7, 0, 0.1, 0.2, 0.3]))[1] == np.float32(0.04)


def test_a_policy_of_format_2_loads_and_takes_poses(desk7):
    policy = load_policy(DATA / "format_2_policy.onnx")
    policy.require_fit(desk7)
    assert policy.takes_poses


def test_the_recording_opens_whole():
    recording = load_recording(RUN / "recording.mcap")
    assert (recording.complete, recording.facts["port"]) == (True, "mock")
    assert [tick.target for tick in recording.ticks[:5]] == [[0.25, 0.0, 0.2]] * 5


def test_the_evaluation_opens_whole():
    assert load_evaluation(RUN / "evaluation.json").summary()["episodes"] == 1


@pytest.mark.parametrize(
    "checkpoint", [RUN / "checkpoint.safetensors", DATA / "format_2_checkpoint.safetensors"]
)
def test_the_run_resumes_from_its_checkpoint(cli, checkpoint):
    shutil.copytree(RUN, "run")
    shutil.copy(checkpoint, "run/checkpoint.safetensors")
    status, output, error = cli("train", "--out", "run", "--resume", "--steps", 80, "--json")
    assert (status, '"steps": 80' in output) == (0, True), error


def test_a_checkpoint_of_format_1_keeps_its_episodes_and_networks():
    old = load_checkpoint(RUN / "checkpoint.safetensors")
    settings = gather_settings(ReachSettings, {}, resumed=RUN)
    learner = ReachLearner(load_arm(settings.arm), settings, seed=1)
    learner.restore(old)
    new, arrays = learner.state(), old["env"]["arrays"]
    np.testing.assert_equal([new["sac"], new["replay"]], [old["sac"], old["replay"]])
    np.testing.assert_equal(new["env"]["task"]["target"], arrays["env"]["target"])
    history = arrays["env.simulator.servos"]["_history"]
    np.testing.assert_equal(new["env"]["servos"]["history"], history)


def edited_so101_copy(old, new):
    text = SO101_COPY.read_text()
    assert text.count(old) == 1
    Path("edited.toml").write_text(text.replace(old, new))
    return load_arm("edited.toml")


def shapes(spec):
    return [part.shapes for part in (spec.base, *spec.joints)]


def test_a_copy_of_so101_gets_shapes_that_cover_the_arm_and_its_true_table_and_rest():
    copy = load_arm(SO101_COPY)
    assert shapes(copy) == shapes(load_arm("so101"))
    assert copy.table.height == -0.0024
    assert copy.name == "my_arm"
    assert copy.rest.tolist() == load_arm("so101").rest.tolist()


def test_a_rest_pose_that_was_edited_in_a_copy_of_so101_is_kept():
    assert edited_so101_copy("rest = 1.15", "rest = 1.2").rest.tolist() == [0, -1.7, 1.5, 1.2, 0]


def test_shapes_that_were_edited_in_a_copy_of_so101_are_kept():
    edited = edited_so101_copy("0.018], radius = 0.026", "0.018], radius = 0.04")
    expected = shapes(load_arm("so101"))
    expected[3] = (Capsule((0.0, 0.0, 0.018), (-0.128, 0.004, 0.018), 0.04),)
    assert shapes(edited) == expected


@pytest.mark.parametrize(
    ("old", "new", "height"),
    [("height = 0.0", "height = 0.001", 0.001), ("radius = 0.035", "radius = 0.05", 0.0)],
)
def test_the_table_stays_once_it_or_the_base_was_edited(old, new, height):
    assert edited_so101_copy(old, new).table.height == height


@pytest.mark.parametrize("run", ["built_in", "copy"])
def test_a_run_on_so101_resumes(cli, run):
    shutil.copytree(SO101, "stored")
    resume = ("train", "--out", f"stored/{run}", "--resume", "--steps", 40, "--json")
    status, output, error = cli(*resume)
    assert status == 0, error
    assert json.loads(output)["steps"] == 40


def test_a_run_on_a_copy_of_so101_that_was_edited_since_is_refused(cli):
    shutil.copytree(SO101, "stored")
    edited = SO101_COPY.read_text().replace("max_step = 0.04", "max_step = 0.03")
    Path("stored/my_arm.toml").write_text(edited)
    status, _, error = cli("train", "--out", "stored/copy", "--resume", "--steps", 40)
    assert status == 2
    assert "arm file has changed" in error
