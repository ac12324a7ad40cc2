"""armlet new"""

import shlex
from pathlib import Path
from typing import Literal

from ...controller.errors import InputError
from .output import results


def command(
    file: Path,
    /,
    *,
    like: str | None = None,
    urdf: Path | None = None,
    tip: str | None = None,
    driver: Literal["pico", "feetech", "dynamixel"] | None = None,
) -> None:
    """Start an arm file, from another arm or from a URDF.

    From a URDF it derives collision shapes, a home pose, a workspace and step sizes, and says what
    it assumed. Meshes are used where they are found.

    Parameters
    ----------
    file
        The arm file to write. An existing file is never overwritten.
    like
        A built-in arm (desk7, iiwa, panda, so101) or an arm file to copy, less its calibration.
    urdf
        A URDF file to import. Expand xacro first.
    tip
        The URDF link whose origin is to reach targets. Default: the end of the file's only arm.
    driver
        What the servos are connected to. Default: as in the copied arm; feetech for a URDF.
    """
    from ..urdf.new_arm import copy_arm, import_urdf

    if like is not None and urdf is None and tip is None:
        remarks = copy_arm(file, like, driver)
    elif urdf is not None and like is None:
        remarks = import_urdf(file, urdf, tip, driver)
    else:
        raise InputError("Give either --like ARM, or --urdf FILE with an optional --tip LINK.")
    results.print(f"Wrote {file}." + (" Check what was assumed:" if urdf else ""))
    for remark in remarks:
        results.print(f"- {remark}")
    name = shlex.quote(str(file))
    step = f"train --arm {name} --out run" if urdf else f"calibrate {name} --port PORT"
    results.print(f"Next: armlet {step}")
