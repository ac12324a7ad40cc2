"""Writing the arm file that matches a mock device, without losing anyone's edits."""

import re
import zlib
from pathlib import Path

import msgspec

from ...controller.description.arm_file import arm_text, load_arm, parse_arm
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.files import read_text, write_atomically
from ...sim.mock.devices import mock_calibrated

# The first line names the device that the file was written for, and shows whether it was edited.
STAMP = "# Written by armlet mock for device {device}, with checksum {checksum}.\n"
STAMPED = re.compile(STAMP.format(device=r"(\w+)", checksum=r"(\w+)") + "(.*)", re.DOTALL)


def write_mock_file(arm: str, out: Path, spec: ArmSpec | None = None) -> ArmSpec:
    """Write `arm` to `out` with the calibration of the mock `spec`, and return what `out` holds.

    Only a mock's file that nobody has edited is replaced. Any other is kept if it is for this
    mock, and raises InputError if it is not.
    """
    spec = spec or mock_calibrated(load_arm(arm))
    old_text = read_text(out, "file", 1_000_000).replace("\r\n", "\n") if out.exists() else ""
    stamp = STAMPED.match(old_text)
    unedited = stamp is not None and stamp[2] == _checksum(stamp[3])
    if old_text.strip() and not unedited:
        if stamp and stamp[1] == _device(spec):
            return load_arm(out)
        if (old := _arm_in(out)) and _device(old) == _device(spec):
            return old
        raise InputError(
            f"{out} is not this mock's arm file, and may hold someone's work. Choose another --out."
        )
    body = _calibrated_text(arm, spec)
    text = STAMP.format(device=_device(spec), checksum=_checksum(body)) + body
    written = parse_arm(text, out)
    if text != old_text:
        write_atomically(out, text.encode())
    return written


def _calibrated_text(arm: str, spec: ArmSpec) -> str:
    import tomlkit

    text = arm_text(arm).replace("\r\n", "\n")
    stamp = STAMPED.match(text)
    document = tomlkit.parse(stamp[3] if stamp else text)
    for table, joint in zip(document["joints"], spec.joints, strict=True):
        calibration = tomlkit.inline_table()
        fields = msgspec.to_builtins(joint.calibration)
        calibration.update({key: value for key, value in fields.items() if value is not None})
        table["calibration"] = calibration
    return tomlkit.dumps(document)


def _arm_in(path: Path) -> ArmSpec | None:
    try:
        return load_arm(path)
    except InputError:
        return None


def _device(spec: ArmSpec) -> str:
    """A checksum of all that ties an arm file to one device."""
    calibrations = [joint.calibration for joint in spec.joints]
    return _checksum(msgspec.json.encode([spec.driver.kind, spec.ids, calibrations]).decode())


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"
