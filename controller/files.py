"""Reading users' text files and replacing files without ever leaving half of one."""

import os
import shutil
from pathlib import Path

from .errors import InputError


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """Return a UTF-8 file's text, or raise InputError naming `what` and the cause."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise InputError(f"The {what} {path} is over the limit of {max_bytes / 1e6:g} MB.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {what} {path} is not UTF-8 text; save it as UTF-8.") from error


def write_atomically(path: Path, data: bytes) -> None:
    """Make `path` hold `data`. After any failure or crash it holds that or what it held before."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
