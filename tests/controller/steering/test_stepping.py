import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armlet.controller.arm import STAY
from armlet.controller.steering.stepping import nearest_step

LONGEST = 0.04


@given(st.lists(st.floats(-0.015, 0.015), min_size=2, max_size=5))
def test_shared_steps_keep_each_joint_near_its_own_ramp(speeds):
    speeds = np.array(speeds)
    setpoint = np.zeros(len(speeds))
    for tick in range(1, 40):
        turn = tick * speeds - setpoint
        action, size = nearest_step(turn, speeds, np.eye(len(speeds)), LONGEST)
        assert 0 <= size <= LONGEST
        assert ((action - STAY) * turn >= 0).all()
        setpoint += (action - STAY) * size
        assert np.abs(tick * speeds - setpoint).max() <= 1.5 * np.abs(speeds).max() + 1e-6
