import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from armlet.controller.description.arm_file import load_arm

os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Run in an empty folder, so that recordings and runs never land in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def desk7():
    return load_arm("desk7")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test data in ../shared/data is absent")
    return folder


@pytest.fixture
def cli(capfd):
    """Run `armlet` in this process; returns (exit status, standard output, standard error)."""
    from armlet.app.cli import main

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run
