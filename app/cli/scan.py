"""`armlet scan`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from ...controller.errors import InputError
from .output import messages, results

if TYPE_CHECKING:
    from ..bringup.scan import Answer

NOTHING_FOUND = 1


def command(
    *,
    port: str | None = None,
    thorough: bool = False,
    set_id: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=252))] = None,
    yes: bool = False,
) -> int:
    """List the USB serial ports, and what answers on them, with each servo's error flags.

    Nothing moves, and only --set-id writes anything. Exit status 1 means that nothing answered.

    Parameters
    ----------
    port
        The serial port or pyserial URL to ask on. Default: each known servo adapter.
    thorough
        Ask every id at every baud, which takes minutes. Default: ids 0 to 20, until some answer.
    set_id
        Write this id, and 1 Mbaud, to the EEPROM of the only servo on --port.
    yes
        With --set-id, write without asking first.
    """
    from ..bringup import scan
    from ..bringup.by_hand import require_yes
    from ..drive.consent import SIMULATED_PORTS

    if port in SIMULATED_PORTS:
        raise InputError(f"{port} is no serial port. `armlet mock` serves one that can be scanned.")
    if port is None:
        if set_id is not None:
            raise InputError("--set-id needs --port.")
        return _scan_adapters(thorough=thorough)
    answers = scan.scan(port, thorough=thorough)
    found = _report(port, answers)
    if set_id is not None:
        answer = scan.lone_servo(answers)
        if not yes:
            require_yes(f"Write id {set_id} and 1 Mbaud to that servo's EEPROM?")
        scan.set_id(port, answer, set_id)
        results.print(f"It now has id {set_id}, at 1000000 baud.")
    return 0 if found else NOTHING_FOUND


def _scan_adapters(*, thorough: bool) -> int:
    from ..bringup.scan import scan, usb_ports

    ports, found = usb_ports(), False
    if not ports:
        messages.print("No USB serial port. Check the cable: some carry only power.")
    for port in ports:
        results.print(f"{port.path} is {port.description}")
        if not port.servo_adapter:
            results.print(f"  To ask what is on it: armlet scan --port {port.path}")
            continue
        try:
            found |= _report(port.path, scan(port.path, thorough=thorough))
        except InputError as error:
            messages.print(str(error))
    return 0 if found else NOTHING_FOUND


def _report(port: str, answers: "list[Answer]") -> bool:
    from ..bringup.scan import JUMPERS

    if not answers:
        results.print(f"{port}: nothing answers. Check the servos' own power and first cable.")
        results.print(f"  {JUMPERS}")
    for answer in answers:
        if answer.kind == "pico":
            results.print(f"{port}: a board with armlet's firmware (driver pico)")
            continue
        results.print(f"{port}: {answer.kind} at {answer.baud} baud")
        for servo, model in answer.servos.items():
            flags = ", ".join(answer.flags.get(servo, []))
            results.print(f"  id {servo}: {model}" + (f"; error flags: {flags}" if flags else ""))
        if answer.flags:
            results.print("  Remove the cause, then support the arm and cycle the servos' power.")
        if answer.garbled:
            results.print(
                f"  id {', '.join(map(str, answer.garbled))}: garbled replies. New servos all have "
                "id 1: connect one at a time, and give each its own with --set-id."
            )
    return any(answer.servos or answer.kind == "pico" for answer in answers)
