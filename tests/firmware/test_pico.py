"""The Pico's pin code against a fake `machine`, and the whole firmware under real MicroPython."""

import importlib
import math
import os
import select
import shutil
import struct
import subprocess
import sys
import threading
import time
import tty
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import mpy_cross
import numpy as np
import pytest
from msgspec.structs import replace
from places import SUPPORT

from armlet.app.bringup.flash import MAIN, PACKAGE, firmware_files
from armlet.controller.description.spec import Calibration
from armlet.controller.drivers.link import SerialLink
from armlet.controller.drivers.pico.arm import PicoArm, configuration
from armlet.controller.drivers.pico.port import PicoPort
from armlet.controller.errors import Cause
from armlet.firmware import protocol as wire
from armlet.firmware.core import Core

FAKES = SUPPORT / "fake_pico"
MICROPYTHON = shutil.which("micropython")
needs_micropython = pytest.mark.skipif(
    MICROPYTHON is None, reason="`micropython` is not on PATH (conda-forge has it)"
)


class Unplugged(Exception):
    pass


@pytest.fixture
def pico(monkeypatch):
    """firmware/pico.py on CPython. Its host sends `.incoming`, and then the port breaks."""
    incoming, written, interrupts = bytearray(), bytearray(), []

    class Poll:
        def register(self, stream, mask):
            self.input = mask == "in"

        def poll(self, wait):
            if self.input and wait and not incoming:
                raise Unplugged
            return bool(incoming) or not self.input

    modules = {
        "micropython": SimpleNamespace(kbd_intr=interrupts.append),
        "uselect": SimpleNamespace(poll=Poll, POLLIN="in", POLLOUT="out"),
        "utime": SimpleNamespace(ticks_us=lambda: 0, sleep_ms=lambda _: None),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.syspath_prepend(FAKES)
    code = importlib.import_module("armlet.firmware.pico")
    port = SimpleNamespace(read=lambda _: bytes([incoming.pop(0)]), write=written.extend)
    code.sys = SimpleNamespace(**dict.fromkeys(("stdin", "stdout"), SimpleNamespace(buffer=port)))
    machine = sys.modules["machine"]
    yield SimpleNamespace(
        code=code, machine=machine, incoming=incoming, written=written, interrupts=interrupts
    )
    del sys.modules["machine"], sys.modules["armlet.firmware.pico"]


@pytest.fixture
def fake_arm(desk7):
    """An arm file that matches the fake `machine`'s servos."""
    calibration = Calibration(
        2048, 1, pulse_zero=1500, pulse_slope=0.64 * 4096 / math.tau, pulse_range=(500, 2500)
    )
    joints = tuple(replace(joint, calibration=calibration) for joint in desk7.joints)
    return replace(desk7, joints=joints)


def test_boots_unpowered_with_no_pulses(pico):
    Core(pico.code.PicoBoard(), 0)
    assert {level for pin, level, _ in pico.machine.events if pin == 15} == {0}
    assert pico.machine.pulses == dict.fromkeys(range(8), 0)


def test_each_encoder_is_read_through_its_own_branch(pico):
    pico.machine.counts[:] = [0, 1, 255, 256, 2048, 4095, 7, 8]
    assert pico.code.PicoBoard().read_encoders(7) == [0, 1, 255, 256, 2048, 4095, 7]


def test_a_missing_magnet_or_an_impossible_angle_is_no_reading(pico):
    pico.machine.magnets[1], pico.machine.counts[2] = False, 0xFFFF
    assert pico.code.PicoBoard().read_encoders(4) == [2048, -1, -1, 2048]


@pytest.mark.parametrize(("errors", "count"), [(2, 2048), (3, wire.NO_COUNT)])
def test_bus_errors_reset_the_multiplexer_and_are_retried(pico, errors, count):
    board = pico.code.PicoBoard()
    pico.machine.bus_errors.extend([OSError(110)] * errors)
    assert board.read_encoders(2) == [count, 2048]
    assert [level for pin, level, _ in pico.machine.events if pin == 18] == [1] + [0, 1] * errors


def test_an_open_loop_is_an_emergency_stop_and_the_supply_is_scaled(pico):
    board = pico.code.PicoBoard()
    assert not board.estop_pressed()
    pico.machine.levels[14] = 1
    assert board.estop_pressed()
    assert board.read_supply() == pytest.approx(6000, abs=10)


def test_the_jumper_leaves_the_repl_alone(pico):
    pico.machine.levels[13] = 0
    pico.code.main()
    assert (pico.machine.WDT.timeout, pico.interrupts, pico.machine.levels[15]) == (None, [], 0)


def test_pulses_come_before_power_and_a_crash_cuts_both(pico, fake_arm):
    pico.incoming += wire.encode(wire.CONFIGURE, 1, configuration(fake_arm))
    pico.incoming += wire.encode(wire.ENABLE, 2)
    with pytest.raises(Unplugged):
        pico.code.main()
    assert [frame[3] for frame in wire.Parser().feed(bytes(pico.written))] == [wire.DONE] * 2
    (pulse_at_power_on,) = [pulse for *event, pulse in pico.machine.events if event == [15, 1]]
    assert pulse_at_power_on == pytest.approx(1_500_000, abs=100)
    assert pico.machine.levels[15] == 0
    assert not any(pico.machine.pulses.values())
    assert pico.interrupts == [-1, 3]
    assert pico.machine.WDT.timeout < 500
    assert pico.machine.WDT.feeds > 1


@pytest.mark.parametrize("source", firmware_files(), ids=lambda path: path.name)
def test_compiles_for_the_pico(source):
    assert mpy_cross.run("-march=armv6m", "-o", "out.mpy", str(source)).wait() == 0
    assert Path("out.mpy").read_bytes().startswith(b"M")


@contextmanager
def micropython(folder, *arguments, fakes=FAKES):
    """Real MicroPython with `folder` as its file system's root; yields its serial port."""
    # The interpreter wants a terminal, and so does the host: two of them, joined back to back.
    (board_end, board_tty), (host_end, host_tty) = os.openpty(), os.openpty()
    tty.setraw(board_tty)
    tty.setraw(host_tty)
    process = subprocess.Popen(
        [MICROPYTHON, *arguments],
        stdin=board_tty,
        stdout=board_tty,
        stderr=board_tty,
        cwd=folder,
        env={"MICROPYPATH": f":{fakes}"},
    )

    def relay():
        while process.poll() is None:
            for end in select.select([board_end, host_end], [], [], 0.05)[0]:
                os.write(board_end + host_end - end, os.read(end, 4096))

    thread = threading.Thread(target=relay)
    thread.start()
    try:
        yield os.ttyname(host_tty)
    finally:
        process.kill()
        thread.join()
        for descriptor in (board_end, board_tty, host_end, host_tty):
            os.close(descriptor)


@needs_micropython
def test_flashed_firmware_serves_the_host_driver_under_micropython(cli, tmp_path, fake_arm):
    (tmp_path / "main.py").write_text("print('mine')")
    (tmp_path / "main.py.old").write_text("older")
    for kept in (True, False):
        with micropython(tmp_path) as port:
            status, out, err = cli("flash", "--port", port)
        assert (status, err, "main.py.old.old" in out) == (0, "", kept)
    assert (tmp_path / "main.py.old.old").read_text() == "print('mine')"
    assert (tmp_path / "main.py").read_text() == MAIN
    for source in firmware_files():
        assert (tmp_path / PACKAGE / source.name).read_bytes() == source.read_bytes()

    # Slow ticks lengthen the board's watchdog and the host's patience, for a loaded machine.
    spec = replace(fake_arm, control=replace(fake_arm.control, rate=5))
    with micropython(tmp_path, "main.py") as port:
        with closing(SerialLink(port, 115_200)) as link:
            link.write(wire.encode(wire.HELLO, 0))
            assert link.read(1, time.monotonic() + 30)  # It has booted.
            arm = PicoArm(spec, link)
            assert not arm.read().enabled
            arm.enable()
            start, move = arm.read().setpoint, np.array([-1, 0, 1, 1, 0, -1, 1])
            # 771 µrad is two bytes of Ctrl-C on the wire.
            for size in (0.000771, 0.0005, 0.04):
                arm.step(move + 1, size)
            reading = arm.read()
            assert reading.setpoint == pytest.approx(start + move * 0.041271, abs=2e-6)
            assert reading.angles == pytest.approx(reading.setpoint, abs=0.002)
            assert reading.voltage == pytest.approx(6.0, abs=0.02)
            arm.step(move + 1, 0.01)
            time.sleep(0.9)
            assert [fault.cause for fault in arm.read().faults] == [Cause.DEADLINES]
        status, _, err = cli("flash", "--port", port)
        assert (status, "jumper" in err) == (2, True)


@needs_micropython
def test_calibration_and_its_watchdog_under_micropython(tmp_path):
    (tmp_path / "main.py").write_text(MAIN)
    (tmp_path / PACKAGE).mkdir()
    for source in firmware_files():
        shutil.copy(source, tmp_path / PACKAGE)
    pulse = struct.pack(wire.CHANNEL_PULSE, 0, 1_500_000)
    with micropython(tmp_path, "main.py") as port, closing(SerialLink(port, 115_200)) as link:
        link.write(wire.encode(wire.HELLO, 0))
        assert link.read(1, time.monotonic() + 30)  # It has booted.
        board = PicoPort(link, 1, patience=2.0)
        assert board.command(wire.TAP, pulse)
        time.sleep(0.6)
        assert board.command(wire.PULSE, pulse)
        assert board.status(wire.READ_RAW, board.channels).state == wire.CALIBRATING
        time.sleep(2.2)
        status = board.status(wire.READ_RAW, board.channels)
    assert status.state == wire.OFF
    assert status.fault == wire.HOST_SILENT


@needs_micropython
def test_flash_leaves_another_kind_of_board_alone(cli, tmp_path):
    (tmp_path / "main.py").write_text("print('mine')")
    with micropython(tmp_path, fakes="") as port:
        status, _, err = cli("flash", "--port", port)
    assert (status, "not a Pico" in err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["main.py"]


@pytest.mark.parametrize(("port", "words"), [("mock", "simulated"), ("./absent", "not exist")])
def test_flash_names_a_wrong_port(cli, port, words):
    status, _, err = cli("flash", "--port", port)
    assert (status, words in err, err.count("\n")) == (2, True, 1)
