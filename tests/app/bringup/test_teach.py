from pathlib import Path

import numpy as np
import pytest
from bus_owner import PORT, Typist, plug_in, write_arm
from bus_rig import Rig

from armlet.controller.errors import InputError
from armlet.controller.targets.file import read_targets

OUT = Path("targets.csv")


@pytest.fixture
def rig():
    return Rig("feetech")


@pytest.fixture
def teach(cli, monkeypatch, rig):
    def run(*keys):
        plug_in(monkeypatch, rig, typist := Typist(*keys))
        arm = write_arm(Path("arm.toml"), rig.spec)
        return cli("teach", "--arm", arm, "--port", PORT, "--out", OUT)[0], typist.said

    return run


def save(rig, pose):
    return lambda: rig.plant.place(np.array(pose)), "enter"


def test_targets_are_saved_undone_and_checked(rig, teach):
    home, under_table = rig.spec.column("home"), [0, 1.3, 0, 0, 0]
    keys = (*save(rig, home), *save(rig, home + 0.1), "", "u", *save(rig, under_table))
    status, said = teach(*keys, *save(rig, home - 0.2), "", "q")
    assert status == 0
    assert OUT.read_text().startswith("x,y,z\n")
    tips = rig.plant.simulator.chain.tip(np.array([home, home - 0.2]))
    np.testing.assert_allclose([row.point for row in read_targets(OUT).values()], tips, atol=0.001)
    assert sum("under the table" in line for line in said) == 1


def test_targets_survive_a_lost_link(rig, teach):
    assert teach(*save(rig, rig.spec.column("home")), lambda: rig.inject("unplug"), "")[0] == 3
    assert len(read_targets(OUT)) == 1


def test_an_existing_file_is_never_lost(rig, teach):
    OUT.write_text("mine")
    assert teach(*save(rig, rig.spec.column("home")))[0] == 2
    assert OUT.read_text() == "mine"


def test_an_arm_with_one_joint_off_is_still_not_dropped_unasked(rig, teach):
    rig.holding()
    rig.plant.temperature[0] = 80
    assert teach("", "enter", "q")[0] == 2
    assert rig.plant.powered[1:].all()


@pytest.mark.parametrize(("key", "confirmation"), [("enter", "Target 2"), ("u", "Took back")])
def test_only_what_was_saved_is_confirmed(rig, teach, monkeypatch, key, confirmation):
    def full_disk(*_):
        raise InputError("No space left on device.")

    monkeypatch.setattr("armlet.app.bringup.teach.write_atomically", full_disk)
    status, said = teach(*save(rig, rig.spec.column("home")), "", key, "", "q")
    assert not any(confirmation in line for line in said)
    assert status == 3
    assert len(read_targets(OUT)) == 1
