import os
from pathlib import Path

import pytest

from armlet import SafetyStop
from armlet.controller.link import SerialLink


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_closed_link_writes_to_no_other_file():
    ends = os.openpty()
    link = SerialLink(os.ttyname(ends[1]), 1_000_000)
    link.close()
    with Path("next").open("wb"), pytest.raises(SafetyStop):
        link.write(b"goal")
    assert Path("next").read_bytes() == b""
    for end in ends:
        os.close(end)
