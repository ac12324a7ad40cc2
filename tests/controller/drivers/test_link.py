import math
import os
import threading
from contextlib import closing
from pathlib import Path

import pytest

from armlet import SafetyStop
from armlet.controller.drivers.link import SerialLink
from armlet.controller.drivers.pico.port import probe
from armlet.sim.mock.devices import make_device, mock_calibrated
from armlet.sim.mock.pty import PtyServer
from armlet.sim.plant import Plant


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_closed_link_writes_to_no_other_file():
    ends = os.openpty()
    link = SerialLink(os.ttyname(ends[1]), 1_000_000)
    link.close()
    with Path("next").open("wb"), pytest.raises(SafetyStop):
        link.write(b"goal")
    assert Path("next").read_bytes() == b""
    for end in ends:
        os.close(end)


@pytest.fixture
def many_open_files():
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 2048:
        pytest.skip("this system allows too few open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    descriptors = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
    yield
    for descriptor in descriptors:
        os.close(descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.usefixtures("many_open_files")
def test_a_port_and_the_mock_work_with_over_1024_files_open(desk7):
    stop = threading.Event()
    device = make_device(Plant(mock_calibrated(desk7), "batched"))
    with closing(PtyServer(device)) as server, closing(SerialLink(server.path, 115_200)) as link:
        thread = threading.Thread(target=server.serve, args=(stop,))
        thread.start()
        try:
            greeting = probe(link)
        finally:
            stop.set()
            thread.join()
        assert greeting.channels == 7
        with pytest.raises(SafetyStop, match="link lost"):  # Nobody reads, so the buffer fills.
            link.write(bytes(1_000_000))


def test_a_port_with_no_descriptor_keeps_deadlines_without_being_reconfigured(monkeypatch):
    with closing(SerialLink("loop://", 115_200)) as link:
        reconfigured = []
        monkeypatch.setattr(link._serial, "_reconfigure_port", lambda: reconfigured.append(True))
        link.write(b"goal")
        assert link.read(3, -math.inf) == b"goa"
        deadline = link.clock.now() + 0.02
        assert link.read(3, deadline) == b"l"
        assert link.clock.now() >= deadline
        assert reconfigured == []
