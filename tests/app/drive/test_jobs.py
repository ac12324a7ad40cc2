import json
from pathlib import Path

import pytest

from armlet.controller.errors import InputError
from armlet.controller.targets.file import read_targets
from armlet.controller.targets.target import Target

JOB = """do,x,y,z,tilt_deg,turn_deg,speed,dwell
,0.2,-0.04,0.03,0,,,0.5
line,0.26,-0.04,0.03,,,0.05,
line,0.26,0.04,0.03,,,0.05,
reach,0.25,0.1,0.12,45,90,,
"""
ROW = Target((0.2, 0.0, 0.1), "line", 30.0, -45.0, None, 0.04, 0.5)


def run(cli, text, *options, port="batched"):
    Path("job.csv").write_text(text)
    return cli("run", "so101", "--port", port, "--targets", "job.csv", "--json", *options)


def test_a_job_runs_row_by_row(cli):
    status, output, _ = run(cli, JOB, port="mock")
    rows = json.loads(output)["targets"]
    assert status == 0
    assert [row["do"] for row in rows] == ["reach", "line", "line", "reach"]
    assert all(row["reached"] and row["error"] < 0.005 for row in rows)


def test_flags_give_one_target_its_pose_and_speed(cli):
    flags = "--tilt", 0, "--turn", -30, "--speed", 0.1, "--json"
    status, output, _ = cli("run", "so101", "--port", "batched", "--target", 0.2, 0, 0.05, *flags)
    assert status == 0
    assert json.loads(output)["targets"][0]["angle_error"] < 0.05


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (JOB.replace(",0.2,-0.04", "line,0.2,-0.04"), "line 2 is a line with no row"),
        (JOB.replace("reach", "pik"), "line 5: do = 'pik'"),
        (JOB.replace("0.05,", "40,"), "line 3: A speed"),
        (
            JOB + "reach,0.4,0,0.1,0,,,\n",
            "line 6 (0.4, 0, 0.1) cannot be reached with a tilt",
        ),
        (JOB + ",0.06,0.2,0.1,,,,\nline,0.06,-0.2,0.1,,,,\n", "line 7 (0.06, -0.2, 0.1) cannot"),
    ],
)
def test_a_wrong_row_anywhere_moves_nothing(cli, text, said):
    status, _, error = run(cli, text)
    assert status == 2
    assert said in " ".join(error.split())
    assert not Path("runs").exists()


def test_a_pose_that_only_stiffer_servos_could_take_moves_nothing(cli):
    flags = "--target", 0.0767, 0.1611, 0.1829, "--tilt", 74.8
    assert cli("run", "so101", "--port", "batched", *flags, "--dry-run")[0] == 0
    status, _, error = cli("run", "so101", "--port", "mock", *flags)
    assert (status, "nearest" in error) == (2, True)
    assert not Path("runs").exists()


def test_a_line_that_strays_ends_the_run_if_asked_to(cli):
    job = "do,x,y,z,speed\n,0.55,-0.1,0.2,\n" + "line,0.7,0.1,0.2,1\nline,0.55,-0.1,0.2,1\n" * 2
    Path("job.csv").write_text(job)
    flags = "--port", "batched", "--targets", "job.csv", "--on-miss", "stop", "--json"
    reasons = [row["reason"] for row in json.loads(cli("run", "iiwa", *flags)[1])["targets"]]
    assert reasons == [None, "strayed from the line", *["the run ended first"] * 3]


def test_a_line_is_not_tried_from_a_row_that_was_missed(cli):
    status, output, _ = run(cli, JOB, "--timeout", 0.2)
    rows = json.loads(output)["targets"]
    assert status == 1
    assert [row["reason"] for row in rows[1:3]] == ["the row before was not reached"] * 2


@pytest.mark.parametrize(
    "text",
    [
        "do,x,y,z,tilt_deg,turn_deg,speed,dwell\nline,0.2,0,0.1,30,-45,0.04,0.5\n",
        "Dwell (s);Do;X;Y;Z;Tilt (°);turnDeg;Speed [m/s]\r\n0,5;Line;0,2;0;0,1;30°;-45;0,04\r\n",
        "do,x,y,z,tool_tilt_deg,turn_deg,max_speed,dwell time\nline,0.2,0,0.1,30,-45,0.04,0.5\n",
        "x,y,z,do,tilt deg,turn in degrees,speed mm/s,dwell_ms,note\n.2,0,.1,LINE,30,-45,40,500,hi",
    ],
)
def test_columns_as_people_name_them(text):
    Path("job.csv").write_bytes(text.encode())
    assert list(read_targets("job.csv").values()) == [ROW]


@pytest.mark.parametrize(
    ("columns", "said"), [("tilt,a", "Call it tilt_deg"), ("speed,Speed", "two columns")]
)
def test_an_unclear_column_is_named(columns, said):
    Path("job.csv").write_text(f"x,y,z,{columns}\n0.2,0,0.1,0.1,0.1\n")
    with pytest.raises(InputError, match=said):
        read_targets("job.csv")
