"""`armlet calibrate`."""

from pathlib import Path

from ...controller.errors import InputError
from . import options
from .output import results


def command(
    file: Path,
    /,
    *,
    port: options.Port,
    from_lerobot: Path | None = None,
    refine: bool = False,
    yes: bool = False,
) -> None:
    """Find each joint's zero, direction and range, and write them to the arm file.

    Bus servos stay limp while you move the arm by hand as the terminal says. A Pico moves each
    servo in turn. The file keeps its comments, and is left as it was unless every check passes.

    Parameters
    ----------
    file
        The arm file, as made by `armlet new`.
    from_lerobot
        Take the calibration from this LeRobot JSON file, once it matches the servos' registers.
        LeRobot does not measure the zero of the wrist's roll, so you are asked to check that.
    refine
        Correct the zeros and the table's height, from marks that you put the tip on by hand.
    yes
        Do not ask before replacing a calibration with LeRobot's, or before a Pico moves.
        The roll's zero then stays unchecked.
    """
    from ...controller.description.arm_file import load_arm
    from ..drive.outputs import require_editable_arm

    if from_lerobot and refine:
        raise InputError("Give --from-lerobot first, and --refine in a second run.")
    require_editable_arm(file)
    spec = load_arm(file)
    if spec.driver.kind == "pico" and from_lerobot:
        raise InputError(f"--from-lerobot is for bus servos, and the driver in {file} is pico.")

    if refine:
        from ..bringup.calibration.refine import refine_file

        lines = refine_file(file, spec, port)
    elif from_lerobot:
        from ..bringup.calibration.lerobot import calibrate_from_lerobot

        lines = calibrate_from_lerobot(file, spec, port, from_lerobot, yes=yes)
    elif spec.driver.kind == "pico":
        from ..bringup.calibration.pico import calibrate_pico

        lines = calibrate_pico(file, port, yes=yes)
    else:
        from ..bringup.calibration.bus import calibrate_by_hand

        lines = calibrate_by_hand(file, spec, port)
    for line in lines:
        results.print(line)
    advice = "" if refine else " A zero 2° off puts the tip a centimetre off: --refine corrects it."
    results.print(f"Wrote {file}.{advice}")
