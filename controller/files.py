"""Reading users' files and writing files without ever leaving half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


def read_bytes(path: Path, what: str, max_bytes: int) -> bytes:
    """Return a file's content, or raise InputError naming `what` and the cause."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise InputError(f"The {what} {path} is over the limit of {max_bytes / 1e6:g} MB.")
    return data


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """Return a UTF-8 file's text, or raise InputError naming `what` and the cause."""
    data = read_bytes(path, what, max_bytes)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"The {what} {path} is not UTF-8 text; save it as plain text in UTF-8."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which then replaces `path`: wholly, or on any failure not at all."""
    try:
        path = path.resolve()
        # Replacing needs only the folder's permission, so the file's own is checked here.
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"Cannot write {path}: it is read-only, or not a plain file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            draft.touch()
            mode = (path if path.exists() else draft).stat().st_mode
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")


def write_new(path: Path, data: bytes) -> None:
    """Like `write_atomically`, but never over an existing file."""
    refuse_existing(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)  # Claims the name, should another process want it too.
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        write_atomically(path, data)
    except BaseException:
        path.unlink()
        raise
