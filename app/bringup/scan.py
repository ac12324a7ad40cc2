"""Finding serial ports, and what answers on one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest

from serial.tools import list_ports

from ...controller.drivers.bus import dynamixel, feetech
from ...controller.drivers.bus.dialect import BROADCAST, Dialect
from ...controller.drivers.bus.servos import DIALECTS, SLOWEST, Bus
from ...controller.drivers.link import SerialLink
from ...controller.drivers.pico.port import probe
from ...controller.errors import InputError

USUAL_IDS, ALL_IDS = range(21), range(BROADCAST - 1)
PATIENCE = 0.025  # Covers a USB adapter's latency timer at its worst setting [s].
QUICKEST_BAUD = 1_000_000
# By USB vendor and product. Opening anything else unasked might reset a printer in mid-job.
ADAPTERS = {
    (0x1A86, 0x55D3): "a CH343, as on the SO-101's servo board",
    (0x0403, 0x6014): "an FT232H, as in ROBOTIS's U2D2",
    (0x2F5D, 0x2202): "an OpenRB-150",
}
ERROR_REGISTERS = {"feetech": feetech.ERRORS, "dynamixel": dynamixel.ERRORS}
JUMPERS = "On a Waveshare board, both jumpers must be on B."


@dataclass(frozen=True)
class Port:
    path: str
    description: str
    servo_adapter: bool


@dataclass(frozen=True)
class Answer:
    """What answered one protocol at one baud."""

    kind: str
    baud: int
    servos: dict[int, str] = field(default_factory=dict)  # Model by id; none for a Pico.
    garbled: tuple[int, ...] = ()  # Ids whose replies made no sense.
    flags: dict[int, list[str]] = field(default_factory=dict)  # By id, of those that set any.


def usb_ports() -> list[Port]:
    ports = []
    for port in sorted(list_ports.comports(), key=lambda port: port.device):
        if port.vid is not None and port.pid is not None:
            adapter = ADAPTERS.get((port.vid, port.pid))
            ports.append(Port(port.device, adapter or port.description, adapter is not None))
    return ports


@contextmanager
def _open_bus(port: str, dialect: Dialect, baud: int) -> Iterator[Bus]:
    with closing(SerialLink(port, baud)) as link:
        yield Bus(link, dialect, baud)


def scan(port: str, *, thorough: bool = False) -> list[Answer]:
    """Ask each protocol and baud, likeliest first, writing nothing. Raises InputError.

    Unless `thorough`, only the usual ids are asked, and the first answer ends it.
    """
    with closing(SerialLink(port, QUICKEST_BAUD)) as link:
        if probe(link):
            return [Answer("pico", QUICKEST_BAUD)]
    answers = []
    for bauds in zip_longest(*(dialect.bauds for dialect in DIALECTS.values())):
        for dialect, baud in zip(DIALECTS.values(), bauds, strict=True):
            if baud is None:
                continue
            try:
                with _open_bus(port, dialect, baud) as bus:
                    answer = _ask_ids(bus, baud, ALL_IDS if thorough else USUAL_IDS)
            except InputError:  # The port opened before, so it is this baud that it lacks.
                continue
            if answer.servos or answer.garbled:
                answers.append(answer)
            if answer.servos and not thorough:
                return [answer]
    return answers


def _ask_ids(bus: Bus, baud: int, ids: range) -> Answer:
    servos, garbled = {}, []
    for servo in ids:
        bus.discard_input()
        model = bus.value_of(servo, bus.dialect.model, PATIENCE)
        # Bytes may be damaged or late, and a gap after a servo that answered is worth a retry.
        for _ in range(2):
            if model is None and (bus.heard or servo - 1 in servos):
                model = bus.value_of(servo, bus.dialect.model, SLOWEST)
        if model is not None:
            servos[servo] = bus.dialect.model_name(model)
        elif bus.heard:
            garbled.append(servo)
    flags = {servo: found for servo in servos if (found := _error_flags(bus, servo))}
    return Answer(bus.dialect.name, baud, servos, tuple(garbled), flags)


def _error_flags(bus: Bus, servo: int) -> list[str]:
    """The name of each error bit that `servo` sets."""
    bits = None
    for _ in range(3):
        if bits is None:
            bus.discard_input()
            bits = bus.value_of(servo, ERROR_REGISTERS[bus.dialect.name], SLOWEST)
    if bits is None:
        return ["unreadable"]
    names = {bit: name for bit, (_, name) in bus.dialect.error_bits.items()}
    return [names.get(bit, f"bit {bit}") for bit in range(8) if bits >> bit & 1]


def lone_servo(answers: list[Answer]) -> Answer:
    """The one answer with one servo, or InputError."""
    if len(answers) != 1 or len(answers[0].servos) != 1 or answers[0].garbled:
        raise InputError("Setting an id needs exactly one servo on the bus. Nothing was written.")
    return answers[0]


def set_id(port: str, answer: Answer, new: int) -> None:
    """Give the lone servo of `answer` the id `new` and 1 Mbaud, in its EEPROM."""
    dialect, (servo,) = DIALECTS[answer.kind], answer.servos

    def pause(bus: Bus) -> None:
        bus.link.clock.sleep_until(bus.link.clock.now() + SLOWEST)  # An EEPROM write is slow.

    with _open_bus(port, dialect, answer.baud) as bus:
        if bus.value_of(servo, dialect.torque, SLOWEST) != 0:
            raise InputError("The servo may have torque on. Cycle its power, then try again.")
        for register, value in [(dialect.lock, 0), (dialect.id, new), *dialect.quickest.items()]:
            if register:
                bus.sync_write(register, {servo: value})
                servo = new if register == dialect.id else servo
                pause(bus)
    with _open_bus(port, dialect, QUICKEST_BAUD) as bus:
        unlocked = dialect.lock is None or bus.value_of(new, dialect.lock, SLOWEST) == 0
        if not unlocked or bus.value_of(new, dialect.id, SLOWEST) != new:
            raise InputError("The servo did not take its new id. Scan again to see what it has.")
        if dialect.lock:
            bus.sync_write(dialect.lock, {new: 1})
            pause(bus)
