import numpy as np
import pytest
from msgspec.structs import replace

from armlet import InputError, load_arm
from armlet.controller.description.spec import KeepOut
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.workspace import (
    check_targets,
    draw_targets,
    in_workspace,
    reachable,
)


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ((np.nan, 0, 0.2), "not a finite"),
        ((np.inf, 0, 0.2), "not a finite"),
        ((0.25, 0, -0.01), "under the table"),
        ((0.6, 0, 0.2), "out of reach"),
        ((0.05, 0, 0.3), "too near the base"),
        ((-0.25, 0, 0.2), "outside the workspace"),
        ((250, 0, 200), "millimetres"),
        ((25, 0, 20), "centimetres"),
        ((0.2, 0.15, 0.1), r"inside keep-out 1 \(mug\)"),
    ],
)
def test_bad_targets_are_named_with_the_reason(desk7, target, reason):
    spec = replace(desk7, keep_out=(KeepOut((0.1, 0.1, 0), (0.3, 0.2, 0.2), "mug"),))
    with pytest.raises(InputError, match=f"^line 1 .*{reason}"):
        check_targets(spec, np.array([(0.25, 0, 0.2), target]), "line {}".format)


@pytest.mark.parametrize("arm", ["desk7", "iiwa", "panda", "so101"])
def test_drawn_targets_are_reachable(arm):
    spec = load_arm(arm)
    targets = draw_targets(Shapes(spec), 300, np.random.default_rng(0))
    assert in_workspace(spec, targets).all()
    assert reachable(spec, targets).all()


def test_joint_limits_can_put_a_target_out_of_reach(desk7):
    joints = tuple(replace(j, lower=j.home - 0.2, upper=j.home + 0.2) for j in desk7.joints)
    stiff = replace(desk7, joints=joints, workspace=replace(desk7.workspace, all_reachable=False))
    check_targets(stiff, np.array([(0.25, 0.0, 0.2)]))
    with pytest.raises(InputError, match="joint limits"):
        check_targets(stiff, np.array([(0.05, 0.3, 0.2)]))
