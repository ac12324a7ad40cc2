from types import SimpleNamespace

import pytest
from bus_owner import PORT, plug_in
from bus_rig import KINDS, Rig, bus_spec
from msgspec.structs import replace

from armlet.app.bringup.scan import Answer, scan
from armlet.controller.description.spec import Driver
from armlet.controller.drivers.bus import dynamixel, feetech
from armlet.controller.drivers.bus.dialect import READ
from armlet.sim.mock.devices import make_device, mock_calibrated
from armlet.sim.mock.link import MockLink
from armlet.sim.plant import Plant


@pytest.mark.parametrize(
    ("kind", "baud", "model"),
    [("feetech", 115_200, "STS3215"), ("dynamixel", 57_600, "XL430-W250")],
)
def test_it_finds_the_protocol_the_baud_and_every_servo(monkeypatch, kind, baud, model):
    spec = replace(bus_spec(kind), driver=Driver(kind, baud))
    rig = plug_in(monkeypatch, Rig(spec, spare=[9, 200]))
    assert scan(PORT) == [Answer(kind, baud, dict.fromkeys([1, 2, 3, 4, 5, 9], model))]
    assert {body[0] for sent in rig.sent for _, body in rig.dialect.parse(sent)[0]} == {READ}
    assert 200 in scan(PORT, thorough=True)[0].servos


@pytest.mark.parametrize(("kind", "table"), [("feetech", feetech), ("dynamixel", dynamixel)])
def test_error_flags_are_shown_in_words(cli, monkeypatch, kind, table):
    rig = plug_in(monkeypatch, Rig(kind))
    rig.servos[2].preset(table.MAX_TEMPERATURE, 20)
    status, out, _ = cli("scan", "--port", PORT)
    flagged = [line for line in out.splitlines() if "flags" in line]
    assert status == 0
    assert len(flagged) == 1
    assert flagged[0].startswith("  id 2: ")
    assert flagged[0].endswith("error flags: heat")


def test_silence_brings_up_the_jumpers(cli, monkeypatch):
    rig = plug_in(monkeypatch, Rig("feetech"))
    rig.on_reply = lambda data: b""
    status, out, _ = cli("scan", "--port", PORT)
    assert status == 1
    assert "both jumpers must be on B" in out


def test_it_recognises_a_pico(monkeypatch, desk7):
    link = MockLink(make_device(Plant(mock_calibrated(desk7), "batched")))
    monkeypatch.setattr("armlet.app.bringup.scan.SerialLink", lambda port, baud: link)
    assert [answer.kind for answer in scan(PORT)] == ["pico"]


def test_servos_that_share_an_id_are_explained(cli, monkeypatch):
    rig = plug_in(monkeypatch, Rig("feetech"))
    rig.on_reply = lambda data: bytes(byte & 0x7E for byte in data)
    status, out, _ = cli("scan", "--port", PORT)
    assert (status, "--set-id" in out) == (1, True)


def test_a_port_that_may_be_something_else_is_listed_but_not_opened(cli, monkeypatch):
    rig = plug_in(monkeypatch, Rig("feetech"))
    printer = SimpleNamespace(device="/dev/ttyUSB0", vid=0x1A86, pid=0x7523, description="Serial")
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [printer])
    status, out, _ = cli("scan")
    assert (status, "--port /dev/ttyUSB0" in out, rig.sent) == (1, True, [])


@pytest.mark.parametrize("kind", KINDS)
def test_an_id_is_set_only_on_a_lone_servo_and_lasts(cli, monkeypatch, kind):
    rig = plug_in(monkeypatch, Rig(kind))
    assert cli("scan", "--port", PORT, "--set-id", 6, "--yes")[0] == 2
    for number in set(rig.servos) - {1}:
        del rig.servos[number]
    assert cli("scan", "--port", PORT, "--set-id", 6, "--yes")[0] == 0
    rig.device.reboot(rig.clock.now())
    assert list(scan(PORT)[0].servos) == [6]
    assert kind == "feetech" or rig.servos[1][dynamixel.RETURN_DELAY] == 0
