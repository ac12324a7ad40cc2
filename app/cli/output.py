"""Where commands print: results on standard output, everything else on standard error."""

import json
from collections.abc import Iterable
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from ...controller.printable import printable_lines
from .streams import discard


class PlainConsole(Console):
    """Names from users' files must stay text: neither markup nor escape codes."""

    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def render_str(self, text: str, **options: Any) -> Text:
        """Escape strings before they are measured, so that tables stay aligned."""
        return super().render_str(printable_lines(text), **options)

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        """Escape whatever did not come as a string, but not rich's own cursor movements."""
        for segment in super().render(renderable, options):
            if segment.control:
                yield segment
            else:
                yield Segment(printable_lines(segment.text), segment.style)

    def on_broken_pipe(self) -> None:
        """Carry on: rich would exit with 1, which here means that a target was missed."""
        discard(self.file)


results, messages = PlainConsole(stderr=False), PlainConsole(stderr=True)


def print_json(result: object) -> None:
    results.out(json.dumps(result, allow_nan=False))
