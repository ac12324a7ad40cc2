import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armlet.app.urdf.capsule_fit import distance_to_segment, fit_capsules
from armlet.app.urdf.surfaces import rods


@settings(max_examples=20)
@given(st.integers(1, 2000), st.tuples(*[st.floats(0, 0.2)] * 3), st.integers(1, 3))
def test_every_point_is_enclosed(count, size, most):
    points = np.random.default_rng(count).normal(0.1, size, (count, 3))
    capsules = fit_capsules(points, 0.5, most)
    outside = [
        distance_to_segment(points, np.array(c.start), np.array(c.end)) - c.radius for c in capsules
    ]
    assert len(capsules) <= most
    assert np.min(outside, axis=0).max() <= 0


def test_a_bent_rod_gets_a_slim_capsule_for_each_leg():
    capsules = fit_capsules(rods(np.array([[0.2, 0.05, 0], [0, 0.03, 0.2]]), 0.02), 0.5, most=2)
    assert len(capsules) == 2
    assert max(capsule.radius for capsule in capsules) < 0.03
