"""Where commands print: results on standard output, everything else on standard error."""

import json

from rich.console import Console

from .streams import discard


class PlainConsole(Console):
    """Names from users' files must stay text, so nothing printed is read as markup."""

    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def on_broken_pipe(self) -> None:
        """Carry on: rich would exit with 1, which here means that a target was missed."""
        discard(self.file)


results, messages = PlainConsole(stderr=False), PlainConsole(stderr=True)


def print_json(result: object) -> None:
    results.out(json.dumps(result, allow_nan=False))
