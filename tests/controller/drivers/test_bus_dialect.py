"""Both codecs and both mock buses, against the makers' own SDKs and published frames."""

from importlib.resources import files

import numpy as np
import pytest
from bus_rig import KINDS, Rig, served
from hypothesis import given
from hypothesis import strategies as st

from armlet.controller.drivers.bus import dynamixel as x
from armlet.controller.drivers.bus import feetech as sts
from armlet.controller.drivers.bus.dialect import Register
from armlet.controller.drivers.bus.servos import DIALECTS, Bus
from armlet.controller.drivers.encoders import COUNT

awkward_bytes = st.lists(st.sampled_from([0xFF, 0xFF, 0xFD, 0, 1, 4, 0x55]), max_size=40).map(bytes)


def counts(rig):
    return [
        joint.calibration.zero + joint.calibration.sign * angle / COUNT
        for joint, angle in zip(rig.spec.joints, rig.plant.angles, strict=True)
    ]


def patient(port):
    """The SDKs give up after milliseconds, which a loaded machine cannot promise."""
    port.setPacketTimeout = lambda length: port.setPacketTimeoutMillis(5000)
    assert port.openPort()
    return port


@pytest.mark.parametrize(
    ("kind", "register", "frame"),
    [
        ("feetech", sts.POSITION, "FF FF 01 04 02 38 02 BE"),
        ("dynamixel", x.POSITION, "FF FF FD 00 01 07 00 02 84 00 04 00 1D 15"),
    ],
)
def test_a_read_is_the_published_frame(kind, register, frame):
    assert Bus(None, DIALECTS[kind], 1).read_request(register, [1]) == bytes.fromhex(frame)


def test_a_header_in_dynamixel_data_is_stuffed():
    frame = x.DYNAMIXEL.frame(1, bytes.fromhex("03 7400 FFFFFD00"))
    assert frame[:-2] == bytes.fromhex("FFFFFD00 01 0A00 03 7400 FFFFFDFD00")


@pytest.mark.parametrize("kind", KINDS)
@given(noise=awkward_bytes, body=awkward_bytes, cut=st.integers(0, 60))
def test_a_frame_is_found_after_noise_however_it_is_split(kind, noise, body, cut):
    dialect, body = DIALECTS[kind], b"\x03" + body
    data = noise + dialect.frame(7, body)
    first, rest = dialect.parse(data[:cut])
    assert (7, body) in first + dialect.parse(rest + data[cut:])[0]


@pytest.mark.parametrize("kind", KINDS)
def test_no_single_flipped_bit_passes(kind):
    dialect = DIALECTS[kind]
    frame = dialect.frame(3, bytes([0x83, 42, 2, 1, 0, 8]))
    for bit in range(8 * len(frame)):
        damaged = (int.from_bytes(frame) ^ 1 << bit).to_bytes(len(frame))
        assert dialect.parse(damaged)[0] == []


def test_dynamixel_registers_match_the_makers_table():
    text = (files("dynamixel_easy_sdk") / "control_table" / "xl430_w250.model").read_text()
    rows = [line.split("\t") for line in text.split("[control table]")[1].splitlines()[2:] if line]
    table = {name: (int(address), int(size)) for address, size, name in rows}
    ours = {
        **{"Operating Mode": x.MODE, "Drive Mode": x.DRIVE_MODE, "Homing Offset": x.OFFSET},
        **{"Max Position Limit": x.MAX_POSITION, "Min Position Limit": x.MIN_POSITION},
        **{"Max Voltage Limit": x.MAX_VOLTAGE, "Min Voltage Limit": x.MIN_VOLTAGE},
        **{"PWM Limit": x.MAX_PWM, "Goal PWM": x.PWM_CAP, "Present PWM": x.PWM},
        **{"Profile Velocity": x.SPEED_CAP, "Profile Acceleration": x.ACCELERATION},
        **{"Bus Watchdog": x.WATCHDOG, "Hardware Error Status": x.ERRORS},
        **{"Present Input Voltage": x.VOLTAGE, "Present Temperature": x.TEMPERATURE},
        **{"Firmware Version": x.FIRMWARE, "Return Delay Time": x.RETURN_DELAY},
    }
    assert {name: table[name] for name in ours} == {name: r[:2] for name, r in ours.items()}


