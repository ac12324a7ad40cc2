import pytest
from bus_owner import PORT, plug_in, with_zeros
from bus_rig import Rig, bus_spec, served
from msgspec.structs import replace

from armlet.app.bringup.doctor import examine
from armlet.controller.description.spec import Driver
from armlet.controller.drivers.bus import feetech as sts
from armlet.controller.drivers.bus.dialect import SYNC_READ
from armlet.controller.drivers.bus.servos import ServoBus
from armlet.controller.drivers.link import SerialLink


def complaints(spec, port=PORT):
    return {each.topic: each for each in examine(port, spec) if each.verdict != "ok"}


@pytest.fixture
def rig(monkeypatch):
    return plug_in(monkeypatch, Rig("feetech"))


@pytest.mark.parametrize("arm", ["so101", "desk7"])
def test_a_healthy_mock_passes(cli, arm):
    status, out, _ = cli("doctor", "--arm", arm, "--port", "mock")
    assert status == 0
    assert {line.split()[0] for line in out.splitlines()} == {"ok"}
    assert all(topic in out for topic in ("voltage", "round trip", "calibration"))


@pytest.mark.parametrize(
    ("register", "value", "topic", "verdict", "words"),
    [
        (sts.MAX_VOLTAGE, 45, "voltage", "FAIL", "burn"),
        (sts.MIN_VOLTAGE, 130, "voltage", "FAIL", "own supply"),
        (sts.FIRMWARE_MINOR, 9, "firmware", "warn", "3.10"),
        (sts.GAIN, 0, "gain", "FAIL", "register 21"),
        (sts.MODE, 1, "settings", "FAIL", "position mode"),
        (sts.MAX_POSITION, 2500, "settings", "warn", "of range"),
        (sts.PHASE, 28, "settings", "warn", "bit 4"),
        (sts.MAX_TEMPERATURE, 20, "flags", "FAIL", "heat"),
    ],
)
def test_each_problem_comes_with_its_fix(rig, register, value, topic, verdict, words):
    rig.servos[1].preset(register, value)
    found = complaints(rig.spec)[topic]
    assert (found.verdict, words in found.text + found.fix) == (verdict, True)
    assert set(rig.instructions()) == {SYNC_READ}


def test_the_supply_and_the_gain_are_reported(rig):
    for servo in rig.servos.values():
        servo.preset(sts.GAIN, 16)
    texts = {each.topic: each.text for each in examine(PORT, rig.spec)}
    assert texts["voltage"].startswith(f"{rig.servos[1][sts.VOLTAGE] / 10:g} V")
    assert texts["gain"] == "16, as LeRobot sets it"


@pytest.mark.parametrize(
    ("topic", "value"), [("temperature", 80), ("voltage", 30), ("voltage", 200)]
)
@pytest.mark.parametrize(("odd_readings", "fails"), [(1, False), (2, False), (3, True)])
def test_only_a_lasting_reading_fails(rig, monkeypatch, topic, value, odd_readings, fails):
    sample, left = ServoBus.sample, iter(range(odd_readings, 0, -1))

    def spiking(bus, trusted=None):
        true = sample(bus, trusted)
        return true._replace(**{topic: [value] * 5}) if next(left, 0) else true

    monkeypatch.setattr(ServoBus, "sample", spiking)
    assert list(complaints(rig.spec)) == [topic] * fails


def test_a_wrong_calibration_and_a_bad_cable_show(rig):
    rig.inject("corrupt:share=0.1")
    found = complaints(with_zeros(rig.spec, [3, 0, 0, 0, 0]))
    assert (found["packets"].verdict, found["calibration"].verdict) == ("warn", "FAIL")


def test_the_factory_baud_of_a_dynamixel_is_too_slow(monkeypatch):
    spec = replace(bus_spec("dynamixel", "desk7"), driver=Driver("dynamixel", 57_600))
    plug_in(monkeypatch, Rig(spec, faults=["baud"]))
    found = complaints(spec)["round trip"]
    assert (found.verdict, "1 Mbaud" in found.fix) == ("FAIL", True)


def test_the_latency_timer_is_named(rig, monkeypatch, tmp_path):
    (tmp_path / "ttyACM0").mkdir()
    (tmp_path / "ttyACM0" / "latency_timer").write_text("16\n")
    monkeypatch.setattr("armlet.app.bringup.doctor.USB_SERIAL", tmp_path)
    assert "echo 1" in complaints(rig.spec)["latency timer"].fix


def test_a_port_that_is_busy_or_missing_fails(cli, tmp_path):
    rig = Rig("feetech")
    with served(rig.device) as path:
        other = SerialLink(path, 1_000_000)
        assert "busy" in complaints(rig.spec, path)["port"].text
        other.close()
    status, out, _ = cli("doctor", "--arm", "so101", "--port", tmp_path / "absent")
    assert (status, "does not exist" in out) == (1, True)
