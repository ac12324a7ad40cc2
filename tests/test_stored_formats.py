"""Files written by the first release. They must never be regenerated: users have ones like them."""

import shutil
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from armlet import load_arm, load_policy, load_recording
from armlet.app.evaluation import load_evaluation
from armlet.policies.reach_learner import ReachLearner
from armlet.policies.reach_settings import ReachSettings

RUN = Path(__file__).parent / "data" / "format_1_run"


def test_the_policy_loads_and_fits_its_arm():
    policy = load_policy(RUN / "policy.onnx")
    assert policy.arm == load_arm(RUN / "arm.toml")
    assert policy(np.array([0, 0.2, 0, 1.3, 0, 0.7, 0, 0.1, 0.2, 0.3]))[1] == np.float32(0.04)


def test_the_recording_opens_whole():
    recording = load_recording(RUN / "recording.mcap")
    assert (recording.complete, recording.facts["port"]) == (True, "mock")
    assert [tick.target for tick in recording.ticks[:5]] == [[0.25, 0.0, 0.2]] * 5


def test_the_evaluation_opens_whole():
    assert load_evaluation(RUN / "evaluation.json").summary()["episodes"] == 1


def test_the_run_resumes_from_its_checkpoint(cli):
    shutil.copytree(RUN, "run")
    status, output, error = cli("train", "--out", "run", "--resume", "--steps", 80, "--json")
    assert (status, '"steps": 80' in output) == (0, True), error


def test_a_checkpoint_of_the_panda_with_no_ramp_resumes():
    panda, settings = load_arm("panda"), ReachSettings(steps=0, arms=2)
    unramped = replace(panda, servo=replace(panda.servo, acceleration=1000.0))
    old, new = ReachLearner(unramped, settings, 1), ReachLearner(panda, settings, 2)
    new.restore(old.state())
    assert new.sac.actor.weights.equal(old.sac.actor.weights)
