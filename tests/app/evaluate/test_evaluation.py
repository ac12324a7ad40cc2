import json
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from armlet import load_policy
from armlet.app.drive import ports
from armlet.app.evaluate import scoring
from armlet.app.evaluate.evaluation import load_evaluation, wilson_interval
from armlet.app.evaluate.problems import draw_problems
from armlet.app.evaluate.scoring import score, verdicts
from armlet.policies.arm.rival import NAME, Rival


def test_json_is_one_object_and_episodes_are_saved(cli):
    status, output, _ = cli(
        "eval", "desk7", "--port", "mock", "--episodes", 5, "--json", "--out", "e.json"
    )
    result = json.loads(output)
    assert (status, result["success"], result["table"], result["body"]) == (0, 1, 0, 0)
    assert load_evaluation(Path("e.json")).summary()["mean_ticks"] == result["mean_ticks"]


def test_the_table_shows_every_simulator_and_the_rival(cli):
    status, output, _ = cli("eval", "desk7", "--port", "mock", "--episodes", 2)
    assert status == 0
    assert all(word in output for word in ("mock", "batched", "34.2%–100.0%", NAME))


@pytest.mark.parametrize(
    "flags",
    [
        *("--episodes=0", "--tolerance=5", "--tolerance=nan", "--timeout=0", "--out=file/e.json"),
        *("--animation=a.png", "--animation=file/a.gif", "--animation=a.gif --out=a.gif"),
    ],
)
def test_bad_options_move_nothing(cli, flags):
    Path("file").touch()
    assert cli("eval", "desk7", "--port", "batched", *flags.split())[0] == 2
    assert not Path("runs").exists()


@pytest.mark.parametrize(("at", "finished"), [(0.5, False), (7, True)])
def test_a_fault_keeps_the_finished_episodes(cli, monkeypatch, at, finished):
    faulty = partial(ports.open_port, faults=[f"unplug:at={at}"], physics="batched")
    monkeypatch.setattr(ports, "open_port", faulty)
    status, output, error = cli("eval", "desk7", "--port", "mock", "--json", "--out", "e.json")
    result = json.loads(output)
    assert (status, result["success"]) == (3, 1 if finished else None)
    assert "link lost" in result["fault"]
    assert "link lost" in error
    assert Path("e.json").exists() == finished
    if finished:
        assert len(load_evaluation(Path("e.json")).episodes) == result["episodes"] < 100


def test_an_interrupted_comparison_keeps_the_score(cli, monkeypatch):
    monkeypatch.setattr(scoring, "score", lambda *_: signal.raise_signal(signal.SIGINT))
    status, output, _ = cli("eval", "desk7", "--port", "batched", "--episodes", 1)
    assert (status, "100.0%" in output) == (3, True)


def test_the_true_tip_is_judged_not_the_encoders(desk7):
    bent = replace(desk7, tool=replace(desk7.tool, xyz=(0.012, 0.0, 0.07)))
    result = score(
        load_policy("desk7"), "", desk7, "batched", draw_problems(desk7, 3, 0), truth=bent
    )
    assert result.summary()["success"] == 0
    assert all(0.012 < episode.error < 0.018 for episode in result.episodes)


@pytest.mark.parametrize("task", ["poses", "obstacles"])
def test_poses_and_obstacles_are_scored(cli, task):
    options = "--task", task, "--episodes", 12, "--json", "--out", "e.json"
    status, output, _ = cli("eval", "so101", "--port", "batched", *options)
    result = json.loads(output)
    assert (status, result["task"], result["table"], result["success"]) == (0, task, 0, 1)
    assert load_evaluation(Path("e.json")).task == task


def test_half_of_the_poses_point_down_near_the_table(desk7):
    targets = [problem.target for problem in draw_problems(desk7, 20, 0, task="poses")]
    assert sum(each.tilt_deg == 0 and each.point[2] < 0.08 for each in targets) == 10
    assert all(each.turn_deg is not None for each in targets)


def test_the_rival_reaches_and_its_wins_are_told(desk7):
    targets = draw_problems(desk7, 12, 0)
    theirs = score(Rival(desk7), NAME, desk7, "batched", targets)
    idle = score(lambda _: (np.ones(7, dtype=int), 0.0), "idle", desk7, "batched", targets[:1])
    assert theirs.summary()["success"] == 1
    assert "wins on success" in next(verdicts([idle, theirs]))


def test_wilson_interval():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