def test_feetechs_sdk_drives_the_mock():
    import scservo_sdk as sdk

    rig = Rig("feetech")
    with served(rig.device) as path:
        port = patient(sdk.PortHandler(path))
        bus = sdk.sms_sts(port)
        assert bus.ping(3) == (777, sdk.COMM_SUCCESS, 0)
        group = sdk.GroupSyncRead(bus, sdk.SMS_STS_PRESENT_POSITION_L, 8)
        for servo in rig.spec.ids:
            group.addParam(servo)
        assert group.txRxPacket() == sdk.COMM_SUCCESS
        found = [group.getData(each, sdk.SMS_STS_PRESENT_POSITION_L, 2) for each in rig.spec.ids]
        np.testing.assert_allclose(found, counts(rig), atol=2)
        assert group.getData(1, sdk.SMS_STS_PRESENT_TEMPERATURE, 1) == 30

        # A goal alone switches torque on, and is clamped to the limits.
        bus.write2ByteTxRx(1, sdk.SMS_STS_MAX_ANGLE_LIMIT_L, found[0] + 40)
        bus.SyncWritePosEx(1, found[0] + 500, 900, 50)
        bus.groupSyncWrite.txPacket()
        assert bus.read1ByteTxRx(1, sdk.SMS_STS_TORQUE_ENABLE)[0] == 1
        assert rig.plant.goal[0] == pytest.approx(40 * COUNT, abs=2 * COUNT)
        assert (rig.servos[1][sts.SPEED_CAP], rig.servos[1][sts.ACCELERATION]) == (900, 50)

        # The offset is sign and magnitude, and subtracted. 128 re-centres.
        bus.write2ByteTxRx(2, sdk.SMS_STS_OFS_L, bus.scs_toscs(-100, 11))
        assert bus.ReadPos(2)[0] == pytest.approx(found[1] + 100, abs=2)
        bus.write1ByteTxRx(3, sdk.SMS_STS_TORQUE_ENABLE, 128)
        assert bus.ReadPos(3)[0] == pytest.approx(2048, abs=2)

        bus.unLockEprom(4)
        bus.write2ByteTxRx(4, sdk.SMS_STS_OFS_L, 7)
        rig.plant.temperature[4] = 75
        assert bus.ReadPos(5)[2] == sdk.ERRBIT_OVERHEAT
        port.closePort()
    rig.device.reboot(0.0)
    assert (rig.servos[2][sts.OFFSET], rig.servos[4][sts.OFFSET]) == (0, 7)


def test_robotiss_sdk_drives_the_mock():
    import dynamixel_sdk as sdk

    rig = Rig("dynamixel")
    with served(rig.device) as path:
        port, bus = patient(sdk.PortHandler(path)), sdk.PacketHandler(2.0)
        assert bus.ping(port, 3) == (1060, sdk.COMM_SUCCESS, 0)
        group = sdk.GroupSyncRead(port, bus, 132, 4)
        for servo in rig.spec.ids:
            group.addParam(servo)
        assert group.txRxPacket() == sdk.COMM_SUCCESS
        found = [group.getData(servo, 132, 4) for servo in rig.spec.ids]
        np.testing.assert_allclose(found, counts(rig), atol=2)

        assert bus.write1ByteTxRx(port, 1, 64, 1) == (sdk.COMM_SUCCESS, 0)
        goals = sdk.GroupSyncWrite(port, bus, 116, 4)
        goals.addParam(1, list((found[0] + 40).to_bytes(4, "little")))
        goals.txPacket()
        assert bus.write4ByteTxRx(port, 1, 116, 5000)[1] == sdk.ERRNUM_DATA_LIMIT
        assert bus.write4ByteTxRx(port, 1, 20, 5)[1] == sdk.ERRNUM_ACCESS
        assert rig.plant.goal[0] == pytest.approx(40 * COUNT, abs=2 * COUNT)

        rig.servos[2][Register(224, 4)] = 0x00FDFFFF  # The reply needs stuffing.
        assert bus.read4ByteTxRx(port, 2, 224)[0] == 0x00FDFFFF

        rig.plant.temperature[0] = 75
        assert bus.read1ByteTxRx(port, 1, 70) == (4, sdk.COMM_SUCCESS, sdk.ERRBIT_ALERT)
        rig.plant.temperature[0] = 30
        bus.write1ByteTxRx(port, 1, 64, 1)
        assert bus.read1ByteTxRx(port, 1, 64)[0] == 0
        bus.reboot(port, 1)
        assert bus.read1ByteTxRx(port, 1, 70) == (0, sdk.COMM_SUCCESS, 0)
        port.closePort()


@pytest.mark.parametrize(
    ("raw", "offset"), [(0x0064, 100), (0x0864, -100), (0x1064, 2148), (0x1864, -2148)]
)
def test_bit_12_of_a_feetech_offset_adds_half_a_turn(raw, offset):
    assert sts.OFFSET.decode(raw.to_bytes(2, "little")) == offset
    assert sts.OFFSET.encode(offset) == raw.to_bytes(2, "little")
