import signal
from contextlib import closing
from pathlib import Path
from threading import Event

from .options import Arm, Seed


def command(
    *, out: Path, arm: Arm = "desk7", fault: list[str] | None = None, seed: Seed = 0
) -> None:
    """Emulate an arm's serial device on a pseudo-terminal, until interrupted.

    Prints the port's path, which any other command takes as --port, with --arm set to the file
    written here.

    Parameters
    ----------
    out
        Where to write the arm file with the mock's calibration.
    fault
        A scripted fault, such as corrupt:share=0.05 or jam:joint=elbow,at=2,for=1. May be
        repeated. Seconds count from the host's first byte. Kinds: corrupt, drop, duplicate, split,
        late, baud, boot-noise, unplug, brown-out, estop, voltage, jam, reverse, encoder-freeze,
        encoder-slip, encoder-dead, overheat.
    """
    from ...controller.arm_file import load_arm
    from ...sim.mock.devices import make_device, mock_calibrated
    from ...sim.mock.pty import PtyServer
    from ...sim.plant import Plant, best_physics
    from ..mock_file import write_mock_file
    from .output import messages

    spec = mock_calibrated(load_arm(arm))
    if best_physics() == "batched":
        messages.print("PyBullet is not installed, so the batched simulator moves the arm.")
    with (
        closing(Plant(spec, seed=seed)) as plant,
        closing(PtyServer(make_device(plant), fault or (), seed)) as server,
    ):
        write_mock_file(arm, out)
        stop = Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: stop.set())
        print(server.path, flush=True)
        messages.print(
            f"Serving {spec.name} as a {spec.driver.kind} device; Ctrl-C ends it. "
            f"Use: --port {server.path} --arm {out}"
        )
        server.serve(stop)
