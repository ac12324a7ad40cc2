"""Stopping and resuming, for every kind of learner."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from armlet.app.train.learning import LearnSettings, learn
from armlet.app.train.run_folder import RunFolder
from armlet.app.train.runs import gather_settings
from armlet.app.train.training import train
from armlet.controller.description.arm_file import arm_text
from armlet.controller.errors import ArmletError, InputError
from armlet.policies.arm.learner import ReachLearner
from armlet.policies.arm.settings import ReachSettings
from armlet.policies.budget import Budget
from armlet.policies.checkpoint import load_checkpoint, save_checkpoint

SMALL = {"episodes": 1, "sac": {"hidden": [8], "batch": 16, "warm_up": 40, "replay": 300}}
PENDULUM = {"env": "Pendulum-v1", "steps": 400, "episode_steps": 30, **SMALL}
LAKE = {"env": "FrozenLake-v1", "algo": "sarsa", "steps": 3000, "episodes": 5}
ARM = {"arms": 16, "servos": "randomised", "sparse": True, **SMALL}
ARM |= {"unfreeze": True, "first_joint": 4}


def run(table, out, **keywords):
    kind, function = (LearnSettings, learn) if "env" in table else (ReachSettings, train)
    return function(gather_settings(kind, table), Path(out), **keywords)


def press_ctrl_c(used, _):
    if used > 0.5:
        signal.raise_signal(signal.SIGINT)


def learned(out):
    """Everything but the clock."""
    state, folder = load_checkpoint(Path(out, "checkpoint.safetensors")), RunFolder(Path(out))
    state.pop("clock", None)
    state.pop("place", None)
    return state, [{**row, "seconds": 0} for row in folder.read_progress()]


@pytest.mark.parametrize("table", [PENDULUM, LAKE], ids=["sac", "table"])
def test_an_interrupted_run_resumes_to_exactly_the_uninterrupted_result(table):
    run(table, "whole")
    with pytest.raises(ArmletError, match="--resume"):
        run(table, "broken", report=press_ctrl_c)
    assert RunFolder(Path("broken")).read_result() is None
    run(table, "broken", resume=True)
    np.testing.assert_equal(learned("broken"), learned("whole"))


@pytest.mark.parametrize("table", [ARM, {"arms": 16, **SMALL}], ids=["points", "poses and boxes"])
def test_the_arm_resumes_exactly_with_its_servos_curriculum_and_hindsight(desk7, table):
    whole, resumed = (ReachLearner(desk7, gather_settings(ReachSettings, table), 0) for _ in "ab")
    for _ in whole.run(Budget(640)):
        if whole.steps == 160:
            assert whole.curriculum.lowest == 5 * (table is ARM)
            save_checkpoint(Path("checkpoint"), whole.state())
    resumed.restore(load_checkpoint(Path("checkpoint")))
    for _ in resumed.run(Budget(640)):
        pass
    np.testing.assert_equal(resumed.state() | {"clock": 0}, whole.state() | {"clock": 0})


def test_the_seed_matters():
    run(PENDULUM, "a")
    run(PENDULUM | {"seed": 1}, "b")
    assert learned("a")[1] != learned("b")[1]


def test_kill_9_loses_only_what_followed_the_checkpoint(cli):
    flags = ["FrozenLake-v1", "--algo", "sarsa", "--steps", "60000", "--episodes", "5"]
    flags += ["--set", "checkpoint_seconds=0.01"]
    start = "from armlet.app.cli import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", start, "learn", *flags, "--out", "killed"]
    ) as child:
        while not Path("killed/checkpoint.safetensors").exists():
            assert child.poll() is None
            time.sleep(0.005)
        child.kill()
    with Path("killed/progress.jsonl").open("a") as file:
        file.write('{"steps": 59999, "seconds": 1}\n{"steps": 6')
    assert cli("learn", "--out", "killed", "--resume")[0] == 0
    assert cli("learn", *flags, "--out", "whole")[0] == 0
    np.testing.assert_equal(learned("killed"), learned("whole"))


def test_a_run_is_never_overwritten_but_may_be_extended(cli):
    first = run(LAKE, "run")
    files = contents("run")
    with pytest.raises(InputError, match="already holds a run"):
        run(LAKE, "run")
    with pytest.raises(InputError, match="has seed = 0"):
        run(LAKE | {"seed": 1}, "run", resume=True)
    assert run(LAKE, "run", resume=True) == first
    assert contents("run") == files

    assert cli("learn", "--out", "run", "--resume", "--steps", 4000)[0] == 0
    steps = [row["steps"] for row in RunFolder(Path("run")).read_progress()]
    assert steps == list(range(250, 4001, 250))
    Path("run/checkpoint.safetensors").unlink()
    with pytest.raises(InputError, match="checkpoint is gone"):
        run(LAKE, "run", resume=True)


def contents(out):
    return {path: path.read_bytes() for path in Path(out).iterdir()}


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_in_use_is_refused(cli, resume):
    def join(*_):
        if not refusals:
            refusals.append(cli("learn", "--out", "run", "--resume"))

    refusals = []
    if resume:
        with pytest.raises(ArmletError, match="--resume"):
            run(LAKE, "run", report=press_ctrl_c)
    run(LAKE, "run", resume=resume, report=join)
    status, _, error = refusals[0]
    assert status == 2
    assert "in use" in error
    steps = [row["steps"] for row in RunFolder(Path("run")).read_progress()]
    assert steps == list(range(250, 3001, 250))


@pytest.mark.parametrize(
    ("start", "flags"),
    [
        ({}, ["--steps", 1000]),
        ({}, ["--seconds", 0]),
        ({}, ["--set", "evaluate_every=10"]),
        ({"stop_at": 0, "evaluate_every": 500}, ["--steps", 9000]),
    ],
    ids=str,
)
def test_a_finished_run_is_changed_only_by_learning_more(cli, start, flags):
    run(LAKE | start, "run")
    before = contents("run")
    status, _, error = cli("learn", "--out", "run", "--resume", *flags)
    assert status == 2
    assert "is finished" in error
    assert contents("run") == before


def test_an_unfinished_run_refuses_a_budget_that_it_has_passed(cli):
    with pytest.raises(ArmletError, match="--resume"):
        run(LAKE, "run", report=press_ctrl_c)
    before = contents("run")
    status, _, error = cli("learn", "--out", "run", "--resume", "--steps", 1000)
    assert status == 2
    assert "already learned" in error
    assert contents("run") == before


def test_folders_and_files_may_be_strings():
    first = learn(gather_settings(LearnSettings, LAKE), "run")
    settings = gather_settings(LearnSettings, {}, "run/settings.toml", resumed="run")
    assert learn(settings, "run", resume=True) == first


def test_a_runs_own_settings_repeat_it(cli):
    run(PENDULUM, "first")
    assert cli("learn", "--settings", "first/settings.toml", "--out", "second")[0] == 0
    assert Path("first/policy.onnx").read_bytes() == Path("second/policy.onnx").read_bytes()


def test_a_run_resumes_from_any_folder_but_not_on_a_changed_arm(cli):
    Path("arm.toml").write_text(text := arm_text("desk7"))
    with pytest.raises(ArmletError, match="--resume"):
        run({"arm": "arm.toml", "arms": 16, "steps": 64, **SMALL}, "run", report=press_ctrl_c)
    Path("arm.toml").write_text(text.replace('name = "desk7"', 'name = "other"'))
    os.chdir("run")
    status, _, error = cli("train", "--out", ".", "--resume")
    assert status == 2
    assert "arm file has changed" in error


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda _: b"", lambda _: b"\x80\x04K\x01."]
)
def test_a_damaged_or_pickled_checkpoint_is_refused(damage):
    state = {"a": {"b": np.arange(3)}, "c": [1, None]}
    save_checkpoint(path := Path("checkpoint"), state)
    np.testing.assert_equal(load_checkpoint(path), {**state, "format": 2})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(path)
