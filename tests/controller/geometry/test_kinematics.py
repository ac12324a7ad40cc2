import numpy as np
import pytest
from msgspec.structs import replace

from armlet.controller.description.spec import Joint, Tool
from armlet.controller.geometry.kinematics import GRAVITY, Chain


@pytest.fixture
def pendulum(desk7):
    joint = Joint("swing", -3, 3, axis=(0, 2, 0), mass=2.0, centre_of_mass=(0.25, 0, 0))
    return Chain(replace(desk7, joints=(joint,), tool=Tool(xyz=(0.5, 0, 0), payload=1.0)))


def test_a_single_joint_by_hand(pendulum):
    np.testing.assert_allclose(pendulum.tip(np.array([np.pi / 2])), [0, 0, -0.5], atol=1e-12)
    torque = pendulum.gravity_torque(pendulum.frames(np.array([[0.0], [np.pi / 2]])))
    np.testing.assert_allclose(torque, [[GRAVITY * (2 * 0.25 + 0.5)], [0]], atol=1e-12)


def test_the_jacobian_is_the_slope_of_the_tip(desk7):
    chain, angles = Chain(desk7), np.random.default_rng(0).uniform(-1, 1, 7)
    slopes = (chain.tip(angles + 1e-7 * np.eye(7)) - chain.tip(angles)) / 1e-7
    np.testing.assert_allclose(chain.jacobian(chain.frames(angles)), slopes.T, atol=1e-6)


def test_any_batch_shape_gives_the_same_tips(desk7):
    chain, angles = Chain(desk7), np.random.default_rng(0).uniform(-1, 1, (2, 3, 7))
    np.testing.assert_allclose(chain.tip(angles)[1, 2], chain.tip(angles[1, 2]))
