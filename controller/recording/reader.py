"""Reading a recording back, whole or cut short."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from mcap.exceptions import EndOfFile, McapError
from mcap.records import Message, Metadata
from mcap.stream_reader import StreamReader

from ..arrays import Floats
from ..description.spec import ArmSpec
from ..errors import InputError
from .recorder import METADATA_NAME, RECORDING_FORMAT, TickMessage


@dataclass(frozen=True)
class Recording:
    spec: ArmSpec
    facts: dict[str, str]  # The port, the policy and so on.
    ticks: list[TickMessage]
    complete: bool  # False if the writer was killed or the disk filled.

    def column(self, field: str) -> Floats:
        """A numeric field of every tick, shape (ticks, ...); a broken reading is NaN."""
        return np.array([getattr(tick, field) for tick in self.ticks], dtype=float)


def load_recording(path: str | Path) -> Recording:
    """Read every whole tick in an MCAP file written by `Recorder`. Raises InputError."""
    facts: dict[str, str] = {}
    ticks, complete = [], False
    decoder = msgspec.json.Decoder(TickMessage)
    try:
        # A file that was cut short ends in the middle of a record, or of a message's JSON.
        with Path(path).open("rb") as file, suppress(EndOfFile, struct.error, msgspec.DecodeError):
            for record in StreamReader(file).records:
                if isinstance(record, Metadata) and record.name == METADATA_NAME:
                    facts = dict(record.metadata)
                elif isinstance(record, Message) and facts:
                    ticks.append(decoder.decode(record.data))
            complete = True
        if not facts:
            raise InputError(f"{path} is not an armlet recording.")
        if (version := facts.pop("format")) != str(RECORDING_FORMAT):
            raise InputError(f"Recording {path} has format {version}; upgrade armlet to read it.")
        return Recording(
            msgspec.json.decode(facts.pop("arm"), type=ArmSpec), facts, ticks, complete
        )
    except OSError as error:
        raise InputError(f"Cannot read the recording {path}: {error.strerror}.") from error
    except (McapError, msgspec.DecodeError, UnicodeDecodeError, KeyError) as error:
        raise InputError(f"{path} is not an armlet recording, or is damaged.") from error
