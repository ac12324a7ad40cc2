"""An arm under test, as the `armlet_rig` fixture hands it out."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pytest

from ...controller.arm import Arm
from ...controller.description.spec import ArmSpec
from ...controller.drivers.connect import connect
from ...controller.errors import SafetyStop
from ...controller.geometry.workspace import require_clear_rest
from ...sim.mock.link import MockLink
from ...sim.plant import Plant
from ..drive.ports import open_link, open_port


@dataclass(frozen=True)
class Rig:
    """A test that uses `plant` or `inject` on a port that has neither is skipped."""

    arm: Arm
    _plant: Plant | None
    _link: MockLink | None

    @property
    def plant(self) -> Plant:
        """The simulated arm's true state."""
        if self._plant is None:
            pytest.skip("a real arm's true state is unknown")
        return self._plant

    def inject(self, fault: str) -> None:
        """Add a scripted fault, such as `jam:joint=elbow,at=0.5`; its times count from now."""
        if self._link is None:
            pytest.skip("scripted faults need the port mock")
        self._link.inject(fault)


@contextmanager
def open_rig(port: str, spec: ArmSpec, faults: Sequence[str]) -> Iterator[Rig]:
    """Open `port`, and leave its arm holding however the test ends."""
    with ExitStack() as stack:
        if port == "mock":
            require_clear_rest(spec)
            link = stack.enter_context(open_link(port, spec, faults=faults))
            assert isinstance(link, MockLink)
            plant = link.device.plant
            rig = Rig(connect(plant.spec, link), plant, link)
        else:
            rig = Rig(*stack.enter_context(open_port(port, spec)), None)
        try:
            yield rig
        finally:
            with suppress(SafetyStop):
                rig.arm.hold()
