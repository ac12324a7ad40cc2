import numpy as np
import pytest

from armlet import Pose, load_arm
from armlet.controller.planning.aiming import Aimer
from armlet.controller.targets.target import Target

AIMER = Aimer.of(load_arm("so101"))


def pose_for(turn_deg, roll):
    near = np.array([0.0, 0.0, 0.3, 1.2, roll])
    return AIMER.poses(Target((0.22, 0.0, 0.04), tilt_deg=0, turn_deg=turn_deg), near)[0]


def test_the_jaws_go_the_nearer_way_round():
    one, other = pose_for(90, 1.0), pose_for(90, -1.0)
    assert one[-1] - other[-1] == pytest.approx(np.pi, abs=0.1)
    assert one[-1] > 0


def test_but_not_to_the_very_limit_of_a_joint():
    at_limit = pose_for(0, 0.0)
    at_limit[-1] = AIMER.limits.upper[-1] - 0.02
    turn = Pose.at(AIMER.chain, at_limit).turn_deg
    assert abs(pose_for(turn, 2.0)[-1]) < 1
