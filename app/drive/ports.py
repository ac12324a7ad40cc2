"""Opening what a `--port` names. A serial port needs nothing beyond the base install."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from ...controller.arm import Arm
from ...controller.description.spec import ArmSpec
from ...controller.drivers.connect import connect
from ...controller.drivers.link import Link, SerialLink
from ...controller.errors import InputError, SafetyStop
from ...controller.geometry.workspace import require_clear_rest
from ...sim.mock.devices import mock_calibrated, open_device
from ...sim.mock.kit import Kit
from ...sim.mock.link import MockLink
from ...sim.plant import Physics, Plant
from ...sim.sim_arm import SimArm
from .consent import SIMULATED_PORTS


class Connection(NamedTuple):
    arm: Arm
    plant: Plant | None  # The simulated arm's true state; None on a serial port.


@contextmanager
def open_link(
    port: str,
    spec: ArmSpec,
    *,
    truth: ArmSpec | None = None,
    seed: int = 0,
    faults: Sequence[str] = (),
    physics: Physics | None = None,
    kit: Kit | None = None,
) -> Iterator[Link]:
    """The raw bytes of a serial port or of `mock`, for bring-up. `spec` may be uncalibrated.

    On `mock` it is a MockLink, whose `device.plant` is the simulated arm.
    """
    if port in ("pybullet", "batched"):
        raise InputError(f"The port {port} has no serial device. Use mock or a serial port.")
    if port == "mock":
        with open_device(truth or spec, physics, seed, kit) as device:
            yield MockLink(device, faults, seed)
    else:
        _refuse_faults(port, faults)
        with closing(SerialLink(port, spec.driver.baud)) as link:
            yield link


@contextmanager
def open_port(
    port: str,
    spec: ArmSpec,
    *,
    truth: ArmSpec | None = None,
    seed: int = 0,
    faults: Sequence[str] = (),
    physics: Physics | None = None,
    kit: Kit | None = None,
) -> Iterator[Connection]:
    """Open the arm `spec` on `pybullet`, `batched`, `mock`, a serial port or a pyserial URL.

    Opening moves nothing, and closing leaves torque as it is. `truth` is the simulated arm where
    it differs from `spec`. `faults`, `physics` and a Feetech arm's `kit` apply to `mock`.
    Raises InputError, as for a simulated arm that would start in a keep-out box. A caller that
    gives `truth` answers for that itself, since it may place the arm elsewhere.
    """
    if port in SIMULATED_PORTS and truth is None:
        require_clear_rest(spec)
    if port in ("pybullet", "batched"):
        _refuse_faults(port, faults)
        plant = Plant(truth or spec, "pybullet" if port == "pybullet" else "batched", seed)
        with closing(SimArm(spec, plant)) as arm:
            yield Connection(arm, plant)
        return
    if port == "mock":
        spec = mock_calibrated(spec)
    elif not spec.calibrated:
        raise InputError(
            f"Port {port} needs a calibrated arm file, and {spec.name} is not calibrated. Make one "
            "with `armlet new` and `armlet calibrate` (or `armlet mock`), and pass it as --arm."
        )
    with open_link(
        port, spec, truth=truth, seed=seed, faults=faults, physics=physics, kit=kit
    ) as link:
        try:
            driven = connect(spec, link)
        except SafetyStop as error:
            raise InputError(f"Cannot use the arm on {port}: {error}") from error
        with closing(driven):
            yield Connection(driven, link.device.plant if isinstance(link, MockLink) else None)


def _refuse_faults(port: str, faults: Sequence[str]) -> None:
    if faults:
        raise InputError(f"Scripted faults need the port mock, not {port}.")
