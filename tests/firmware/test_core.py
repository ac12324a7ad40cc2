"""The board's own limits, against a host that keeps to none. Angles in µrad, times in ms."""

import struct

import pytest

from armlet.firmware import core as firmware
from armlet.firmware import protocol as wire
from armlet.firmware.joint import DEAD_ZONE, MAX_TRIM

COUNT = wire.TURN / wire.COUNTS
LIMITS = {"step": 40_000, "lead": 250_000, "speed": 1000, "watchdog": 200_000}
# Count 2048 is angle 0 and 1500 µs, with 500 µs a radian.
JOINT = {
    **{"offset": wire.TURN // 2, "sign": 1, "lower": -1_000_000, "upper": 1_000_000},
    **{"pulse_zero": 1_500_000, "slope": 2048, "shortest": 600_000, "longest": 2_400_000},
}
LEFT, STAY, RIGHT = 0, 1, 2


EVERY_JOINT = bytes([1, 1])


class Bench:
    """A board whose servos are at once where their pulses say, and a host for it."""

    channels = 3

    def __init__(self, start=0):
        self.true, self.error = [0] * 3, [0] * 3  # The encoders read their sum.
        self.jammed, self.blind = set(), set()
        self.pulses, self.power, self.estop = None, None, False
        self.now, self.sequence = start, 0
        self.core = firmware.Core(self, start)

    def read_encoders(self, count):
        for channel, pulse in enumerate(self.pulses):
            if self.power and pulse and channel not in self.jammed:
                self.true[channel] = (pulse - 1_500_000) * 2
        counts = [
            round(2048 + (a + e) / COUNT) % 4096 for a, e in zip(self.true, self.error, strict=True)
        ]
        return [wire.NO_COUNT if i in self.blind else counts[i] for i in range(count)]

    def write_pulses(self, pulses):
        self.pulses = list(pulses)

    def switch_power(self, on):
        assert not on or any(self.pulses)
        self.power = on

    def estop_pressed(self):
        return self.estop

    def read_supply(self):
        return 6000

    def feed(self, data):
        return wire.Parser().feed(self.core.poll(data, self.now & wire.TIME_MASK))

    def send(self, kind, payload=b""):
        self.sequence = (self.sequence + 1) & wire.SEQUENCE_MASK
        ((_, reply_kind, sequence, reply),) = self.feed(wire.encode(kind, self.sequence, payload))
        assert (reply_kind, sequence) == (kind | wire.REPLY, self.sequence)
        return reply

    def do(self, kind, payload=b""):
        return self.send(kind, payload) == wire.DONE

    def wait(self, milliseconds, *, reading=False):
        for _ in range(milliseconds // 10):
            self.now += 10_000
            self.send(wire.READ) if reading else self.feed(b"")

    def configure(self, joints=2, **changes):
        limits, joint = ([changes.get(k, v) for k, v in each.items()] for each in (LIMITS, JOINT))
        payload = struct.pack(wire.LIMITS, *limits) + joints * struct.pack(wire.JOINT, *joint)
        return self.do(wire.CONFIGURE, payload)

    def step(self, action=RIGHT, size=40_000):
        return self.do(wire.STEP, struct.pack("<IBB", size, action, STAY))

    def walk(self, action, steps, size=40_000):
        for _ in range(steps):
            self.step(action, size)
            self.wait(50, reading=True)

    def pulse(self, width, channel=0, kind=wire.PULSE):
        return self.do(kind, struct.pack(wire.CHANNEL_PULSE, channel, width))

    def ramp(self, start, end, channel=0):
        change = 8000 if end > start else -8000
        for width in [*range(start, end, change), end]:
            assert self.pulse(width, channel)
            self.wait(20)
        self.read_encoders(0)  # The servo arrives.

    @property
    def status(self):
        return struct.unpack_from(wire.STATUS, self.send(wire.READ))[:3]

    @property
    def setpoint(self):
        return self.core.joints[0].setpoint


def about(value, within=1000):
    return pytest.approx(value, abs=within)


@pytest.fixture
def off():
    return Bench()


@pytest.fixture
def on():
    bench = Bench(start=wire.TIME_MASK - 100_000)  # The clock wraps during every test.
    assert bench.configure()
    assert bench.do(wire.ENABLE)
    return bench


@pytest.fixture
def pushing(on):
    """Both joints are jammed, 0.16 rad behind their setpoints."""
    on.jammed.update({0, 1})
    for _ in range(4):
        assert on.do(wire.STEP, struct.pack("<IBB", 40_000, RIGHT, RIGHT))
    return on


raw_commands = pytest.mark.parametrize("kind", [wire.PULSE, wire.TAP])
both_ways = pytest.mark.parametrize(("action", "sign"), [(LEFT, -1), (RIGHT, 1)])


def test_boots_unpowered_and_moves_for_nobody(off):
    assert not off.do(wire.ENABLE)
    assert not off.step()
    assert off.configure()
    assert not off.step()
    assert off.do(wire.HOLD)
    assert off.do(wire.RELAX, EVERY_JOINT)
    assert (off.power, off.pulses, off.status) == (False, [0, 0, 0], (wire.OFF, 0, 255))


def test_enable_matches_the_pulses_to_the_encoders(off):
    off.true[:2] = 300_000, -1_200_000  # The second lies outside its limits.
    off.configure()
    assert off.do(wire.ENABLE)
    assert (off.power, off.pulses) == (True, about([1_650_000, 900_000, 0]))


@pytest.mark.parametrize(("angle", "starts"), [(1_840_000, True), (1_860_000, False)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_enable_refuses_a_joint_that_would_leap_into_its_range(off, sign, angle, starts):
    off.true[1] = sign * angle
    off.configure()
    assert (off.do(wire.ENABLE), off.power) == (starts, starts)
    assert off.status == ((wire.ON, 0, 255) if starts else (wire.OFF, wire.OUT_OF_RANGE, 1))


@pytest.mark.parametrize(
    "change",
    [
        *({"joints": count} for count in (0, 4)),
        *({key: 0} for key in (*LIMITS, "sign", "slope")),
        {"step": firmware.MAX_STEP + 1},
        {"lead": firmware.MAX_LEAD + 1},
        {"speed": firmware.MAX_SPEED + 1},
        {"watchdog": firmware.MAX_WATCHDOG + 1},
        {"lower": 1_000_000},
        {"shortest": 399_999},
        {"longest": 2_600_001},
    ],
    ids=str,
)
def test_refuses_limits_beyond_its_own(off, change):
    assert not off.configure(**change)
    assert not off.do(wire.ENABLE)


@both_ways
@pytest.mark.parametrize(
    ("size", "moved"), [(0, 0), (500, 500), (40_001, 40_000), (2**32 - 1, 40_000)]
)
def test_a_step_reaches_the_pulse_at_once_and_is_capped(on, action, sign, size, moved):
    start, pulse = on.setpoint, on.pulses[0]
    assert on.step(action, size)
    assert on.setpoint - start == sign * moved
    assert on.pulses[0] - pulse == about(sign * moved / 2, 64)


@both_ways
def test_stops_short_of_the_limit(on, action, sign):
    on.walk(action, 40, size=30_000)
    assert on.setpoint == about(sign * 990_000)


@both_ways
def test_a_joint_outside_its_limits_may_only_come_back(off, action, sign):
    off.true[0] = sign * 1_200_000
    off.configure()
    off.do(wire.ENABLE)
    off.walk(action, 2)
    assert off.setpoint == about(sign * 1_200_000)
    off.walk(2 - action, 2)
    assert off.setpoint == about(sign * 1_120_000)


@both_ways
def test_the_setpoint_leads_a_jammed_joint_only_so_far(on, action, sign):
    on.jammed.add(0)
    on.walk(action, 10)
    assert on.setpoint == about(sign * 240_000)


def test_a_flood_of_steps_keeps_to_the_speed_limit(on):
    for _ in range(50):
        on.wait(10, reading=True)
        for _ in range(5):
            on.step()
    assert 600_000 <= on.setpoint <= firmware.BURST * 40_000 + 500 * LIMITS["speed"] + 100


def test_a_jittery_host_loses_no_step(on):
    for pause in [0, 0, 150, 10, 90, 100, 0, 0, 100] * 2:
        on.wait(pause, reading=True)
        assert on.step()


def test_repeated_and_late_frames_never_step(on):
    frames = [wire.encode(wire.STEP, on.sequence + n, b"\x10\x27\0\0\2\1") for n in (1, 2)]
    replies = on.feed(frames[0] * 2 + frames[1] * 2 + frames[0])
    assert [reply[3] for reply in replies] == [wire.DONE] * 4 + [wire.REFUSED]
    assert on.setpoint == about(20_000, 20)


def test_sequence_numbers_wrap(off):
    off.sequence = 0xFFFC
    off.configure()
    off.do(wire.ENABLE)
    assert all(off.step(size=1000) for _ in range(5))


@pytest.mark.parametrize(
    ("kind", "payload"),
    [(wire.STEP, b""), (wire.STEP, b"\1\1\0\0\2"), (wire.STEP, b"\1\1\0\0\2\3"), (99, b"")],
)
def test_malformed_commands_are_refused(on, kind, payload):
    before = on.pulses
    assert not on.do(kind, payload)
    assert on.pulses == before


def test_another_version_gets_only_a_greeting_and_an_echo_gets_nothing(on):
    before, step = on.pulses, b"\x10\x27\0\0\2\1"
    greeting = (wire.VERSION, wire.HELLO | wire.REPLY, 50, struct.pack(wire.GREETING, 3, 2))
    assert on.feed(wire.encode(wire.HELLO, 50)) == [greeting]
    assert on.feed(wire.encode(wire.STEP, 50, step, version=9)) == [greeting]
    assert on.feed(wire.encode(wire.STEP | wire.REPLY, 50, step)) == []
    assert on.pulses == before


def test_silence_during_a_move_latches_a_hold(on):
    on.step()
    held = on.pulses
    on.wait(200)
    assert on.core.state == wire.ON
    on.wait(10)
    assert on.status == (wire.STOPPED, wire.HOST_SILENT, 255)
    on.do(wire.ACKNOWLEDGE)
    on.configure()
    assert not on.step()
    assert (on.power, on.pulses) == (True, held)
    assert on.do(wire.ENABLE)
    assert on.pulses == held
    assert on.step()


@pytest.mark.parametrize("how", ["hold", "rest"])
def test_a_resting_arm_needs_no_host(on, how):
    on.step()
    on.do(wire.HOLD) if how == "hold" else on.walk(STAY, 5)
    on.wait(5000)
    assert on.status == (wire.ON, 0, 255)


def test_the_emergency_stop_cuts_power_and_nothing_restores_it(on):
    on.estop = True
    on.wait(10)
    assert (on.power, on.pulses) == (False, [0, 0, 0])
    assert not on.do(wire.ENABLE)
    assert not on.pulse(1_500_000)
    on.estop = False
    on.wait(1000)
    assert (on.power, on.status) == (False, (wire.OFF, wire.ESTOP, 255))
    assert on.do(wire.ENABLE)


def test_a_dead_encoder_stops_the_arm_holding(on):
    on.blind.update({0, 1})
    on.wait(60)
    assert not on.step()
    assert not on.do(wire.ENABLE)
    assert (on.power, on.status) == (True, (wire.STOPPED, wire.NO_ENCODER, 0))


@both_ways
@pytest.mark.parametrize("by", ["host", "board"])
def test_a_stalled_joint_stops_pushing(on, action, sign, by):
    on.jammed.add(0)
    on.walk(action, 10)
    on.do(*((wire.RELAX, EVERY_JOINT) if by == "host" else (wire.HOLD,)))
    on.wait(2100)
    assert on.pulses[0] == about(1_500_000)
    assert on.status == ((wire.ON, 0, 255) if by == "host" else (wire.STOPPED, wire.STALLED, 0))


@pytest.mark.parametrize("slip", [-2_000_000, -200_000, -140_000, 60_000, 200_000, 600_000])
def test_a_slipped_magnet_cannot_make_it_run_away(on, slip):
    on.error[0] = slip
    for _ in range(10):
        on.wait(3000, reading=True)
        on.do(wire.RELAX, EVERY_JOINT)
    assert abs(on.true[0]) <= MAX_TRIM + DEAD_ZONE
    assert (on.status[1] == wire.ASTRAY) == (abs(slip) > firmware.FAR)


@pytest.mark.parametrize("slip", [-600_000, 200_000])
def test_a_magnet_that_slips_during_a_move_is_not_followed(on, slip):
    on.step()
    on.error[0] = slip
    on.do(wire.RELAX, EVERY_JOINT)
    on.wait(5000)
    assert on.true[0] == about(40_000)


@pytest.mark.parametrize(("error", "trim"), [(45_000, 0), (-70_000, 20_000), (140_000, -MAX_TRIM)])
def test_trim_is_late_slow_bounded_and_leaves_sag_to_the_host(on, error, trim):
    on.error[0] = error
    on.wait(950)
    assert on.true[0] == about(0)
    path = []
    for _ in range(10):
        on.wait(1000)
        path.append(on.true[0])
    assert abs(path[0]) <= 10_500
    assert path == sorted(path, reverse=trim < 0)
    assert path[-1] == path[-2] == about(trim, 2000)


@pytest.mark.parametrize("change", [{}, {"upper": 900_000}, {"pulse_zero": 1_510_000}], ids=str)
def test_a_new_host_neither_drops_nor_jerks_a_holding_arm(on, change):
    on.walk(RIGHT, 3)
    on.error[0] = -30_000  # Sag.
    held = on.pulses
    assert on.configure(**change)
    assert on.do(wire.ENABLE)
    assert on.pulses == held
    on.step(size=1000)
    assert on.pulses[0] - held[0] == about(500, 130)


def test_a_holding_arm_refuses_joints_that_would_leap(on):
    assert not on.configure(shortest=1_600_000)
    assert not on.configure(joints=3)
    assert on.step()


def test_raw_pulses_change_slowly_and_hand_over_to_the_closed_loop(off):
    assert off.pulse(1_400_000)
    assert off.pulse(1_600_000, channel=1)
    assert not off.pulse(1_404_000)
    off.wait(10)
    assert off.pulse(1_404_000)
    off.wait(1000)
    assert not off.pulse(1_424_001)
    assert not off.step()
    raw = struct.unpack_from("<6i", off.send(wire.READ_RAW), wire.STATUS_SIZE)
    assert raw == (1923, 2178, 2048, 1_404_000, 1_600_000, 0)
    assert off.configure()
    assert off.do(wire.ENABLE)
    assert (off.pulses, off.setpoint) == ([1_404_000, 1_600_000, 0], about(-192_000))


@raw_commands
def test_raw_pulses_keep_to_bounds(off, kind):
    assert not any(off.pulse(*each, kind) for each in [(399_999, 0), (2_600_001, 0), (10**6, 3)])
    assert not off.do(kind)
    assert not off.do(kind, b"\0")
    assert not off.power


@pytest.mark.parametrize(
    ("end", "lasts"), [("moved", 10), ("other", 10), ("blind", 10), ("still", 400)]
)
def test_a_tap_ends_without_the_host(off, end, lasts):
    assert off.pulse(1_600_000 if end == "moved" else 1_500_000, kind=wire.TAP)
    if end == "blind":
        off.blind.add(0)
    off.true[1] = 60_000 if end == "other" else 30_000
    off.wait(lasts - 10)
    assert off.power
    off.wait(10)
    assert (off.power, off.status[0]) == (False, wire.OFF)


def test_a_tap_needs_an_encoder_and_an_unpowered_arm(on, off):
    off.blind.add(0)
    assert not off.pulse(1_500_000, kind=wire.TAP)
    assert not on.pulse(1_500_000, kind=wire.TAP)
    assert off.pulse(1_500_000, channel=1, kind=wire.TAP)
    assert not off.pulse(1_500_000, channel=2)
    assert not off.pulse(1_500_000, channel=2, kind=wire.TAP)
    assert not off.configure()


@pytest.mark.parametrize("chosen", [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_relax_moves_only_the_chosen_joints(pushing, chosen):
    assert pushing.do(wire.RELAX, bytes(chosen))
    expected = [1_500_000 if relaxed else 1_580_000 for relaxed in chosen]
    assert pushing.pulses[:2] == about(expected)


@pytest.mark.parametrize("length", [0, 1, 3])
def test_relax_is_refused_with_a_wrong_length(pushing, length):
    held = pushing.pulses
    assert not pushing.do(wire.RELAX, bytes([1] * length))
    assert pushing.pulses == held


@raw_commands
@pytest.mark.parametrize("state", [wire.OFF, wire.ON, wire.STOPPED])
def test_a_board_with_limits_takes_no_raw_pulse(on, kind, state):
    if state == wire.OFF:
        on.do(wire.RELEASE)
    elif state == wire.STOPPED:
        on.step()
    on.wait(300)
    status = on.status
    held = on.pulses
    assert status[0] == state
    assert not on.pulse(held[0] or 1_500_000, kind=kind)
    assert not on.pulse(1_500_000, channel=2, kind=kind)
    assert on.status == status
    assert on.pulses == held
    assert on.do(wire.ENABLE)
    on.walk(RIGHT, 40)
    assert on.setpoint <= JOINT["upper"]


@raw_commands
def test_limits_are_forgotten_only_on_request_and_unpowered(on, kind):
    assert not on.do(wire.UNCONFIGURE)
    assert on.step()
    on.do(wire.RELEASE)
    assert on.do(wire.UNCONFIGURE)
    assert not on.do(wire.ENABLE)
    assert on.pulse(1_500_000, kind=kind)


@raw_commands
def test_no_raw_pulse_clears_a_latched_fault(off, kind):
    off.estop = True
    off.wait(10)
    off.estop = False
    off.do(wire.UNCONFIGURE)
    assert not off.pulse(1_500_000, kind=kind)
    assert off.status == (wire.OFF, wire.ESTOP, 255)
    off.do(wire.ACKNOWLEDGE)
    assert off.pulse(1_500_000, kind=kind)


@pytest.mark.parametrize("reading", [False, True])
def test_an_abandoned_calibration_cuts_power_where_nothing_can_fall(off, reading):
    off.jammed.add(0)
    off.ramp(1_500_000, 1_600_000)
    off.wait(1950, reading=reading)
    assert off.power
    off.wait(50, reading=reading)
    assert not off.power
    assert off.status == (wire.OFF, wire.HOST_SILENT, 255)
    assert not off.pulse(1_500_000)


@pytest.mark.parametrize("sign", [-1, 1])
def test_an_abandoned_calibration_holds_a_lifted_arm_and_stops_pushing(off, sign):
    lifted = 1_500_000 + sign * 80_000
    blocked = 1_500_000 + sign * 40_000
    off.ramp(1_500_000, lifted)
    off.ramp(1_500_000, blocked, channel=1)
    off.jammed.add(1)
    off.ramp(blocked, 1_500_000 + sign * 200_000, channel=1)
    off.wait(2000)
    assert off.power
    assert off.pulses == about([lifted, blocked, 0], 100)
    assert off.status == (wire.STOPPED, wire.HOST_SILENT, 255)

    off.do(wire.ACKNOWLEDGE)
    assert not off.pulse(lifted)
    assert off.configure()
    assert off.do(wire.ENABLE)
    assert off.pulses == about([lifted, blocked, 0], 100)


def test_a_joint_that_cannot_be_seen_is_neither_driven_nor_dropped(off):
    off.ramp(1_500_000, 1_580_000)
    off.blind.add(0)
    assert not off.pulse(1_581_000)
    off.wait(2000)
    assert off.power
    assert off.pulses[0] == about(1_580_000, 8000)
