"""The scripted faults themselves, and short runs of the damaged-wire benchmark."""

import runpy

import pytest
from places import ROOT

from armlet.app.cli import mock
from armlet.controller.errors import InputError
from armlet.sim.mock.faults import KINDS, parse_fault
from armlet.sim.mock.link import MockLink
from armlet.sim.plant import Plant

BENCHMARK = ROOT / "benchmarks" / "wire" / "damage.py"
MESSAGE = bytes(range(100))


class Listener:
    """A device that notes what reaches it, and when."""

    def __init__(self, spec):
        self.plant, self.heard = Plant(spec, "batched"), []

    def exchange(self, data, now):
        if data:
            self.heard.append((now, data))
        return b""


def carried(spec, fault):
    link = MockLink(Listener(spec), [fault])
    link.write(MESSAGE)
    link.read(1, 1.0)
    return [now for now, _ in link.device.heard], b"".join(data for _, data in link.device.heard)


@pytest.mark.parametrize(
    ("fault", "times", "data"),
    [
        ("duplicate:share=1", [0, 0], MESSAGE * 2),
        ("split:share=1,delay=0.01", [0, 0.01], MESSAGE),
        (" late : share = 1 , delay = 0.3 ,", [0.3], MESSAGE),
        ("baud", [0.001], MESSAGE),
        ("unplug", [], b""),
        ("unplug:at=0.5", [0], MESSAGE),
        ("unplug:for=0", [0], MESSAGE),
        ("corrupt:share=0", [0], MESSAGE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_timing_faults(desk7, fault, times, data):
    assert carried(desk7, fault) == (pytest.approx(times), data)


def test_byte_faults(desk7):
    corrupted = carried(desk7, "corrupt:share=1")[1]
    assert sum(a != b for a, b in zip(corrupted, MESSAGE, strict=True)) == 1
    assert set(carried(desk7, "drop:share=1")[1]) < set(MESSAGE)
    assert carried(desk7, "boot-noise")[1].index(MESSAGE) > 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("melt", "Choose from"),
        ("jam:joint=knee", "elbow"),
        ("jam:share=1", "takes at, for, joint"),
        ("unplug:joint=elbow", "not 'joint'"),
        ("drop:share=5", "from 0 to 1"),
        ("drop:share=5%", "from 0 to 1"),
        ("jam:at=nan", "at is a number"),
        ("jam:at", "at is a number"),
    ],
)
def test_a_mistyped_fault_is_explained(desk7, fault, words):
    with pytest.raises(InputError, match=words):
        parse_fault(fault, desk7)


def test_help_lists_every_kind():
    assert all(kind in mock.command.__doc__ for kind in KINDS)


@pytest.mark.parametrize("driver", ["pico", "feetech", "dynamixel"])
def test_targets_are_reached_over_a_damaged_wire(driver):
    counts = runpy.run_path(BENCHMARK)["reach"](driver, targets=10)
    assert (counts["stops"], counts["stray_ticks"]) == (0, 0)
    assert counts["reached"] >= 9  # The policy may miss one on a clean wire too.
    assert counts["damaged"] / counts["frames"] == pytest.approx(0.05, abs=0.02)


def test_mutated_frames_move_nothing_and_both_sides_resynchronise():
    counts = runpy.run_path(BENCHMARK)["fuzz"](frames=3000)
    assert counts == dict.fromkeys(counts, 0)
