"""A `Link` to a mock device in this process, on a virtual clock."""

from collections.abc import Iterable

from ...controller.clock import Clock, VirtualClock
from .device import Device
from .wire import Wire


class MockLink:
    """See `Link` for each method. Closing leaves the device running, as with a real port."""

    def __init__(
        self, device: Device, faults: Iterable[str] = (), seed: int = 0, clock: Clock | None = None
    ) -> None:
        self.device = device
        self.clock = clock or VirtualClock()
        self.wire = Wire(device, faults, seed)
        self._arrived = b""

    def inject(self, fault: str) -> None:
        """Add a scripted fault, whose times count from now."""
        self.wire.inject(fault, self.clock.now())

    def write(self, data: bytes) -> None:
        self.wire.write(data, self.clock.now())

    def read(self, count: int, deadline: float) -> bytes:
        while True:
            now = self.clock.now()
            self._arrived += self.wire.read(now)
            if len(self._arrived) >= count or now >= deadline:
                data, self._arrived = self._arrived[:count], self._arrived[count:]
                return data
            self.clock.sleep_until(min(deadline, self.wire.next_event()))

    def close(self) -> None:
        self._arrived = b""
