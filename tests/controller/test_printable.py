"""No control character in a name reaches the terminal, by any path."""

import io
import os
from pathlib import Path

import pytest
from rich.table import Table
from rich.text import Text

from armlet.app.bringup import keyboard
from armlet.app.cli.output import PlainConsole
from armlet.app.drive import consent
from armlet.controller.recording.recorder import Recorder

NAME = "a\x1b[2J\x9b\x7f\u202eb"
SHOWN = r"a\x1b[2J\x9b\x7f\u202eb"


@pytest.mark.parametrize("arguments", [[NAME], ["doctor", NAME, "--port", "mock"]])
def test_errors(cli, arguments):
    assert SHOWN in cli(*arguments)[2]


def test_results(cli):
    assert f"Wrote {SHOWN}.toml" in cli("new", f"{NAME}.toml", "--like", "desk7")[1]


def test_tables_and_styled_text(capsys):
    table = Table(NAME)
    table.add_row(NAME)
    console = PlainConsole(stderr=False)
    console.print(table)
    console.print(Text(NAME))
    assert capsys.readouterr().out.count(SHOWN) == 3


def test_progress_keeps_its_own_escape_codes(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with PlainConsole(stderr=True).status(NAME) as status:
        status.console.print("working")
    shown = capsys.readouterr().err
    assert SHOWN in shown
    assert "\x1b[2J" not in shown
    assert "\x1b[?25l" in shown  # Hides the cursor.


def test_ordinary_names_are_untouched(capsys):
    PlainConsole(stderr=False).print("épaule 肩 [red]\nnext")
    assert capsys.readouterr().out == "épaule 肩 [red]\nnext\n"


def test_prompts(monkeypatch):
    def terminal(_, mode="r"):
        return Path("screen").open("w") if mode == "w" else io.StringIO("y\n")

    monkeypatch.setattr(consent, "open", terminal, raising=False)
    consent.confirm_motion("port", f"{NAME}\r\n will move", yes=False)
    assert Path("screen").read_text().startswith(rf"{SHOWN}\r\n will move")


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX terminal")
def test_keyboard_lines():
    with Path("screen").open("wb") as screen:
        terminal = keyboard._Terminal(screen.fileno())
        terminal.say(f"{NAME}\nnext")
        terminal.show(f"{NAME}\udc9b")
    shown = Path("screen").read_bytes().decode()
    assert shown == f"\r\x1b[K{SHOWN}\nnext\n\r\x1b[K{SHOWN}\\udc9b"


def test_the_recorder(desk7, capsys):
    with Recorder(Path(NAME), desk7) as recorder:
        recorder(object())
    assert SHOWN in capsys.readouterr().err
