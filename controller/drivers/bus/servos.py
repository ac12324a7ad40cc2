"""Registers and counts of the servos on one bus, with retries. Calibration works at this level."""

from collections.abc import Mapping, Sequence

from ...description.spec import ArmSpec
from ...errors import Cause, Fault, InputError, SafetyStop
from ..link import Link
from .dialect import BROADCAST, READ, SYNC_READ, SYNC_WRITE, Dialect, Register, Sample, Settings
from .dynamixel import DYNAMIXEL
from .feetech import FEETECH

DIALECTS: dict[str, Dialect] = {"feetech": FEETECH, "dynamixel": DYNAMIXEL}

SLOWEST = 0.06  # What a USB adapter and slow servos may add to a round trip [s].
QUICKEST = 0.004  # The least that is allowed them [s].
PATIENT = 0.5  # How long a read outside the control tick may take, with its retries [s].
QUIET = 0.1  # After this much silence no late reply is expected [s].
TICKS_TO_GIVE_UP = 2.5
WRITE_TRIES = 5
CLEAR_TRIES = 3  # A servo that is set not to acknowledge, or is too old to know how, is let be.
EVERYTHING = 1 << 16  # [bytes]


class Bus:
    """Requests and replies on one link. Nothing is retried here."""

    def __init__(self, link: Link, dialect: Dialect, baud: int) -> None:
        self.link, self.dialect = link, dialect
        self.heard = b""  # All that came after the last request, less any echo.
        self._byte_time = 10 / baud
        self._framing = len(dialect.frame(0, dialect.status_mark + b"\0"))

    def wire_time(self, register: Register, servos: int) -> float:
        """How long the bytes of one read are on the wire [s]."""
        return (self._framing + register.size + 1) * (servos + 1) * self._byte_time

    def discard_input(self) -> None:
        self.link.read(EVERYTHING, 0.0)

    def read_request(self, register: Register, ids: Sequence[int]) -> bytes:
        span = self.dialect.span(register)
        if len(ids) == 1:
            return self.dialect.frame(ids[0], b"%c%b" % (READ, span))
        return self.dialect.frame(BROADCAST, b"%c%b%b" % (SYNC_READ, span, bytes(ids)))

    def ask(
        self, request: bytes, size: int, ids: Sequence[int], deadline: float
    ) -> dict[int, bytes]:
        """Send `request`, and return the replies (error byte, then `size` bytes) that come."""
        link, mark = self.link, self.dialect.status_mark
        link.write(request)
        replies: dict[int, bytes] = {}
        missing, pending, length = len(ids), b"", len(mark) + 1 + size
        self.heard = b""
        while True:
            wanted = max(missing * (self._framing + size) - len(pending), 1)
            data = link.read(wanted, deadline)
            # Some adapters echo what is sent, and a Feetech request looks like a reply.
            self.heard = (self.heard + data).removeprefix(request)
            frames, pending = self.dialect.parse((pending + data).replace(request, b""))
            for servo, body in frames:
                if len(body) == length and body.startswith(mark):
                    replies[servo] = body[len(mark) :]
            missing = len(set(ids).difference(replies))
            if not missing or len(data) < wanted or link.clock.now() > deadline + QUICKEST:
                return replies

    def sync_write(self, register: Register, values: Mapping[int, int]) -> None:
        """Write a value to each id. No servo answers."""
        rows = b"".join([b"%c%b" % (key, register.encode(value)) for key, value in values.items()])
        body = b"%c%b%b" % (SYNC_WRITE, self.dialect.span(register), rows)
        self.link.write(self.dialect.frame(BROADCAST, body))

    def value_of(self, servo: int, register: Register, patience: float) -> int | None:
        """One register of one id, or None if it stays silent for `patience` [s]."""
        deadline = self.link.clock.now() + self.wire_time(register, 1) + patience
        reply = self.ask(self.read_request(register, [servo]), register.size, [servo], deadline)
        return register.decode(reply[servo][1:]) if servo in reply else None


