"""Writing the arm file that matches a mock device."""

from pathlib import Path

import msgspec

from ..controller.arm_file import edit_arm, load_arm
from ..controller.errors import InputError
from ..controller.files import read_text
from ..controller.spec import ArmSpec
from ..sim.mock.devices import mock_calibrated


def write_mock_file(arm: str, out: Path) -> ArmSpec:
    """Write `arm` to `out` with the mock's calibration, keeping its comments, and return it.

    An existing file is replaced only if it holds nothing but another mock's arm.
    """
    import tomlkit

    spec = mock_calibrated(load_arm(arm))
    if out.exists() and read_text(out, "file", 1_000_000).strip():
        try:
            old = load_arm(out)
        except InputError:
            old = None
        if old == spec:
            return spec
        if old is None or not _is_mock(old):
            raise InputError(f"{out} exists and is not a mock's arm file. Choose another --out.")
    with edit_arm(out, like=arm) as document:
        for table, joint in zip(document["joints"], spec.joints, strict=True):
            calibration = tomlkit.inline_table()
            fields = msgspec.to_builtins(joint.calibration)
            calibration.update({key: value for key, value in fields.items() if value is not None})
            table["calibration"] = calibration
    return spec


def _is_mock(spec: ArmSpec) -> bool:
    bare = tuple(msgspec.structs.replace(joint, calibration=None) for joint in spec.joints)
    return spec == mock_calibrated(msgspec.structs.replace(spec, joints=bare))
