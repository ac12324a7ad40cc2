import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec.structs import replace

from armlet import InputError, load_arm, load_policy
from armlet.controller.description.spec import Calibration
from armlet.controller.geometry.scene import NO_BOX
from armlet.controller.policy import PRETRAINED
from armlet.policies.export.reach import sample_observations

DESK7 = PRETRAINED / "desk7.onnx"


def edited(change):
    model = onnx.load(DESK7)
    facts = json.loads(model.metadata_props[0].value)
    change(facts)
    model.metadata_props[0].value = json.dumps(facts)
    return model.SerializeToString()


def foreign():
    model = onnx.load(DESK7)
    del model.metadata_props[:]
    return model.SerializeToString()


def test_plain_onnxruntime_sees_the_contract():
    session = onnxruntime.InferenceSession(DESK7)
    assert [(x.name, x.type, x.shape) for x in (*session.get_inputs(), *session.get_outputs())] == [
        ("observation", "tensor(float)", ["batch", 10]),
        ("action", "tensor(int64)", ["batch", 7]),
        ("step", "tensor(float)", ["batch"]),
    ]
    action, step = session.run(None, {"observation": np.zeros((5, 10), np.float32)})
    assert (action.shape, step.shape) == ((5, 7), (5,))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "not an ONNX model"),
        (lambda: DESK7.read_bytes()[:50_000], "cut short"),
        (foreign, "not an armlet policy"),
        (lambda: edited(lambda facts: facts.update(format=3)), "format 3"),
        (lambda: edited(lambda facts: facts.update(kind="learn")), "'learn' policy"),
        (lambda: edited(lambda facts: facts.pop("arm")), "damaged"),
        (lambda: edited(lambda facts: facts["test_vectors"]["action"].reverse()), "test vectors"),
    ],
)
def test_bad_files_get_one_line_and_status_2(cli, make, message):
    Path("bad.onnx").write_bytes(make())
    status, output, error = cli("eval", "bad.onnx", "--port", "batched")
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert message in error


def test_a_missing_file_lists_the_built_in_policies():
    with pytest.raises(InputError, match=r"No such file.*desk7, iiwa"):
        load_policy("desk8")


def test_another_chain_is_refused_with_the_difference(desk7):
    policy = load_policy("desk7")
    longer = (*desk7.joints[:3], replace(desk7.joints[3], xyz=(0, 0, 0.09)), *desk7.joints[4:])
    for spec, difference in [
        (load_arm("iiwa"), "joint_1"),
        (replace(desk7, joints=longer), r"xyz of joint elbow was \[0.0, 0.0, 0.08\]"),
        (replace(desk7, tool=replace(desk7.tool, xyz=(0, 0, 0.1))), "tool.xyz"),
    ]:
        with pytest.raises(InputError, match=difference):
            policy.require_fit(spec)


def test_limits_and_calibration_need_no_retraining(desk7):
    joints = tuple(replace(j, upper=1.5, calibration=Calibration(9, -1)) for j in desk7.joints)
    assert load_policy("desk7").require_fit(replace(desk7, joints=joints)) is None


def test_threads_that_share_a_policy_get_their_own_answers():
    policy = load_policy("desk7")
    observations = np.random.default_rng(0).uniform(-1, 1, (400, 10))
    alone = [policy(observation)[0] for observation in observations]
    with ThreadPoolExecutor(4) as pool:
        together = [action for action, _ in pool.map(policy, observations)]
    np.testing.assert_array_equal(together, alone)
    assert len(np.unique(alone, axis=0)) > 10


@pytest.mark.parametrize("shape", [(1,), (9,), (2, 10)])
def test_an_observation_of_another_shape_is_refused(shape):
    with pytest.raises(InputError, match="7 angles"):
        load_policy("desk7")(np.zeros(shape))


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is Linux's")
def test_loading_a_policy_leaves_no_telemetry_behind(tmp_path):
    # The check comes first, so that a failure sends nothing.
    code = "import os, armlet; print(os.environ['ORT_DISABLE_TELEMETRY']); "
    code += "armlet.load_policy('desk7')"
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.stdout, list(tmp_path.rglob("Microsoft"))) == (b"1\n", [])


def test_plain_onnxruntime_needs_only_the_observation_and_takes_any_boxes(desk7):
    session = onnxruntime.InferenceSession(PRETRAINED / "desk7.onnx")
    observations = sample_observations(desk7)
    count = len(observations)

    def actions(**further):
        return session.run(["action"], {"observation": observations, **further})[0]

    free = np.zeros((count, 3), np.float32)
    wall = [0.15, -0.02, 0.0, 0.4, 0.02, 0.15]
    one, padded = (np.tile(boxes, (count, 1, 1)).astype("f") for boxes in ([wall], [NO_BOX, wall]))
    assert [each.name for each in session.get_inputs()] == ["observation"]
    np.testing.assert_array_equal(actions(direction=free, jaws=free), actions())
    np.testing.assert_array_equal(actions(boxes=padded), actions(boxes=one))
    assert (actions(boxes=one) != actions()).any()
