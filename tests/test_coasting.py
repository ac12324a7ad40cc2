import numpy as np
import pytest

from armlet.controller.arm_file import load_arm
from armlet.controller.coasting import Sweep

ZERO, ONE = np.zeros(7), np.ones(7)


def test_a_still_arm_is_where_it_reads(desk7):
    sweep = Sweep(desk7, ZERO, 0.02 * ONE)
    np.testing.assert_allclose(sweep.update(ZERO, 0.02 * ONE, 0.02 * ONE, ONE), 0.02)


def test_a_setpoint_that_was_taken_back_is_still_in_flight(desk7):
    sweep = Sweep(desk7, ZERO, ZERO)
    for setpoint in (0.04, 0.0, 0.0):
        reach = sweep.update(setpoint * ONE, ZERO, setpoint * ONE, -ONE)
    assert reach[1] == pytest.approx(0.04)


def test_a_fast_joint_coasts_past_its_setpoint(desk7):
    reach = Sweep(desk7, ZERO, -0.1 * ONE).update(ZERO, ZERO, ZERO, ZERO)
    assert reach[1] == pytest.approx(2.0**2 / (2 * 7.0))


def test_a_moving_joint_may_sag_under_twice_its_listed_load(desk7):
    sweep = Sweep(desk7, ZERO, ZERO)
    for tick in range(1, 30):
        setpoint = 0.04 * tick * ONE
        reach = sweep.update(setpoint, setpoint - 0.1, setpoint, 0.5 * ONE)
    assert reach[1] - setpoint == pytest.approx(2 * 0.026 * 0.5 + 0.023 / 2)


def test_a_stiff_industrial_joint_gets_no_such_allowance():
    reach = Sweep(load_arm("iiwa"), ZERO, ZERO).update(0.04 * ONE, ZERO, 0.04 * ONE, 50 * ONE)
    np.testing.assert_allclose(reach, [ZERO, 0.04 * ONE])
