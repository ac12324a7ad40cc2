"""The folder that `train` and `learn` write, and that `report` and `sweep` read."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...controller.errors import InputError
from ...controller.files import read_text, write_atomically, write_new

RUN_FORMAT = 1
MAX_BYTES = 200_000_000

Scalars = dict[str, float]


@dataclass(frozen=True)
class RunFolder:
    """One run's files. TensorBoard's event files lie beside them."""

    path: Path

    @property
    def settings(self) -> Path:
        """TOML: every setting, defaults included. `train` runs have `arm`; `learn` runs, `env`."""
        return self.path / "settings.toml"

    @property
    def progress(self) -> Path:
        """One JSON object a line: `steps`, `seconds`, and whichever other scalars there are."""
        return self.path / "progress.jsonl"

    @property
    def result(self) -> Path:
        """One JSON object. It is written last, so it marks the run as finished."""
        return self.path / "result.json"

    @property
    def policy(self) -> Path:
        return self.path / "policy.onnx"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    def create(self, settings: str) -> None:
        """Start a run, given its settings as TOML. Raises InputError rather than replace one."""
        for file in (self.settings, self.progress, self.result, self.policy, self.checkpoint):
            if file.is_symlink() or file.exists():
                raise InputError(
                    f"{self.path} already holds a run ({file.name}). "
                    "Continue it with --resume, or choose another --out."
                )
        write_new(self.settings, settings.encode())

    def read_progress(self) -> list[Scalars]:
        """The rows so far. A last line that a crash cut short is left out."""
        if not self.progress.exists():
            return []
        lines = read_text(self.progress, "progress file", MAX_BYTES).split("\n")[:-1]
        return [
            _parse(line, f"{self.progress}, line {number},")
            for number, line in enumerate(lines, 1)
            if line.strip()
        ]

    def write_progress(self, rows: list[Scalars]) -> None:
        write_atomically(self.progress, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def append_progress(self, row: Scalars) -> None:
        try:
            with self.progress.open("a") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise InputError(f"Cannot write {self.progress}: {error.strerror}.") from error

    def read_result(self) -> dict[str, Any] | None:
        """The result, or None while the run is unfinished."""
        if not self.result.exists():
            return None
        result = _parse(read_text(self.result, "result file", MAX_BYTES), str(self.result))
        if (version := result.pop("format", None)) != RUN_FORMAT:
            raise InputError(f"{self.result} has format {version}; this armlet reads {RUN_FORMAT}.")
        return result

    def write_result(self, result: dict[str, Any]) -> None:
        text = json.dumps({"format": RUN_FORMAT, **result}, allow_nan=False)
        write_atomically(self.result, text.encode() + b"\n")


def _parse(text: str, place: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        raise InputError(f"{place} is damaged: it is not a JSON object.")
    return found
