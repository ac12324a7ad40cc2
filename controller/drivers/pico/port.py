"""Requests and replies with armlet's firmware: retries, sequence numbers and sample times."""

import math
import struct
from typing import NamedTuple

from ....firmware import protocol as wire
from ...errors import Cause, Fault, InputError, SafetyStop
from ..link import Link

RETRY_AFTER = 0.015  # A board answers within a few milliseconds [s].
PATIENCE = 0.125  # [s]
GREETING_PATIENCE = 0.5  # [s]


class Greeting(NamedTuple):
    version: int
    channels: int
    sequence: int


class Status(NamedTuple):
    state: int
    fault: int
    joint: int
    supply: float  # [V]
    time: float  # Of the sample, on the link's clock [s].
    values: bytes  # Two arrays of int32, which depend on the request.


def _exchange(
    link: Link, parser: wire.Parser, request: tuple[int, int, bytes], size: int, patience: float
) -> tuple[int, bytes] | None:
    """Send until answered; return the reply's (version, payload), of about `size` bytes."""
    frame, kind, sequence = wire.encode(*request), request[0] | wire.REPLY, request[1]
    # Counting tries, not time, keeps a host that was itself paused from blaming the link.
    for _ in range(math.floor(patience / RETRY_AFTER)):
        link.write(frame)
        deadline = link.clock.now() + RETRY_AFTER
        while data := link.read(max(size + wire.OVERHEAD - len(parser.pending), 1), deadline):
            for version, reply_kind, reply_sequence, payload in parser.feed(data):
                if reply_kind == kind and reply_sequence == sequence:
                    return version, payload
            if link.clock.now() > deadline + RETRY_AFTER:  # Something is chattering.
                break
    return None


def probe(link: Link) -> Greeting | None:
    """Ask whether armlet's firmware is on `link`. Moves nothing and changes nothing."""
    link.read(1 << 16, -math.inf)  # Replies meant for an earlier host.
    size = struct.calcsize(wire.GREETING)
    reply = _exchange(link, wire.Parser(), (wire.HELLO, 0, b""), size, GREETING_PATIENCE)
    if reply is None or len(reply[1]) < size:
        return None
    return Greeting(reply[0], *struct.unpack_from(wire.GREETING, reply[1]))


class PicoPort:
    """A board that has answered. Requests raise SafetyStop after `patience` [s] of silence."""

    def __init__(self, link: Link, joints: int, patience: float = PATIENCE) -> None:
        self.link, self.patience = link, patience
        greeting = probe(link)
        if greeting is None:
            raise InputError(
                "No armlet firmware answers on this port. Check the port and driver.kind, remove "
                "the maintenance jumper, or install the firmware with `armlet flash`."
            )
        if greeting.version != wire.VERSION:
            raise InputError(
                f"The board speaks protocol {greeting.version} and this armlet speaks "
                f"{wire.VERSION}. Run `armlet flash`."
            )
        if joints > greeting.channels:
            raise InputError(f"The board drives {greeting.channels} joints; the arm has {joints}.")
        self.channels, self._sequence = greeting.channels, greeting.sequence
        self.lost = False  # The last request went unanswered.
        self._parser = wire.Parser()
        self._time, self._ticks = -math.inf, 0

    def command(self, kind: int, payload: bytes = b"") -> bool:
        """Return whether the board carried the command out. It does so at most once."""
        return self._request(kind, payload, len(wire.DONE)) == wire.DONE

    def status(self, kind: int, count: int) -> Status:
        """Take a fresh sample of `count` joints with READ, or channels with READ_RAW."""
        asked = self.link.clock.now()
        payload = self._request(kind, b"", wire.STATUS_SIZE + 8 * count)
        if len(payload) < wire.STATUS_SIZE:
            raise SafetyStop(Fault(Cause.DEVICE_ERROR, detail="a malformed status"))
        state, fault, joint, supply, ticks = struct.unpack_from(wire.STATUS, payload)
        # The board's clock spaces the samples exactly. Each lies between request and reply,
        # which pulls the two clocks together to within the quickest round trip.
        carried = self._time + ((ticks - self._ticks) & wire.TIME_MASK) * 1e-6
        self._time, self._ticks = min(max(carried, asked), self.link.clock.now()), ticks
        return Status(state, fault, joint, supply / 1000, self._time, payload[wire.STATUS_SIZE :])

    def _request(self, kind: int, payload: bytes, size: int) -> bytes:
        self._sequence = (self._sequence + 1) & wire.SEQUENCE_MASK
        request = (kind, self._sequence, payload)
        reply = _exchange(self.link, self._parser, request, size, self.patience)
        self.lost = reply is None
        if reply is None:
            raise SafetyStop(Fault(Cause.LINK_LOST, detail="the board does not answer"))
        return reply[1]
