"""Loading and editing arm files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..errors import InputError
from ..files import read_text, write_atomically
from .migration import migrate
from .mistakes import explain_value
from .spec import FORMAT, ArmSpec
from .toml_text import parse_toml
from .units import unit_slip

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

BUILT_IN = Path(__file__).parent / "arms"
DEFAULT_ARM = "desk7"
MAX_BYTES = 1_000_000


def built_in_arms() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def arm_text(arm: str | Path) -> str:
    """The TOML of a built-in arm or an arm file."""
    if isinstance(arm, str) and arm in built_in_arms():
        arm = BUILT_IN / f"{arm}.toml"
    elif not os.path.lexists(arm):
        raise InputError(
            f"{arm} is neither an arm file nor a built-in arm ({', '.join(built_in_arms())})."
        )
    elif Path(arm).suffix.lower() in (".urdf", ".xacro"):
        raise InputError(f"{arm} is no arm file. Make one: armlet new arm.toml --urdf {arm}")
    return read_text(Path(arm), "arm file", MAX_BYTES)


def parse_arm(text: str, source: str | Path) -> ArmSpec:
    """Check an arm file's text. Errors name `source` and the place in it."""
    table = parse_toml(text, f"Arm file {source}")
    if isinstance(version := table.get("format"), int) and version != FORMAT:
        advice = "Upgrade armlet." if version > FORMAT else f"Write format = {FORMAT}."
        raise InputError(
            f"Arm file {source} has format {version}; this armlet reads format {FORMAT}. {advice}"
        )
    try:
        spec = msgspec.convert(table, ArmSpec)
    except msgspec.ValidationError as error:
        raise InputError(f"Arm file {source}: {explain_value(error, table)}") from error
    if mistake := unit_slip(spec):
        raise InputError(f"Arm file {source}: {mistake}")
    return migrate(spec)


def load_arm(arm: str | Path | ArmSpec = DEFAULT_ARM) -> ArmSpec:
    """Load a built-in arm by name, or an arm file. Raises InputError."""
    return arm if isinstance(arm, ArmSpec) else parse_arm(arm_text(arm), arm)


@contextmanager
def edit_arm(path: Path, like: str | Path | None = None) -> Iterator["TOMLDocument"]:
    """Edit the arm file at `path`, or a copy of `like`, keeping its comments.

    The result is checked, then replaces `path` atomically. After an error nothing is written.
    """
    import tomlkit

    source = path if like is None else like
    text = arm_text(source)
    parse_arm(text, source)
    document = tomlkit.parse(text)
    yield document
    text = tomlkit.dumps(document)
    parse_arm(text, path)
    write_atomically(path, text.encode())
