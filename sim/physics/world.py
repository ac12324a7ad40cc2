"""A private PyBullet connection that prints no banners."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

from ...controller.errors import require


def has_pybullet() -> bool:
    return find_spec("pybullet") is not None


@contextmanager
def silenced() -> Iterator[None]:
    """Discard what C code writes straight to standard output and standard error."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


class World:
    """The `pybullet` module's functions and constants, bound to a connection of their own."""

    def __init__(self) -> None:
        with silenced():
            self._pybullet = require("pybullet", "sim")
            self._client = self._pybullet.connect(self._pybullet.DIRECT)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._pybullet, name)
        if callable(member):
            member = partial(member, physicsClientId=self._client)
        setattr(self, name, member)
        return member

    def close(self) -> None:
        if self._client >= 0:
            self._pybullet.disconnect(self._client)
            self._client = -1
