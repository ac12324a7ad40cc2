import os
from pathlib import Path

import pytest

from armlet.controller.errors import InputError
from armlet.controller.files import write_atomically, write_new


def test_a_write_goes_through_a_link_and_keeps_the_mode():
    real, link = Path("real"), Path("link")
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o640)


def test_only_plain_files_are_replaced():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="not a plain file"):
        write_atomically(Path("pipe"), b"new")
    assert Path("pipe").is_fifo()


def test_a_new_file_never_replaces_one():
    write_new(Path("folder/file"), b"first")
    with pytest.raises(InputError, match="already exists"):
        write_new(Path("folder/file"), b"second")
    assert Path("folder/file").read_bytes() == b"first"


def test_a_failed_new_file_leaves_nothing(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_new(Path("file"), b"data")
    assert not list(Path().iterdir())
