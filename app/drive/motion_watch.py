"""Keeping the promise of InputError, and of exit status 2: that nothing moved."""

from types import TracebackType
from typing import Self

from ...controller.arm import STAY
from ...controller.errors import ArmletError, InputError
from ...controller.tick import Tick


class MotionWatch:
    """Once the arm has `moved`, an InputError leaves this `with` block as a plain ArmletError.

    As a loop's listener it notices the first step itself. It may be entered more than once.
    """

    def __init__(self, *, moved: bool = False) -> None:
        self.moved = moved

    def __call__(self, tick: Tick) -> None:
        self.moved = self.moved or bool((tick.sent != STAY).any())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.moved and isinstance(error, InputError):
            raise ArmletError(str(error)) from error
