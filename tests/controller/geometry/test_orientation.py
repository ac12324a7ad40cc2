import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from armlet import load_arm
from armlet.controller.geometry.goal import Goal
from armlet.controller.geometry.kinematics import Chain
from armlet.controller.geometry.orientation import (
    level,
    rotation_error,
    tilt_of,
    tilted,
    turn_of,
    turned,
)


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_a_tilt_and_a_turn_are_read_back(tilt, turn, bearing):
    outward = level(np.array(bearing))
    direction = tilted(np.array(tilt), outward)
    jaws = turned(np.array(turn), direction, outward)
    assert direction @ jaws == pytest.approx(0, abs=1e-6)
    assert tilt_of(direction, outward) == pytest.approx(tilt, abs=1e-6)
    assert turn_of(direction, -jaws, outward) == pytest.approx(turn, abs=1e-4)


def test_a_tilt_leans_away_from_the_base_and_a_turn_goes_from_x_to_y():
    outward = np.array([0.0, 1.0, 0.0])
    np.testing.assert_allclose(tilted(np.array(np.pi / 2), outward), [0, 1, 0], atol=1e-9)
    down = tilted(np.array(0.0), outward)
    np.testing.assert_allclose(turned(np.array(np.pi / 2), down, outward), [0, 1, 0], atol=1e-9)


def test_the_error_of_a_pose_is_the_rotation_that_is_left():
    tool = Rotation.random(rng=0)
    left = np.array([0.02, -0.03, 0.01])
    wanted = (Rotation.from_rotvec(left) * tool).as_matrix()
    found = rotation_error(tool.as_matrix(), wanted[:, 2:], wanted[:, :1])
    np.testing.assert_allclose(found[:, 0], left, atol=1e-3)


@pytest.mark.parametrize("jaws_given", [False, True])
def test_a_goals_jacobian_is_the_slope_of_its_error(desk7, jaws_given):
    chain = Chain(desk7)
    angles = np.linspace(0.2, 0.9, 7)
    frames = chain.frames(angles)
    jaws, _, direction = chain.tool_of(frames).T
    goal = Goal(chain.tip_of(frames), direction=direction, jaws=jaws * jaws_given)
    slopes = -goal.error(chain, chain.frames(angles + 1e-5 * np.eye(7))).T / 1e-5
    np.testing.assert_allclose(goal.jacobian(chain, frames), slopes, atol=1e-4)


def test_pandas_jaws_close_along_its_hands_y():
    spec = load_arm("panda")
    chain = Chain(spec)
    ready = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785])
    jaws, _, direction = chain.tool_of(chain.frames(ready)).T
    np.testing.assert_allclose([abs(jaws[1]), direction[2]], [1, -1], atol=1e-3)
