"""The `armlet` command. Each command parses, calls the library and prints.

Command modules import what is heavy inside their functions, so that `--help` answers at once.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Group, Parameter

from ...controller.errors import ArmletError, InputError, SafetyStop
from ...controller.printable import printable
from .streams import standard_streams

BAD_INPUT, STOPPED = 2, 3

# Each lives in the module of its own name, which `armlet --help` does not wait to import.
COMMANDS = {
    "Train and run": {
        "demo": "See the whole path work, with no arm.",
        "train": "Train a reaching policy for an arm.",
        "eval": "Score a policy on random targets.",
        "run": "Drive an arm to targets.",
        "report": "Turn a run, an evaluation or a recording into a web page.",
    },
    "Bring up an arm": {
        "new": "Start an arm file, from another arm or a URDF.",
        "scan": "Find serial ports, servos and boards.",
        "doctor": "Check the port, supply and calibration.",
        "flash": "Install the firmware on a Raspberry Pi Pico.",
        "calibrate": "Find each joint's zero, direction and range.",
        "identify": "Measure how the servos lag.",
        "jog": "Turn joints from the keyboard.",
        "teach": "Save targets by guiding the arm by hand.",
        "park": "Lower the arm and switch torque off.",
    },
    "Test": {
        "mock": "Emulate an arm on a serial port.",
        "soak": "Attack the guard in simulation.",
    },
    "Study": {
        "learn": "Learn any Gymnasium task.",
        "sweep": "Train over a grid of settings and seeds.",
        "export": "Turn an actor trained elsewhere into a policy.",
    },
}


def _application(arguments: Sequence[str]) -> App:
    app = App(
        name="armlet",
        help="Train a reaching policy for a servo arm, then run it under safety limits.",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for place, (name, summary) in enumerate(commands.items()):
            text = None if name in arguments else summary  # It would replace the full docstring.
            path = f"{__name__}.{name}:command"
            app.command(path, name=name, group=group, help=text, sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    with standard_streams():
        return _run(sys.argv[1:] if arguments is None else arguments)


def _run(arguments: Sequence[str]) -> int:
    try:
        return _application(arguments)(arguments, exit_on_error=False, print_error=False) or 0
    except (InputError, CycloptsError) as error:
        return _fail(str(error), BAD_INPUT)
    except SafetyStop as error:
        return _fail(f"Stopped: {error}", STOPPED)
    except ArmletError as error:
        return _fail(str(error), STOPPED)
    except OSError as error:  # A full disk, say, or a terminal that has gone.
        return _fail(f"{error.filename or 'Input or output'}: {error.strerror or error}.", STOPPED)
    except KeyboardInterrupt:
        return _fail("Interrupted.", STOPPED)


def _fail(message: str, status: int) -> int:
    with suppress(OSError):
        print("armlet:", printable(" ".join(message.split())), file=sys.stderr)
    return status
