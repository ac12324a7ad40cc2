import re
import subprocess
import sys
import tomllib

import pytest
from places import ROOT

import armlet

FOLDERS = ("app", "controller", "firmware", "policies", "sim")


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [path.parent for name in FOLDERS for path in (ROOT / name).rglob("__init__.py")]
    names = [".".join(["armlet", *path.relative_to(ROOT).parts]) for path in found]
    assert sorted(listed) == sorted(["armlet", *names])


@pytest.mark.parametrize("name", armlet._NAMES)
def test_every_public_name_loads_and_is_listed_and_documented(name):
    assert getattr(armlet, name)
    assert name in dir(armlet)
    assert re.search(rf"`{name}\b", (ROOT / "docs" / "python-api.md").read_text())


def test_the_manual_imports_only_from_armlet_itself():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        assert not re.findall(r"from armlet\.\S+ import", page.read_text()), page.name


def test_a_name_whose_extra_is_missing_says_what_to_install():
    code = "import sys; sys.modules['torch'] = None\n"
    code += "from armlet import *\nimport armlet\narmlet.train"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[train]"' in done.stderr
