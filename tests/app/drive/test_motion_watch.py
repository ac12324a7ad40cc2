"""Exit status 2 promises that nothing moved, in every command that drives an arm."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest
from bus_owner import Typist

from armlet import InputError, Loop
from armlet.app.drive import ports
from armlet.app.evaluate.evaluation import load_evaluation
from armlet.controller.description.arm_file import arm_text
from armlet.sim.sim_arm import SimArm

COMMANDS = {
    "run": ["desk7", "--target", 0.25, 0.1, 0.2],
    "eval": ["desk7", "--episodes", 2, "--no-compare"],
    "identify": ["arm.toml"],
    "jog": ["desk7"],
    "park": ["desk7"],
}


def fail_when(monkeypatch, due):
    """Make a tick raise InputError once `due(loop)`."""
    tick = Loop.tick

    def failing(loop, *arguments, **keywords):
        if due(loop):
            raise InputError("Something is malformed.")
        return tick(loop, *arguments, **keywords)

    monkeypatch.setattr(Loop, "tick", failing)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("ticks", "expected"), [(0, 2), (12, 3)])
def test_the_status_tells_whether_the_arm_moved(cli, monkeypatch, command, ticks, expected):
    def holding_arm(spec, plant):
        plant.place(spec.column("home") + 0.2)
        arm = SimArm(spec, plant)
        arm.enable()
        return arm

    Path("arm.toml").write_text(arm_text("desk7"))
    typist = Typist(*["right"] * 30)
    monkeypatch.setattr("armlet.app.bringup.keyboard.open_keyboard", lambda _: nullcontext(typist))
    monkeypatch.setattr(ports, "SimArm", holding_arm)
    fail_when(monkeypatch, lambda loop: loop.ticks >= ticks)
    status, _, error = cli(command, *COMMANDS[command], "--port", "batched")
    assert "Something is malformed." in error
    assert status == expected


def test_run_still_prints_its_json(cli, monkeypatch):
    fail_when(monkeypatch, lambda loop: loop.ticks >= 5)
    result = json.loads(cli("run", *COMMANDS["run"], "--port", "batched", "--json")[1])
    assert result["fault"] == "Something is malformed."
    assert [target["reached"] for target in result["targets"]] == [False]


def test_eval_still_saves_its_finished_episodes(cli, monkeypatch):
    fail_when(monkeypatch, lambda loop: loop.ticks >= 200)
    status, _, _ = cli("eval", "desk7", "--port", "batched", "--out", "scores.json")
    assert status == 3
    assert load_evaluation(Path("scores.json")).episodes


def test_eval_that_cannot_save_has_still_moved(cli, monkeypatch):
    def full_disk(*_):
        raise InputError("No space left on device.")

    monkeypatch.setattr("armlet.app.evaluate.evaluation.Evaluation.save", full_disk)
    assert cli("eval", *COMMANDS["eval"], "--port", "batched", "--out", "scores.json")[0] == 3
