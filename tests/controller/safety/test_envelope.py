import numpy as np
import pytest
from msgspec.structs import replace

from armlet.controller.safety.envelope import Envelope

ZERO, ONE = np.zeros(7), np.ones(7)
PLAY = 0.023 / 2 + 0.0015


def run(spec, setpoints, sags, trailing=0.0):
    """The last sweep of an arm that is expected to rest its sag from each setpoint."""
    sweep = Envelope(spec, ZERO, ZERO, sags[0] * ONE)
    for setpoint, sag in zip(setpoints, sags, strict=True):
        goal = setpoint * ONE
        swept = sweep.update(goal, goal, goal + sag - trailing, goal + sag, sag * ONE)
    return swept[:, 0]


def test_a_still_arm_is_where_it_reads(desk7):
    np.testing.assert_allclose(run(desk7, [0.0] * 40, [0.02] * 40), 0.02)


def test_a_setpoint_that_was_taken_back_is_still_in_flight(desk7):
    sweep = Envelope(desk7, ZERO, ZERO, ZERO)
    for setpoint in (0.04 * ONE, ZERO, ZERO):
        swept = sweep.update(setpoint, setpoint, ZERO, setpoint, ZERO)
    assert swept[1] == pytest.approx(0.04 + PLAY)


def test_a_fast_joint_coasts_past_its_setpoint(desk7):
    swept = Envelope(desk7, ZERO, -0.1 * ONE, ZERO).update(ZERO, ZERO, ZERO, ZERO, ZERO)
    assert swept[1] == pytest.approx(2.0**2 / (2 * 7.0))


def test_a_sinking_joint_may_sag_under_twice_its_load(desk7):
    swept = run(desk7, 0.04 * np.arange(30), [0.013] * 30, trailing=0.1)
    assert swept[1] == pytest.approx(0.04 * 29 + 2 * 0.013 + PLAY)


def test_a_rising_joint_may_sag_under_half_its_load(desk7):
    swept = run(desk7, -0.04 * np.arange(30), [0.013] * 30, trailing=-0.1)
    assert swept[0] == pytest.approx(-0.04 * 29 + 0.013 / 2 - PLAY)


def test_a_still_joint_hides_its_sag_while_others_load_it(desk7):
    swept = run(desk7, [0.0] * 11, np.linspace(0, 0.1, 11))
    assert swept[0] < 0.1 - 0.03
    assert swept[1] > 0.1 + 0.03


def test_an_arm_file_that_claims_perfect_servos_keeps_every_allowance(desk7):
    perfect = replace(desk7, servo=replace(desk7.servo, delay=0.0, backlash=0.0, acceleration=1e6))
    moves = 0.04 * np.arange(30), [0.013] * 30
    np.testing.assert_allclose(run(perfect, *moves), run(desk7, *moves))
