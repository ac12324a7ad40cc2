import os
import subprocess
import sys
from pathlib import Path

import pytest

from armlet.app.cli import COMMANDS

RUN = f'"{sys.executable}" -m armlet run desk7 --port batched --target 0.25 0.1 0.2 --json'

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def shell(line, **pipes):
    return subprocess.run(line, shell=True, text=True, check=False, **pipes)


def test_a_reader_that_has_gone_does_not_change_the_status():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert shell(RUN, stdout=pipe, stderr=pipe).returncode == 0


def test_closed_streams_are_never_taken_by_a_port_or_a_recording():
    assert shell(f"{RUN} --record run.mcap <&- >&- 2>&-").returncode == 0
    assert Path("run.mcap").read_bytes().startswith(b"\x89MCAP")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    ended = shell(f"{RUN} >/dev/full", stderr=subprocess.PIPE)
    assert ended.returncode == 3
    assert ended.stderr.splitlines()[-1] == "armlet: Input or output: No space left on device."


def test_help_says_what_each_command_is_for(cli):
    output = " ".join(cli("--help")[1].split())
    assert all(
        name + " " + text in output for each in COMMANDS.values() for name, text in each.items()
    )
    assert "Exit status" in cli("run", "--help")[1]
