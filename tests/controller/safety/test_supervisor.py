import numpy as np
import pytest
from msgspec.structs import replace

from armlet.controller.arm import Reading
from armlet.controller.errors import Cause, Fault, SafetyStop
from armlet.controller.safety.supervisor import State, Supervisor

CALM = Reading(0.0, np.zeros(7), np.zeros(7), enabled=True)


def elbow(value, others=0.0):
    return np.where(np.arange(7) == 3, value, others)


def watch(spec, ticks, late=0.0, age=0.0):
    """Feed changes to a calm reading, one a tick; return the fault and the tick that raised it."""
    supervisor = Supervisor(spec)
    supervisor.start(CALM)
    for index, changes in enumerate(ticks, 1):
        try:
            supervisor.check(replace(CALM, time=index * 0.05, **changes), index * 0.05 + age, late)
        except SafetyStop as stop:
            return stop.fault.cause, stop.fault.joint, index
    return None


@pytest.mark.parametrize(
    ("changes", "cause", "joint"),
    [
        ({"angles": elbow(np.nan)}, Cause.NOT_FINITE, "elbow"),
        ({"setpoint": elbow(np.inf)}, Cause.NOT_FINITE, "elbow"),
        ({"temperature": elbow(np.nan)}, Cause.NOT_FINITE, "elbow"),
        ({"angles": elbow(0.35)}, Cause.ENCODER_JUMP, "elbow"),
        ({"angles": elbow(-0.2)}, Cause.WRONG_WAY, "elbow"),
        ({"enabled": False}, Cause.DEVICE_RESET, None),
        ({"faults": (Fault(Cause.ESTOP),)}, Cause.ESTOP, None),
    ],
)
def test_one_bad_reading_stops_at_once(desk7, changes, cause, joint):
    assert watch(desk7, [{}, changes]) == (cause, joint, 2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"temperature": elbow(65.1, 65)}, Cause.HEAT),
        ({"voltage": elbow(4.4, 4.5)}, Cause.VOLTAGE),
        ({"voltage": elbow(13.1, 13)}, Cause.VOLTAGE),
        ({"faults": (Fault(Cause.VOLTAGE, "elbow"),)}, Cause.VOLTAGE),
    ],
)
def test_only_a_lasting_heat_or_voltage_stops(desk7, changes, cause):
    assert watch(desk7, ([changes] * 5 + [{}]) * 4) is None
    assert watch(desk7, [changes] * 9) == (cause, "elbow", 6)


@pytest.mark.parametrize("way", [-1, 1])
@pytest.mark.parametrize("weight", [-0.3, 0.0, 0.3])
@pytest.mark.parametrize(
    ("stiffness", "cause"), [(None, Cause.STALL), (1.3, Cause.STALL), (0.0, Cause.ENCODER_FROZEN)]
)
def test_a_joint_that_does_not_follow_is_caught_within_half_a_second(
    desk7, way, weight, stiffness, cause
):
    leads = [way * min(0.04 * i, 0.24) for i in range(1, 11)]
    led = [
        {
            "setpoint": elbow(lead),
            "load": None if stiffness is None else elbow(weight + stiffness * lead),
        }
        for lead in leads
    ]
    assert watch(desk7, led)[:2] == (cause, "elbow")


def test_a_joint_that_outruns_the_lead_cap_has_gone_the_wrong_way(desk7):
    ahead = [{"setpoint": elbow(0.04 * i), "angles": elbow(0.04 * i)} for i in range(21)]
    back = [{"setpoint": elbow(0.8), "angles": elbow(0.8 - 0.15 * i)} for i in range(1, 5)]
    assert watch(desk7, ahead + back) == (Cause.WRONG_WAY, "elbow", 24)


def test_a_very_soft_servo_still_stalls(desk7):

    soft = replace(desk7, servo=replace(desk7.servo, sag=1.0))
    assert watch(soft, [{"setpoint": elbow(0.22)}] * 10)[0] is Cause.STALL


def test_a_slow_or_sagging_joint_is_no_fault(desk7):
    slow = [{"setpoint": elbow(0.04 * i), "angles": elbow(0.04 * max(i - 6, 0))} for i in range(60)]
    assert watch(desk7, slow) is None
    assert watch(desk7, [{"angles": elbow(0.05), "load": elbow(0.5)}] * 60) is None


def test_a_joint_that_only_flees_its_setpoint_is_reversed_not_stalled(desk7):
    ticks = [{"setpoint": elbow(0.02 * i), "angles": elbow(-0.02 * i)} for i in range(1, 7)]
    assert watch(desk7, ticks)[0] is Cause.WRONG_WAY


def test_only_a_lasting_load_is_an_overload(desk7):
    strained = {"load": elbow(-0.65)}
    assert watch(desk7, [strained] * 6 + [{}] + [strained] * 6) is None
    assert watch(desk7, [strained] * 9) == (Cause.OVERLOAD, "elbow", 7)


def test_deadlines_and_staleness(desk7):
    assert watch(desk7, [{}] * 20, late=0.049, age=0.099) is None
    assert watch(desk7, [{}] * 20, late=0.051) == (Cause.DEADLINES, None, 5)
    assert watch(desk7, [{}], late=0.51) == (Cause.DEADLINES, None, 1)
    assert watch(desk7, [{}], age=0.101) == (Cause.ENCODER_STALE, None, 1)


def test_the_first_fault_latches_for_good(desk7):
    supervisor = Supervisor(desk7)
    supervisor.check(replace(CALM, enabled=False), 0.0)
    assert supervisor.state is State.IDLE
    supervisor.check(replace(CALM, temperature=elbow(70)), 0.0)
    assert supervisor.uncertain
    with pytest.raises(SafetyStop, match=r"joint elbow: too hot \(70 °C\)\. Support"):
        supervisor.check(replace(CALM, time=0.3, temperature=elbow(70)), 0.3)
    assert supervisor.stop(Fault(Cause.ESTOP)).fault.cause is Cause.HEAT
    for again in (lambda: supervisor.check(CALM, 0.0), lambda: supervisor.start(CALM)):
        with pytest.raises(SafetyStop, match="too hot"):
            again()
    assert supervisor.state is State.STOPPED


def test_a_joint_far_from_its_setpoint_is_led(desk7):
    led = Supervisor(desk7).led(replace(CALM, setpoint=elbow(-0.13, 0.11)))
    assert led.tolist() == elbow(True, False).tolist()


def test_a_joint_is_led_only_beyond_its_play_and_sag(desk7):
    assert not Supervisor(desk7).led(replace(CALM, setpoint=elbow(0.1))).any()
    assert Supervisor(desk7).led(replace(CALM, setpoint=elbow(-0.13))).tolist() == [*elbow(1)]
