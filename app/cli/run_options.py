"""What `train` and `learn` share: their options and their progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

LINES = 5  # Of progress, where standard error is no terminal.

Out = Annotated[
    Path, Parameter(help="A folder for the run. One that already holds a run is refused.")
]
Seed = Annotated[int | None, Parameter(help="Seeds every random draw. Default: 0.")]
Steps = Annotated[
    int | None,
    Parameter(
        help="Learn for this many environment steps. One seed and one number give one result."
    ),
]
Seconds = Annotated[float | None, Parameter(help="Learn for this long, in place of --steps.")]
Settings = Annotated[
    Path | None, Parameter(help="A TOML file such as a run's own settings.toml. Flags override it.")
]
Pairs = Annotated[
    list[str] | None,
    Parameter(name="--set", help="Any setting as KEY=VALUE, such as sac.rate=0.001. May repeat."),
]
Resume = Annotated[
    bool, Parameter(help="Continue the run in OUT from its checkpoint. A larger budget extends it.")
]
Device = Annotated[str | None, Parameter(help="Where SAC learns: cpu (the default) or cuda.")]


@contextmanager
def progress_bar() -> Iterator[Callable[[float, dict[str, float]], None]]:
    from rich.progress import Progress

    from .output import messages

    with Progress(console=messages, transient=True, disable=not messages.is_terminal) as progress:
        bar = progress.add_task("Learning", total=1.0)

        def show(used: float, row: dict[str, float]) -> None:
            recent = f", return {row['return']:.4g}" if "return" in row else ""
            recent += f", success {row['success']:.0%}" if "success" in row else ""
            text = f"{row['steps']:,} steps{recent}"
            if progress.disable and int(used * LINES) > int(progress.tasks[0].completed * LINES):
                messages.print(f"{used:.0%}: {text}")
            progress.update(bar, completed=used, description=text)

        yield show
