"""The wire protocol, which both the board and the host import. See docs/protocol.md.

Everything is a little-endian integer: angles in µrad, pulses in ns, times in µs.
"""

import struct
from binascii import crc32

VERSION = 2

# A frame is sync, version, kind, sequence, payload length, payload, CRC-32. This envelope and
# HELLO stay the same in every version, so that each side can name a mismatch.
SYNC = b"\xa5"
HEADER = "<BBBHH"
HEADER_SIZE = 7
CRC_SIZE = 4
OVERHEAD = HEADER_SIZE + CRC_SIZE
MAX_PAYLOAD = 1100
SEQUENCE_MASK = 0xFFFF
TIME_MASK = (1 << 30) - 1  # MicroPython's tick counters wrap here.

# Requests. Each gets one reply, whose kind is the request's plus REPLY.
HELLO = 1
READ = 2
READ_RAW = 3
CONFIGURE = 4
ENABLE = 5
STEP = 6
HOLD = 7
RELAX = 8
RELEASE = 9
PULSE = 10
TAP = 11
ACKNOWLEDGE = 12
UNCONFIGURE = 13
REPLY = 0x80

# Payloads, as struct formats.
GREETING = "<BH"  # Channels, the last sequence number seen.
STATUS = "<BBBHI"  # State, fault, its joint, supply [mV], sample time; then angles, setpoints.
STATUS_SIZE = 9
LIMITS = "<iiii"  # Largest step, largest lead, speed [µrad/ms], watchdog; then JOINT each.
LIMITS_SIZE = 16
# Angle at count 0, sign, lower, upper, pulse at angle 0, slope [ns/4096 µrad], pulse range.
JOINT = "<iiiiiiii"
JOINT_SIZE = 32
STEP_SIZE = "<I"  # Then left (0), stay (1) or right (2), a byte a joint.
CHANNEL_PULSE = "<BI"
DONE = b"\x00"
REFUSED = b"\x01"

# States.
OFF = 0  # Servo power is cut.
ON = 1  # Holding, and obeying steps.
STOPPED = 2  # Holding, and refusing steps until ENABLE.
CALIBRATING = 3  # Obeying raw pulses.

# Faults.
NO_FAULT = 0
ESTOP = 1
HOST_SILENT = 2
NO_ENCODER = 3
STALLED = 4
ASTRAY = 5  # Far from its setpoint, and not on the way to it.
OUT_OF_RANGE = 6  # No pulse in the servo's range matches the joint's angle.
NO_JOINT = 255

NO_COUNT = -1
COUNTS = 4096  # In a turn.
TURN = 6_283_185  # [µrad]
SLOPE_SHIFT = 12
SHORTEST_PULSE = 400_000
LONGEST_PULSE = 2_600_000


def encode(kind: int, sequence: int, payload: bytes = b"", version: int = VERSION) -> bytes:
    body = struct.pack(HEADER, SYNC[0], version, kind, sequence, len(payload)) + payload
    return body + struct.pack("<I", crc32(body))


class Parser:
    """Finds frames in a byte stream, however it is cut up and whatever lies between them."""

    def __init__(self) -> None:
        self.pending = b""  # From the first place where an unfinished frame may start.

    def feed(self, data: bytes) -> list[tuple[int, int, int, bytes]]:
        """Return the (version, kind, sequence, payload) of each frame that `data` completes."""
        data = self.pending + data
        frames = []
        size = keep = len(data)
        start = data.find(SYNC)
        while 0 <= start <= size - HEADER_SIZE:
            _, version, kind, sequence, length = struct.unpack_from(HEADER, data, start)
            check = start + HEADER_SIZE + length
            after = start + 1
            if check + CRC_SIZE > size:
                # Look on meanwhile, or a damaged length would hold up the frames behind it.
                if length <= MAX_PAYLOAD:
                    keep = min(keep, start)
            elif crc32(data[start:check]) == struct.unpack_from("<I", data, check)[0]:
                frames.append((version, kind, sequence, data[start + HEADER_SIZE : check]))
                keep, after = size, check + CRC_SIZE
            start = data.find(SYNC, after)
        self.pending = data[min(keep, start) if start >= 0 else keep :]
        return frames
