"""Installing the firmware on a Pico that runs MicroPython, with mpremote."""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from ... import firmware
from ...controller.drivers.link import SerialLink
from ...controller.drivers.pico.port import probe
from ...controller.errors import InputError, SafetyStop, require
from ..drive.consent import SIMULATED_PORTS

PACKAGE = "armlet_firmware"
MAIN = f"from {PACKAGE}.pico import main\n\nmain()\n"
BAUD = 115_200
TIMEOUT = 60  # [s]
KEPT, WRONG_BOARD = "armlet kept ", "armlet needs a Pico"

# Runs on the board. main.py goes first and comes back last, so that an interrupted installation
# boots to the REPL and never runs a mixture of two versions.
PREPARE = f"""
import os
try:
    import rp2
except ImportError:
    raise OSError({WRONG_BOARD!r})
names = os.listdir()
if "main.py" in names:
    with open("main.py", "rb") as file:
        ours = file.read({len(MAIN) + 1}) == {MAIN.encode()!r}
    if ours:
        os.remove("main.py")
    else:
        kept = "main.py.old"
        while kept in names:
            kept += ".old"
        os.rename("main.py", kept)
        print({KEPT!r} + kept)
if {PACKAGE!r} not in names:
    os.mkdir({PACKAGE!r})
"""


def firmware_files() -> list[Path]:
    return sorted(Path(firmware.__file__).parent.glob("*.py"))


def flash(port: str) -> str | None:
    """Install the firmware on `port` and restart the board. Raises InputError.

    Returns the new name of a main.py of the user's own, if the board had one.
    """
    if port in SIMULATED_PORTS:
        raise InputError(f"The port {port} is simulated and needs no firmware.")
    require("mpremote", "flash")
    _require_repl(port)
    with tempfile.TemporaryDirectory() as folder:
        main = Path(folder, "main.py")
        main.write_bytes(MAIN.encode())
        output = _mpremote(
            port,
            ["exec", PREPARE],
            ["fs", "cp", *map(str, firmware_files()), f":{PACKAGE}/"],
            ["fs", "cp", str(main), ":main.py"],
            ["reset"],
        )
    kept = [line.removeprefix(KEPT) for line in output.splitlines() if line.startswith(KEPT)]
    return kept[0] if kept else None


def _require_repl(port: str) -> None:
    with closing(SerialLink(port, BAUD)) as link:
        try:
            running = probe(link)
        except SafetyStop as error:
            raise InputError(f"Cannot use port {port}: {error}") from error
    if running:
        raise InputError(
            f"The firmware is running on {port}, and ignores mpremote. Park the arm, fit the "
            "maintenance jumper (GP13 to ground), restart the board, and repeat this."
        )


def _mpremote(port: str, *commands: list[str]) -> str:
    arguments = [sys.executable, "-m", "mpremote", "connect", f"port:{port}", "resume"]
    for command in commands:
        arguments += [*command, "+"]
    try:
        done = subprocess.run(
            arguments[:-1], capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except subprocess.TimeoutExpired as error:
        raise InputError(f"The board on {port} stopped answering. Plug it in again.") from error
    output = done.stdout + done.stderr
    if WRONG_BOARD in output:
        raise InputError(f"The MicroPython board on {port} is not a Pico; nothing was changed.")
    if done.returncode:
        reason = output.strip().rpartition("\n")[2]
        raise InputError(
            f"Cannot install on {port} ({reason}). Is MicroPython on the board? Get it from "
            "micropython.org/download/RPI_PICO."
        )
    return done.stdout
