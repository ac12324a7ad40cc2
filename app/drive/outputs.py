"""Finding out before the arm moves, not after, that a result could not be saved."""

import os
from pathlib import Path

from ...controller.errors import InputError
from ...controller.files import refuse_existing


def require_writable(path: Path) -> None:
    """Raise InputError unless `write_atomically` may make or replace `path`. Writes nothing."""
    path = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.access(path, os.W_OK):  # noqa: PTH110
        raise InputError(f"Cannot write {path}: it is read-only.")
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write to.")


def require_new(*paths: Path) -> None:
    """Raise InputError unless each of `paths` is a different file that can be made."""
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"Two results cannot both be saved as {paths[0]}.")
    for path in paths:
        refuse_existing(path)
        require_writable(path)


def require_editable_arm(path: Path) -> None:
    """Raise InputError unless `path` is a file, not a built-in arm's name, and may be replaced."""
    if not os.path.lexists(path):
        raise InputError(f"There is no arm file {path}. Make one with `armlet new`.")
    require_writable(path)
