import errno
import io
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

import armlet
from armlet import InputError, load_recording
from armlet.controller.recording.recorder import Recorder

TARGET = (0.25, 0.1, 0.2)
PATH = Path("run.mcap")


@pytest.fixture
def ticks():
    seen = []
    with armlet.reaching("desk7", "batched", record=PATH) as reacher:
        reacher.loop.listeners.append(seen.append)
        reacher.reach(TARGET)
    return seen


def test_every_tick_comes_back_exactly(ticks, desk7):
    recording = load_recording(PATH)
    assert (recording.complete, recording.spec, recording.facts["port"]) == (True, desk7, "batched")
    np.testing.assert_array_equal(recording.column("angles"), [t.reading.angles for t in ticks])
    for field in ("observed", "asked", "sent", "target", "time"):
        np.testing.assert_array_equal(recording.column(field), [getattr(t, field) for t in ticks])
    with PATH.open("rb") as file:
        assert len(list(make_reader(file).iter_messages())) == len(ticks)


def test_a_file_cut_anywhere_gives_its_whole_ticks(ticks):
    data, counts = PATH.read_bytes(), []
    for end in range(len(data) // 2, len(data) // 2 + 1500, 7):
        PATH.write_bytes(data[:end])
        recording = load_recording(PATH)
        assert not recording.complete
        counts.append(len(recording.ticks))
    assert counts == sorted(counts)
    assert 0 < counts[0] < counts[-1] < len(ticks)


def test_it_is_readable_after_kill_9():
    code = (
        "import armlet, pathlib, time\n"
        "with armlet.reaching('desk7', 'batched', record=pathlib.Path('run.mcap')) as r:\n"
        "    r.loop.wait(1.0); print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        for _ in range(300):
            time.sleep(0.1)
            if PATH.read_bytes().count(b'"index":19,'):
                break
        child.kill()
    recording = load_recording(PATH)
    assert (len(recording.ticks), recording.complete) == (20, False)


def test_a_full_disk_does_not_stop_the_arm(monkeypatch, capsys):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    opener = Path.open
    monkeypatch.setattr(Path, "open", lambda p, mode: Full() if mode == "xb" else opener(p, mode))
    with armlet.reaching("desk7", "batched") as reacher:
        assert reacher.reach(TARGET).reached
    assert capsys.readouterr().err.count("No space left") == 1


def test_other_files_are_neither_replaced_nor_misread():
    PATH.write_text("precious notes")
    with (
        pytest.raises(InputError, match="exists"),
        armlet.reaching("desk7", "batched", record=PATH),
    ):
        pass
    assert PATH.read_text() == "precious notes"
    with pytest.raises(InputError, match="not an armlet recording"):
        load_recording(PATH)


def test_a_simulator_that_outruns_the_writer_loses_no_tick(monkeypatch):
    monkeypatch.setattr("armlet.controller.recording.recorder.BACKLOG", 20)
    with armlet.reaching("desk7", "batched", record=Path("fast.mcap")) as reacher:
        reacher.loop.wait(3.0)
    ticks = load_recording(Path("fast.mcap")).ticks
    assert [tick.index for tick in ticks] == list(range(reacher.loop.ticks))


def test_paths_may_be_strings_and_a_target_a_tuple():
    with armlet.reaching("desk7", "batched", record="run.mcap") as reacher:
        loop = reacher.loop
        loop.tick(lambda _: (loop.stay, 0.0), TARGET)
    recording = load_recording("run.mcap")
    assert recording.complete
    assert recording.ticks[0].target == list(TARGET)


def test_a_tick_that_cannot_be_stored_is_named_and_loses_no_earlier_one(capsys):
    with armlet.reaching("desk7", "batched", record=PATH) as reacher:
        loop = reacher.loop
        loop.tick(lambda _: (loop.stay, 0.0))
        loop.listeners[0](object())
    assert "recording to run.mcap stopped: " in capsys.readouterr().err
    assert len(load_recording(PATH).ticks) == 1


def test_dropped_ticks_are_counted(ticks, desk7, monkeypatch, capsys):
    monkeypatch.setattr("armlet.controller.recording.recorder.BACKLOG", 5)
    recorder = Recorder("slow.mcap", desk7)
    for tick in ticks[:8]:  # Its thread has not started, as if the disk were stuck.
        recorder(tick)
    with recorder:
        pass
    assert "lacks 3 ticks" in capsys.readouterr().err
    assert len(load_recording("slow.mcap").ticks) == 5


def test_a_disk_that_is_still_stuck_at_the_end_is_reported(desk7, monkeypatch, capsys):
    unstuck = threading.Event()
    monkeypatch.setattr("armlet.controller.recording.recorder.CLOSE_TIMEOUT", 0.01)
    monkeypatch.setattr(
        "armlet.controller.recording.recorder.Writer.finish", lambda _: unstuck.wait()
    )
    with Recorder(PATH, desk7):
        pass
    unstuck.set()
    assert "may be cut short" in capsys.readouterr().err
