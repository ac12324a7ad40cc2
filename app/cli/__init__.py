"""The `armlet` command. Each command parses, calls the library and prints.

Command modules import what is heavy inside their functions, so that `--help` answers at once.
"""

import io
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from ...controller.errors import ArmletError, InputError, SafetyStop

BAD_INPUT, STOPPED = 2, 3

# Each lives in the module of its own name.
COMMANDS = {
    "Train and run": ("demo", "train", "eval", "run", "report"),
    "Bring up an arm": (
        *("new", "scan", "doctor", "flash", "calibrate", "identify"),
        *("jog", "teach", "park"),
    ),
    "Test": ("mock", "soak"),
    "Study": ("learn", "sweep", "export"),
}

app = App(
    name="armlet",
    help="Train a reaching policy for a servo arm, then run it under safety limits.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for title, names in COMMANDS.items():
    group = Group.create_ordered(title)
    for name in names:
        app.command(f"{__name__}.{name}:command", name=name, group=group)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A narrow encoding must not end a run.
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except (InputError, CycloptsError) as error:
        return _fail(str(error), BAD_INPUT)
    except SafetyStop as error:
        return _fail(f"Stopped: {error}", STOPPED)
    except ArmletError as error:
        return _fail(str(error), STOPPED)
    except KeyboardInterrupt:
        return _fail("Interrupted.", STOPPED)


def _fail(message: str, status: int) -> int:
    print("armlet:", " ".join(message.split()), file=sys.stderr)
    return status
