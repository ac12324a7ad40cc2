import os
import signal
import subprocess
from pathlib import Path

import pytest

from armlet.app.drive.demo import mock_port


@pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")
def test_the_mock_is_ended_even_while_suspended(monkeypatch):
    started = []

    class Watched(subprocess.Popen):
        def __enter__(self):
            started.append(self)
            return self

    monkeypatch.setattr(subprocess, "Popen", Watched)
    with mock_port("desk7", Path("mock.toml")):
        started[0].send_signal(signal.SIGSTOP)
    assert started[0].returncode is not None
