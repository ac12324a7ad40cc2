import csv
import json
from pathlib import Path

import pytest
from places import ROOT

from armlet.app.sweep.file import load_sweep
from armlet.controller.errors import InputError

STUDIES = sorted((ROOT / "benchmarks" / "studies").glob("*.toml"))
SWEEP = """
command = "learn"
seeds = [0, 1]
[settings]
env = "toy_envs:Match-v0"
algo = "sarsa"
steps = 250
episodes = 10
[grid]
tabular.rate = [0.1, 0.5]
"""


def write(text):
    Path("sweep.toml").write_text(text)
    return Path("sweep.toml")


def sheet(out):
    with Path(out, "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_variants_grid_and_seeds_multiply_and_later_ones_win():
    trials = load_sweep(write(SWEEP + "[variants.a]\n[variants.b]\nseconds = 2\n")).trials
    assert [trial.label for trial in trials[::2]] == [
        f"{name} tabular.rate={rate}" for name in "ab" for rate in (0.1, 0.5)
    ]
    last = trials[-1].settings
    assert (last.seed, last.tabular.rate, last.steps, last.seconds) == (1, 0.5, None, 2)
    assert len({trial.name for trial in trials}) == 8


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[0.1, 0.5]", "0.1", "must list its values"),
        ("[0.1, 0.5]", "[0.1, 0.1]", "twice"),
        ("[0.1, 0.5]", "[0.1, 7]", "tabular.rate = 7"),
        ("tabular.rate", "tabular.rat", "Did you mean tabular.rate"),
        ("steps = 250", "seed = 3", "give seeds at the top"),
        ('"learn"', '"fly"', "choose learn or train"),
        ("seeds", "format = 2\nseeds", "has format 2"),
        ("250", "2,5", "line 7"),
    ],
)
def test_mistakes_are_named_before_anything_runs(old, new, cause):
    with pytest.raises(InputError, match=cause):
        load_sweep(write(SWEEP.replace(old, new)))


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_every_study_loads(path):
    assert load_sweep(path).trials


def test_a_failed_trial_loses_no_others_and_a_rerun_skips_what_is_done(cli):
    write(SWEEP + '[variants."=bad $x$"]\noptions.fault = "raise"\n[variants.good]\n')
    status, out, error = cli("sweep", "sweep.toml", "--out", "out", "--jobs", 1, "--json")
    assert status == 3
    assert "4 of 8 trials failed" in error
    assert [row["values"] for row in json.loads(out)["rows"]] == [[], [], [0, 0], [0, 0]]
    assert sheet("out")[0]["label"].startswith("'=bad")
    assert "the task broke" in sheet("out")[0]["error"]
    assert Path("out/results.png").read_bytes().startswith(b"\x89PNG")
    results = {path: path.stat().st_mtime_ns for path in Path("out").glob("trials/*/result.json")}
    assert all(Path(json.loads(path.read_text())["policy"]).is_file() for path in results)

    write(SWEEP + "[variants.good]\n")
    status, out, error = cli("sweep", "sweep.toml", "--out", "out")
    assert (status, error) == (0, "")
    assert "good tabular.rate=0.5" in out
    assert [path.stat().st_mtime_ns for path in results] == list(results.values())
    assert len(results) == 4


def test_a_folder_of_other_files_is_refused(cli):
    status, _, error = cli("sweep", write(SWEEP), "--out", ".")
    assert status == 2
    assert "no sweep wrote" in error


@pytest.mark.slow
def test_a_crashed_process_loses_no_others(cli):
    text = SWEEP.replace("[0, 1]", "[0]").replace("[0.1, 0.5]", "[0.1]")
    write(text + '[variants.bad]\noptions.fault = "crash"\n[variants.good]\n')
    assert cli("sweep", "sweep.toml", "--out", "out", "--jobs", 2)[0] == 3
    assert [(bool(row["error"]), row["mean_return"]) for row in sheet("out")] == [
        (True, ""),
        (False, "0.0"),
    ]


@pytest.mark.slow
def test_ray_gives_the_same_results_as_local_cores(cli, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "")  # Or Ray reports that they are off.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray to loopback.
    # Without this file Ray asks cloud metadata servers where it is, even with statistics off.
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    write(SWEEP.replace("toy_envs:Match-v0", "FrozenLake-v1").replace("250", "5000"))
    head = {"num_cpus": 1, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    try:
        assert cluster.address.startswith("127.0.0.1:")
        assert cli("sweep", "sweep.toml", "--out", "ray", "--ray", cluster.address)[0] == 0
    finally:
        cluster.shutdown()
    assert cli("sweep", "sweep.toml", "--out", "local", "--jobs", 1)[0] == 0
    policies = [sorted(Path(out).glob("trials/*/policy.onnx")) for out in ("ray", "local")]
    assert len(policies[0]) == 4
    assert [path.read_bytes() for path in policies[0]] == [
        path.read_bytes() for path in policies[1]
    ]
