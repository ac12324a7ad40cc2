import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from msgspec.structs import replace

from armlet.app.evaluate.evaluation import Episode, Evaluation
from armlet.app.reports.page import BINS, curve, new_chart
from armlet.app.train.run_folder import RunFolder
from armlet.controller.arm import Reading
from armlet.controller.errors import Cause, Fault
from armlet.controller.geometry.kinematics import Chain
from armlet.controller.recording.recorder import Recorder
from armlet.controller.tick import Tick

ODD = "<b>肘 $x^$ {{7*7}}"
ESCAPED = "&lt;b&gt;肘 $x^$ {{7*7}}"


@pytest.fixture
def odd_arm(desk7):
    joints = (replace(desk7.joints[0], name=ODD), desk7.joints[1])
    return replace(desk7, name=ODD, joints=joints)


def report(cli, *arguments):
    """The page, and the text in each of its charts."""
    status, out, err = cli("report", *arguments)
    assert (status, err) == (0, "")
    page = Path(out.strip()).read_text("utf-8")
    assert not re.search(r"""<script|<link|(src|href)=["'](?!data:)""", page)
    charts = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)]
    return page, ["|".join(ElementTree.fromstring(chart).itertext()) for chart in charts]


def figures(page):
    return {label: value for value, label in re.findall(r"<div><b>(.*?)</b>(.*?)</div>", page)}


def evaluation(spec, *endings):
    episodes = [Episode((0.2, 0.01 * i, 0.1), end, 20, 0.002) for i, end in enumerate(endings)]
    return Evaluation(spec, ODD, "mock", 0.003, True, episodes)


def test_an_evaluation_maps_its_misses(cli, odd_arm):
    evaluation(odd_arm, "success", "timeout", "success", "table").save(Path("scores.json"))
    page, charts = report(cli, "scores.json")
    assert figures(page)["reached within 3 mm"] == "50.0%"
    assert "<td>2</td><td>0.200, 0.010, 0.100</td><td>timed out</td><td>2.0</td>" in page
    assert all(words in charts[0] for words in ("reached (2)", "timed out (1)", "something (1)"))
    assert ESCAPED in page
    assert ODD not in page


def test_a_training_run_before_and_after_it_finishes(cli, desk7):
    (folder := RunFolder(Path("run"))).create(f"arm = '{ODD}'\n[sac]\nbatch = 256\n")
    page, charts = report(cli, "run")
    assert ("has not finished" in page, charts) == (True, [])

    folder.write_progress([{"steps": 10, "seconds": 1}, {"steps": 20, "seconds": 7, "return": 1}])
    evaluation(desk7, "timeout").save(Path("run/evaluation.json"))
    folder.write_result({})
    page, charts = report(cli, "run")
    assert "has not finished" not in page
    assert figures(page)["learning, 20 steps"] == "7.0 s"
    assert "Return while exploring" in charts[0]
    assert "timed out (1)" in charts[1]
    assert ODD not in page


def record(spec, count):
    """The arm stands on its first target and away from its second, then stalls."""
    angles, stay = np.zeros(2), np.ones(2, int)
    tip = Chain(spec).tip(angles)
    with Recorder(Path("run.mcap"), spec, port=ODD) as recorder:
        for index in range(count):
            reading = Reading(index / 20, angles, angles + np.radians([3, 0]), True)
            target = tip + 0.1 * (index >= count / 2)
            tick = Tick(index, index / 20, 0.0, reading, angles, target, stay, 0.0, stay, 0.0)
            if index == count - 1:
                broken = replace(reading, angles=angles * np.nan)
                tick = replace(tick, reading=broken, lateness=0.012, fault=Fault(Cause.STALL, ODD))
            recorder(replace(tick, blocked="too near") if index % 4 == 0 else tick)


def test_a_recording(cli, odd_arm):
    record(odd_arm, 40)
    page, charts = report(cli, "run.mcap")
    assert figures(page) == {
        "40 ticks at 20 Hz": "1.9 s",
        "targets reached": "1 of 2",
        "of ticks changed by the guard": "25.0%",
        "worst lateness of a tick": "12.0 ms",
        "faults and stops": "1",
    }
    assert f"Stopped at 1.95 s: joint {ESCAPED}: stalled" in page
    assert f"<td>{ESCAPED}</td><td>3.0</td>" in page
    assert "<td>too near</td><td>10</td><td>0.00</td><td>1.80</td>" in page
    assert ODD not in page
    assert ODD in charts[2]


@pytest.mark.parametrize(("count", "words"), [(0, "holds no ticks"), (2, "1 ticks at")])
def test_a_recording_cut_short(cli, odd_arm, count, words):
    record(odd_arm, count)
    data = Path("run.mcap").read_bytes()
    Path("run.mcap").write_bytes(data[: data.rindex(b'"setpoint":[' if count else b'"setpoint"')])
    page, _ = report(cli, "run.mcap")
    assert "cut short" in page
    assert words in page


def test_a_long_curve_is_bounded_and_keeps_its_spikes():
    values = np.zeros(72_000)
    values[[123, 50_001, 60_000]] = 5, -7, np.nan
    _, ((axes,),) = new_chart(1, 1, 2)
    curve(axes, np.arange(len(values)), values)
    drawn = axes.lines[0].get_ydata()
    assert (len(drawn), drawn.min(), drawn.max()) == (2 * BINS, -7, 5)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("gone.json", None, "Cannot read"),
        (".", None, "no training run"),
        ("notes.txt", "hello", "is not a run's folder"),
        ("other.json", "{}", "not an armlet evaluation"),
        ("empty.mcap", "", "not an armlet recording"),
    ],
)
def test_other_files_are_refused(cli, name, content, words):
    if content is not None:
        Path(name).write_text(content)
    status, _, err = cli("report", name)
    assert (status, words in err, list(Path().glob("*.html"))) == (2, True, [])


def test_damaged_progress_is_named(cli):
    (folder := RunFolder(Path("run"))).create("")
    folder.write_progress([{"steps": "many", "seconds": 1}])
    status, _, err = cli("report", "run")
    assert (status, "row 1" in err) == (2, True)


def test_only_a_report_is_replaced(cli, desk7):
    evaluation(desk7, "success").save(Path("scores.json"))
    Path("scores.html").write_text("mine")
    assert cli("report", "scores.json")[0] == 2
    assert Path("scores.html").read_text() == "mine"
