"""`armlet teach`."""

from pathlib import Path

from . import options
from .output import results


def command(arm: options.Arm, *, port: options.Port, out: Path) -> None:
    """Guide the limp arm by hand, and save where its tip is as targets for `armlet run`.

    Enter saves a target, u takes the last one back, and q ends.

    Example: `armlet teach --arm my_arm.toml --port /dev/ttyACM0 --out targets.csv`

    Parameters
    ----------
    out
        The CSV file to write (x,y,z in metres). An existing file is never overwritten.
    """
    from ...controller.description.arm_file import load_arm
    from ..bringup.by_hand import require_hands
    from ..bringup.keyboard import open_keyboard
    from ..bringup.teach import teach
    from ..drive.outputs import require_new
    from ..drive.ports import open_port

    spec = load_arm(arm)
    require_new(out)
    require_hands(port)
    with open_port(port, spec) as (limp, _), open_keyboard("Teaching") as keyboard:
        count = teach(limp, keyboard, out)
    results.print(f"Saved {count} target(s) in {out}." if count else "No target was saved.")
