import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from armlet.controller.description.arm_file import load_arm
from armlet.controller.description.spec import KeepOut
from armlet.controller.policy import open_session
from armlet.policies.arm.features import ReachFeatures
from armlet.policies.export.graph import Graph
from armlet.policies.export.reach import sample_observations


def run(function, samples):
    graph = Graph(samples)
    model = graph.model({"out": function(graph.observation, graph)})
    onnx.checker.check_model(model, full_check=True)
    return open_session(model.SerializeToString()).run(None, {"observation": samples})[0], model


@pytest.mark.parametrize(
    "key",
    [np.s_[:, 1], np.s_[..., -1], np.s_[:, None, 1:], np.s_[:, ::2, None, 0], np.s_[..., :-1]],
)
def test_indexing_agrees_with_numpy(key):
    samples = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
    np.testing.assert_array_equal(run(lambda x, _: x[key], samples)[0], samples[key])


def test_what_is_asked_for_twice_is_computed_once():
    _, model = run(lambda x, xp: xp.sin(x * 2) + xp.sin(x * 2), np.ones((2, 1), np.float32))
    assert [node.op_type for node in model.graph.node] == ["Mul", "Sin", "Add", "Identity"]


@pytest.mark.parametrize(("arm", "joints"), [("iiwa", 7), ("so101", 5), ("desk7", 2), ("desk7", 1)])
@pytest.mark.parametrize("landing", [False, True])
def test_the_graph_computes_the_features_that_training_saw(arm, joints, landing):
    spec = load_arm(arm)
    box = KeepOut((0.1, 0.1, 0.0), (0.2, 0.3, 0.2))
    spec = replace(spec, joints=spec.joints[:joints], keep_out=(box,))
    features, samples = ReachFeatures(spec, landing), sample_observations(spec)
    np.testing.assert_allclose(run(features, samples)[0], features(samples), atol=2e-3)
