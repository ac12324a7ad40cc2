import signal
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from ...controller.errors import InputError
from .options import Arm, Seed

if TYPE_CHECKING:
    from ...controller.description.spec import ArmSpec
    from ...sim.mock.kit import Kit


def command(
    *,
    out: Path,
    arm: Arm = "desk7",
    volts: float | None = None,
    gain: int | None = None,
    from_lerobot: Path | None = None,
    fault: list[str] | None = None,
    seed: Seed = 0,
) -> None:
    """Emulate an arm's serial device on a pseudo-terminal, until interrupted.

    Prints the port's path, which any other command takes as --port, with --arm set to the file
    written here. Commands typed here move the limp arm as a hand would; `help` lists them.

    Parameters
    ----------
    out
        Where to write the arm file with the mock's calibration. Your edits to it are kept.
    volts
        The supply of Feetech servos. Up to 8 they are the 7.4 V variant, and above it the 12 V one.
    gain
        The gain of Feetech servos: 32 from the factory, and 16 once LeRobot has connected.
    from_lerobot
        A LeRobot calibration for the servos to hold. The gain is then 16, unless given.
    fault
        A scripted fault, such as corrupt:share=0.05 or jam:joint=elbow,at=2,for=1. May be
        repeated. Seconds count from the host's first byte. Kinds: corrupt, drop, duplicate, split,
        late, baud, boot-noise, unplug, brown-out, estop, voltage, jam, reverse, encoder-freeze,
        encoder-slip, encoder-dead, overheat, heat-spike, voltage-spike, hidden-turn.
    """
    from ...controller.description.arm_file import load_arm
    from ...controller.geometry.workspace import require_clear_rest
    from ...sim.mock.devices import open_device
    from ...sim.mock.pty import PtyServer
    from ...sim.plant import best_physics
    from ..mock.arm_file import write_mock_file
    from ..mock.hand import Hand
    from ..mock.typed_lines import TypedLines
    from .output import messages

    spec, kit = _equipped(load_arm(arm), volts, gain, from_lerobot)
    require_clear_rest(spec)
    if best_physics() == "batched":
        messages.print("PyBullet is not installed, so the batched simulator moves the arm.")
    with (
        open_device(spec, seed=seed, kit=kit) as device,
        closing(PtyServer(device, fault or (), seed)) as server,
    ):
        written = write_mock_file(arm, out, spec)
        if written != spec:
            require_clear_rest(written)
            messages.print(f"Kept your edits to {out}. The simulated arm is still that of {arm}.")
        stop = Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: stop.set())
        print(server.path, flush=True)
        servos = f" at {kit.volts:g} V and gain {kit.gain}" if kit else ""
        messages.print(
            f"Serving {spec.name} as a {spec.driver.kind} device{servos}; Ctrl-C ends it. "
            f"Use: --port {server.path} --arm {out}\n"
            "To move the limp arm by hand, type commands here; `help` lists them."
        )
        hand = Hand(device.plant, TypedLines().next_line, messages.print)
        server.serve(stop, hand.advance)


def _equipped(
    spec: "ArmSpec", volts: float | None, gain: int | None, lerobot: Path | None
) -> tuple["ArmSpec", "Kit | None"]:
    """The mock's true arm, calibrated, and its servos if they are Feetech's."""
    from ...sim.mock.devices import mock_calibrated
    from ...sim.mock.kit import LEROBOT_GAIN, Kit, Stored, default_kit
    from ..mock.lerobot import lerobot_calibrated

    if spec.driver.kind != "feetech":
        if (volts, gain, lerobot) != (None, None, None):
            raise InputError(
                "--volts, --gain and --from-lerobot are for Feetech servos, and the driver of "
                f"{spec.name} is {spec.driver.kind}. Try --arm so101."
            )
        return mock_calibrated(spec), None
    default = default_kit(spec)
    stored: dict[int, Stored] = {}
    if lerobot:
        spec, stored = lerobot_calibrated(spec, lerobot)
    if volts is None:
        volts = default.volts
    if gain is None:
        gain = LEROBOT_GAIN if lerobot else default.gain
    return mock_calibrated(spec), Kit(volts, gain, stored)