class ServoBus(Bus):
    """The servos of `spec`'s joints; others on the bus are never addressed.

    Opening it writes nothing, and raises InputError if a servo is silent. Later, a servo that
    stays silent raises SafetyStop.
    """

    def __init__(self, spec: ArmSpec, link: Link) -> None:
        super().__init__(link, DIALECTS[spec.driver.kind], spec.driver.baud)
        self.ids = spec.ids
        self.names = dict(zip(spec.ids, spec.names, strict=True))
        self.one_by_one = False  # True where the servos garble sync reads.
        self._tick_budget = TICKS_TO_GIVE_UP * spec.period
        self._latency = SLOWEST
        self.retried = 0  # Transactions that may have left a reply on its way.
        self._retried_when_quiet = -1
        self._odd = False
        self._requests: dict[Register, bytes] = {}
        try:
            self._find_servos(spec)
            self.settings: list[Settings] = self.dialect.settings(self.read)
        except SafetyStop as error:
            raise InputError(f"The servos stopped answering: {error}") from error

    def _find_servos(self, spec: ArmSpec) -> None:
        try:
            self.read(self.dialect.model)
        except SafetyStop:
            self.one_by_one = True
            silent = [
                f"{name} (id {servo})"
                for servo, name in self.names.items()
                if all(self.value_of(servo, self.dialect.model, SLOWEST) is None for _ in range(3))
            ]
            where = f"{spec.driver.kind} at {spec.driver.baud} baud"
            if len(silent) == len(self.ids):
                raise InputError(
                    f"No servo answers ({where}). Check the servo power and the port; "
                    "`armlet scan` tries every baud. On a Waveshare board, both jumpers must be "
                    "on B."
                ) from None
            if silent:
                raise InputError(
                    f"No reply from {', '.join(silent)} ({where}). Check the cable to the first "
                    "silent joint; `armlet scan` lists the ids that answer."
                ) from None

    def require_drivable(self) -> None:
        """Raise InputError for the first servo whose settings rule out safe position control."""
        for name, settings in zip(self.names.values(), self.settings, strict=True):
            if settings.problem:
                raise InputError(f"The servo of joint {name} {settings.problem}.")

    def sample(self, trusted: list[int] | None = None) -> Sample:
        """Poll every servo, within a few ticks. See `Dialect.sample` for `trusted`."""
        self._odd = not self._odd
        return self.dialect.sample(self._poll, self.read, trusted)

    def faults(self, sample: Sample) -> tuple[Fault, ...]:
        """The error bits of `sample`, in words."""
        known, other = self.dialect.error_bits, (Cause.DEVICE_ERROR, "error")
        return tuple(
            Fault(cause, name, f"the servo sets its {flag} flag")
            for name, bits in zip(self.names.values(), sample.errors, strict=True)
            for cause, flag in (known.get(bit, other) for bit in range(8) if bits >> bit & 1)
        )

    def read(self, register: Register, ids: Sequence[int] | None = None) -> list[int]:
        """One register of every servo, or of `ids`. Error bits do not hide the value."""
        # A reply names no address, so a late one must be out of the way first.
        if self._retried_when_quiet != self.retried:
            for _ in range(5):
                if not self.link.read(EVERYTHING, self.link.clock.now() + QUIET):
                    break
            self._retried_when_quiet = self.retried
        replies = self._fetch(register, ids or self.ids, SLOWEST, PATIENT)
        return [register.decode(reply[1:]) for reply in replies]

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Write a value to each id and read it back, or raise SafetyStop."""
        for _ in range(WRITE_TRIES):
            if not values:
                return
            self.sync_write(register, values)
            found = zip(values.items(), self.read(register, tuple(values)), strict=True)
            values = {servo: value for (servo, value), held in found if held != value}
        for servo, value in values.items():
            detail = f"register {register.address} does not take the value {value}"
            raise SafetyStop(Fault(Cause.DEVICE_ERROR, self.names[servo], detail))

    def write_all(self, register: Register, value: int) -> None:
        self.write(register, dict.fromkeys(self.ids, value))

    def clear_turns(self, ids: Sequence[int]) -> None:
        """Switch servos off and have them forget whole turns, where they count any in secret."""
        if (instruction := self.dialect.clear_turns) is None:
            return
        for servo in ids:
            request = self.dialect.frame(servo, bytes([instruction]))
            for _ in range(CLEAR_TRIES):
                self.discard_input()
                if self.ask(request, 0, [servo], self.link.clock.now() + self._latency + QUICKEST):
                    break
                self.retried += 1

    def write_eeprom(self, servo: int, values: Mapping[Register, int]) -> None:
        """Change a limp servo's settings for good."""
        lock = self.dialect.lock
        for register, value in [(lock, 0), *values.items(), (lock, 1)]:
            if register:
                self.write(register, {servo: value})
        self.settings = self.dialect.settings(self.read)

    def _poll(self, spans: Sequence[Register]) -> list[bytes]:
        # A reply names no request, so lengths tell them apart: two take turns, and after a retry,
        # whose reply may come at any time, another two.
        retried, start = self.retried, self.link.clock.now()
        span = spans[(2 * retried + self._odd) % len(spans)]
        replies = self._fetch(span, self.ids, 1.5 * self._latency + QUICKEST, self._tick_budget)
        if self.retried == retried:
            self._latency = max(self.link.clock.now() - start, 0.7 * self._latency)
        else:
            self._latency = min(1.5 * self._latency + QUICKEST / 4, SLOWEST)
        return replies

    def _fetch(
        self, register: Register, ids: Sequence[int], patience: float, budget: float
    ) -> list[bytes]:
        clock = self.link.clock
        give_up = clock.now() + budget + self.wire_time(register, len(ids))
        self.discard_input()
        replies: dict[int, bytes] = {}
        missing, tries = ids, 0
        while missing:
            asked = missing[:1] if self.one_by_one else missing
            if asked is not self.ids:
                request = self.read_request(register, asked)
            elif not (request := self._requests.get(register, b"")):
                request = self._requests[register] = self.read_request(register, asked)
            deadline = clock.now() + self.wire_time(register, len(asked)) + patience
            # The first try is never cut short, so that a slow bus shows as slow, not as lost.
            deadline = min(deadline, give_up) if tries else deadline
            replies |= self.ask(request, register.size, asked, deadline)
            missing = [servo for servo in ids if servo not in replies]
            if missing and missing[0] in asked:
                self.retried += not tries
                tries += 1
                # Two tries at least: the host itself may have been held up during the first.
                if tries > 1 and clock.now() >= give_up:
                    name = self.names[missing[0]] if replies else None
                    raise SafetyStop(Fault(Cause.LINK_LOST, name, "no reply"))
        return [replies[servo] for servo in ids]
