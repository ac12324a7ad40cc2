"""docs/so101.md, command by command, on a mock arm whose zeros the commands must find."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from bus_owner import PORT, Owner, calibrate_as_lerobot, plug_in
from bus_rig import Rig, bus_spec
from msgspec.structs import replace
from places import ROOT

PAGE = ROOT / "docs" / "so101.md"


def steps():
    """Each command of the page, with the lines that it is shown to print."""
    for block in re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL):
        for step in block.split("$ armlet ")[1:]:
            command, *shown = step.splitlines()
            yield shlex.split(command), [line for line in shown if line.strip() != "..."]


@pytest.mark.parametrize("lerobot", [True, False])
def test_the_page_leads_to_a_reached_target(cli, monkeypatch, lerobot):
    spec = bus_spec("feetech")
    upright = [replace(j, calibration=replace(j.calibration, sign=1)) for j in spec.joints]
    rig = Rig(replace(spec, joints=tuple(upright)), spare=[6])
    owner = Owner(rig, pose_error=np.radians([3, -3, 3, 3, -3]))
    owner.targets = [spec.column("home"), spec.column("home") + 0.2]
    plug_in(monkeypatch, rig, owner)
    adapter = SimpleNamespace(device=PORT, vid=0x1A86, pid=0x55D3, description="USB Serial")
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [adapter])
    monkeypatch.setattr("armlet.app.drive.consent.ask", lambda question: "y")
    if lerobot:
        calibrate_as_lerobot(rig, Path("my_follower.json"), owner.pose_error)

    for command, shown in steps():
        first_calibration = command[0] == "calibrate" and "--refine" not in command
        if first_calibration and ("--from-lerobot" in command) != lerobot:
            continue
        status, out, err = cli(*command)
        assert status == 0, (command, out, err)
        for line in shown:
            assert line in out + err
        if "--target" in command:
            assert np.linalg.norm(rig.plant.tip - np.array(command[-3:], float)) < 0.005
        if "--targets" in command:
            assert np.linalg.norm(rig.plant.tip - owner.chain.tip(owner.targets[-1])) < 0.005
    assert command[0] == "park"
    assert not rig.plant.powered.any()
