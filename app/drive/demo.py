"""The demo's drive: a policy reaching a few targets through a real pseudo-terminal."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...controller.errors import ArmletError
from ...controller.motion.outcome import Outcome
from ...controller.tick import Tick
from ..reports.animation import save_animation
from .reaching import reaching

# Spread over desk7's workspace [m].
TARGETS = (
    (0.26, 0.10, 0.22),
    (0.24, -0.14, 0.06),
    (0.14, -0.12, 0.34),
    (0.32, 0.04, 0.10),
    (0.16, 0.20, 0.14),
)


@contextmanager
def mock_port(arm: str, arm_file: Path) -> Iterator[str]:
    """Run `armlet mock` as a process of its own, and yield its port."""
    command = [sys.executable, "-m", "armlet", "mock", "--arm", arm, "--out", str(arm_file)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:  # type: ignore[call-overload]
        try:
            if not (port := server.stdout.readline().strip()):
                raise ArmletError(f"The mock device did not start: {server.stderr.read()}")
            yield port
        finally:
            server.kill()  # Ctrl-Z suspends it, and then it would never answer a gentler signal.


def drive(policy: Path, folder: Path) -> tuple[str, list[Outcome]]:
    """Reach TARGETS, leaving a recording and reach.gif in `folder`. Returns the port used too."""
    ticks: list[Tick] = []
    arm_file = folder / "mock.toml"

    def reach_all(port: str, arm: Path | None) -> tuple[str, list[Outcome]]:
        with reaching(policy, port, arm, record=folder / "reach.mcap") as reacher:
            reacher.loop.listeners.append(ticks.append)
            outcomes = [reacher.reach(target) for target in TARGETS]
        save_animation(reacher.loop.spec, ticks, folder / "reach.gif")
        return port, outcomes

    if os.name != "posix":  # There are no pseudo-terminals.
        return reach_all("mock", None)
    with mock_port("desk7", arm_file) as port:
        return reach_all(port, arm_file)
