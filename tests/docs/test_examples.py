"""Runs the manual's examples, with training cut short. Those that need hardware are only parsed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from places import ROOT

from armlet.app.cli import COMMANDS, _application
from armlet.app.train import learning
from armlet.policies.arm import settings as reach_settings

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN_HERE = (
    "learning",
    "moves",
    "python-api",
    "reports",
    "running",
    "safety",
    "sim-to-real",
    "training",
)
# These name files that the reader brings.
NOT_HERE = re.compile(r"ppo\.zip|eval policy\.onnx")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = re.findall(r"^(?:\$ )?armlet (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_parse_and_links_and_paths_exist(page):
    for _, text in blocks(page, "sh", "console", ""):
        for arguments in commands(text):
            assert _application(arguments).parse_args(arguments, exit_on_error=False)
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    folders = "app|benchmarks|controller|firmware|policies|sim|tests"
    for path in re.findall(rf"(?<![\w/.])(?:{folders})/[a-z0-9_/-]+\.(?:py|toml)", text):
        assert (ROOT / path).exists(), path


@pytest.mark.slow
@pytest.mark.parametrize("name", RUN_HERE)
def test_examples_run(name, cli, monkeypatch):
    monkeypatch.setitem(reach_settings.DEFAULT_STEPS, "batched", 10_000)
    monkeypatch.setattr(reach_settings, "DETOUR_STEPS", 10_000)
    monkeypatch.setattr(reach_settings, "POSE_STEPS", 10_000)
    for defaults in (learning.SAC_DEFAULTS, learning.TABLE_DEFAULTS):
        monkeypatch.setitem(defaults, "steps", 2000)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    examples = blocks(ROOT / "docs" / f"{name}.md", "sh", "python")
    assert examples
    for language, text in examples:
        if language == "python":
            exec(text, {})
        elif not all(line.startswith("armlet ") for line in text.splitlines()):
            subprocess.run(["bash", "-eo", "pipefail", "-c", text], check=True)
        elif not NOT_HERE.search(text):
            for arguments in commands(text):
                status, _, error = cli(*arguments)
                assert status == 0, error


@pytest.mark.parametrize("name", [name for names in COMMANDS.values() for name in names])
def test_every_command_has_help(cli, name):
    status, output, _ = cli(name, "--help")
    assert (status, f"armlet {name}" in output) == (0, True)


def test_help_imports_nothing_heavy():
    code = "import sys; from armlet.app.cli import main; main(['--help'])\n"
    code += "sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
