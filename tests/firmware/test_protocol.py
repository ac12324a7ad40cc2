import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlet.firmware import protocol as wire

FRAME = wire.encode(wire.STEP, 0x1234, b"\x40\x9c\x00\x00\x00\x01\x02")
PARSED = (wire.VERSION, wire.STEP, 0x1234, b"\x40\x9c\x00\x00\x00\x01\x02")


def test_the_frame_in_the_documentation():
    assert wire.encode(wire.HELLO, 0).hex(" ") == "a5 02 01 00 00 00 00 0c ab 57 f8"


@given(st.lists(st.binary(max_size=40), max_size=4), st.integers(1, 30))
def test_frames_survive_any_cutting(payloads, cut):
    stream = b"".join(wire.encode(2, number, payload) for number, payload in enumerate(payloads))
    parser = wire.Parser()
    found = [f for at in range(0, len(stream), cut) for f in parser.feed(stream[at : at + cut])]
    assert found == [(wire.VERSION, 2, *each) for each in enumerate(payloads)]
    assert parser.pending == b""


def test_no_single_damaged_byte_passes_or_delays_the_next_frame():
    for place in range(len(FRAME)):
        damaged = [FRAME[:place] + FRAME[place + 1 :], FRAME[:place]]
        for flip in range(1, 256):
            damaged.append(FRAME[:place] + bytes([FRAME[place] ^ flip]) + FRAME[place + 1 :])
        for data in damaged:
            parser = wire.Parser()
            assert parser.feed(data) == []
            assert parser.feed(FRAME) == [PARSED]


@pytest.mark.parametrize(
    "junk", [b"\xa5", b"\xa5\x01\x06\x00\x00\xff\x03", b"\xa5\x00\x00\xff\xff"]
)
def test_junk_does_not_pile_up(junk):
    parser = wire.Parser()
    for _ in range(50):
        assert parser.feed(junk * 100) == []
        assert len(parser.pending) < wire.MAX_PAYLOAD + wire.OVERHEAD
    assert parser.feed(FRAME) == [PARSED]
