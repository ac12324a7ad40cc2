"""The `armlet_rig` fixture, for hardware-in-the-loop tests. See docs/hardware-in-the-loop.md.

pytest loads this in every project that has armlet installed, so it imports the rest on use.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from ...controller.errors import InputError
from ..drive.consent import SIMULATED_PORTS, confirm_motion

if TYPE_CHECKING:
    from ...controller.description.spec import ArmSpec
    from .rig import Rig


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("armlet")
    group.addoption("--armlet-port", default="mock", help="mock (default) or a serial port")
    group.addoption("--armlet-arm", default="desk7", help="a built-in arm or an arm file")
    group.addoption("--armlet-yes", action="store_true", help="move a real arm without asking")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "armlet_gentle: may run on a real arm")
    config.addinivalue_line("markers", "armlet_faults(*faults): scripted faults from the start")


@pytest.fixture(scope="session")
def armlet_spec(pytestconfig: pytest.Config) -> "ArmSpec":
    """The arm that `armlet_rig` opens. Override this fixture to choose it in code."""
    from ...controller.description.arm_file import built_in_arms, load_arm

    arm = pytestconfig.getoption("armlet_arm")
    # Tests may have changed folder since the option was typed.
    return load_arm(arm if arm in built_in_arms() else pytestconfig.invocation_params.dir / arm)


@pytest.fixture(scope="session")
def _armlet_consent(pytestconfig: pytest.Config) -> None:
    port, yes = pytestconfig.getoption("armlet_port"), pytestconfig.getoption("armlet_yes")
    try:
        confirm_motion(port, "The gentle tests will move the arm", yes=yes)
    except InputError as error:
        pytest.exit(str(error).replace("--yes", "--armlet-yes"), returncode=2)


@pytest.fixture
def armlet_rig(request: pytest.FixtureRequest, armlet_spec: "ArmSpec") -> Iterator["Rig"]:
    """An opened arm: `.arm`, its true state `.plant`, and `.inject(fault)`.

    On a serial port, only tests marked `armlet_gentle` run.
    """
    from .rig import open_rig

    port = request.config.getoption("armlet_port")
    faults = [fault for mark in request.node.iter_markers("armlet_faults") for fault in mark.args]
    if faults and port != "mock":
        pytest.skip("scripted faults need the port mock")
    if port not in SIMULATED_PORTS and not request.node.get_closest_marker("armlet_gentle"):
        pytest.skip("only tests marked armlet_gentle run on a real arm")
    request.getfixturevalue("_armlet_consent")
    with open_rig(port, armlet_spec, faults) as rig:
        yield rig
