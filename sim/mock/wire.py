"""The cable between a host and a mock device, and the script of what goes wrong with both."""

import heapq
import itertools
import math
import random
from collections import deque
from collections.abc import Iterable

from .device import Device
from .faults import ScriptedFault, afflict, parse_fault
from .feetech import FeetechDevice

BITS_PER_BYTE = 10
NOISE_BYTES = 64

Queue = deque[tuple[float, bytes]]


class Wire:
    """Carries bytes both ways, in order. It does no I/O; times [s] come from the caller.

    The times of `faults` count from the host's first byte.
    """

    def __init__(self, device: Device, faults: Iterable[str] = (), seed: int = 0) -> None:
        self.device = device
        self.carried = self.damaged = 0  # Writes and replies, while any fault was active.
        self._random = random.Random(seed)
        self._unstarted = [parse_fault(text, device.plant.spec) for text in faults]
        self._script: list[tuple[float, int, ScriptedFault, bool]] = []
        self._order = itertools.count()
        self._active: list[ScriptedFault] = []
        self._to_device: Queue = deque()
        self._to_host: Queue = deque()
        self._on_bus = device.plant.spec.driver.kind != "pico"

    def inject(self, fault: str, now: float) -> None:
        """Add a fault, whose times count from `now`."""
        self._schedule(parse_fault(fault, self.device.plant.spec), now)
        self._run(now)

    def write(self, data: bytes, now: float) -> None:
        """Send the host's bytes."""
        while self._unstarted:
            self._schedule(self._unstarted.pop(0), now)
        self._run(now)
        self._carry(data, now, self._to_device)
        self._run(now)

    def read(self, now: float) -> bytes:
        """What has reached the host since the last call."""
        self._run(now)
        arrived = b""
        while self._to_host and self._to_host[0][0] <= now:
            arrived += self._to_host.popleft()[1]
        return arrived

    def idle(self, now: float) -> None:
        """Let the device and its arm run up to `now` with nothing to read."""
        self._run(now)
        self._deliver(b"", now)

    def next_event(self) -> float:
        """When something next happens by itself; infinite if nothing will."""
        queues = (self._script, self._to_device, self._to_host)
        return min((queue[0][0] for queue in queues if queue), default=math.inf)

    def _schedule(self, fault: ScriptedFault, now: float) -> None:
        start = now + fault.figures["at"]
        heapq.heappush(self._script, (start, next(self._order), fault, True))
        if (end := start + fault.figures["for"]) < math.inf:
            heapq.heappush(self._script, (end, next(self._order), fault, False))

    def _run(self, now: float) -> None:
        script, incoming = self._script, self._to_device
        while True:
            arrival = incoming[0][0] if incoming else math.inf
            if script and script[0][0] <= min(now, arrival):
                time, _, fault, on = heapq.heappop(script)
                self._switch(fault, time, on=on)
            elif arrival <= now:
                self._deliver(incoming.popleft()[1], arrival)
            else:
                return

    def _deliver(self, data: bytes, now: float) -> None:
        if reply := self.device.exchange(data, now):
            self._carry(reply, now, self._to_host)

    def _switch(self, fault: ScriptedFault, now: float, *, on: bool) -> None:
        self._deliver(b"", now)
        self.device.plant.advance(now)
        if on:
            self._active.append(fault)
        else:
            self._active.remove(fault)
        afflict(self.device.plant, fault, on=on)
        if on and fault.kind == "hidden-turn" and isinstance(self.device, FeetechDevice):
            self.device.hide_turns(fault.joint)
        if on and fault.kind == "boot-noise":
            for queue in (self._to_device, self._to_host):
                self._carry(self._random.randbytes(NOISE_BYTES), now, queue)
        if on and (fault.kind == "brown-out" or (fault.kind == "estop" and self._on_bus)):
            self._carry(self.device.reboot(now), now, self._to_host)
        self._deliver(b"", now)

    def _carry(self, data: bytes, now: float, queue: Queue) -> None:
        pieces, byte_time = [(0.0, data)], 0.0
        for fault in self._active:
            # On a bus the emergency stop is a power switch, and unpowered servos are silent.
            if fault.kind == "unplug" or (fault.kind == "estop" and self._on_bus):
                return
            if fault.kind == "baud":
                byte_time = BITS_PER_BYTE / self.device.plant.spec.driver.baud
            elif "share" in fault.figures and self._random.random() < fault.figures["share"]:
                pieces[-1:] = self._damage(fault, *pieces[-1])
        if self._active:
            self.carried += 1
            self.damaged += pieces != [(0.0, data)]
        for delay, piece in pieces:
            start = max(now + delay, queue[-1][0]) if queue else now + delay
            queue.append((start + byte_time * len(piece), piece))

    def _damage(self, fault: ScriptedFault, delay: float, data: bytes) -> list[tuple[float, bytes]]:
        if not data:
            return [(delay, data)]
        place = self._random.randrange(len(data))
        head, tail = data[:place], data[place:]
        match fault.kind:
            case "corrupt":
                return [
                    (delay, head + bytes([tail[0] ^ self._random.randrange(1, 256)]) + tail[1:])
                ]
            case "drop":
                return [(delay, head + tail[self._random.randint(1, len(tail)) :])]
            case "duplicate":
                return [(delay, data), (delay, data)]
            case "split":
                return [(delay, head), (delay + fault.figures["delay"], tail)]
        return [(delay + fault.figures["delay"], data)]
