"""Where commands print: results on standard output, everything else on standard error."""

import json

from rich.console import Console

# Names from users' files must stay text, so nothing printed is read as markup.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_json(result: object) -> None:
    print(json.dumps(result, allow_nan=False), flush=True)
