"""Where PyBullet puts a URDF's link, with none of armlet's parsing or kinematics."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

from armlet.sim.physics.world import World, silenced


def pybullet_tips(urdf, link, joint_names, poses):
    """The origin of `link` [m] for each of `poses`, shape (K, 3)."""
    with silenced():
        pytest.importorskip("pybullet")
    # PyBullet will not load a file whose meshes are missing.
    text = re.sub(r"<(visual|collision)\b.*?</\1>", "", urdf.read_text(), flags=re.DOTALL)
    world = World()
    with tempfile.TemporaryDirectory() as folder, silenced():
        Path(folder, "bare.urdf").write_text(text)
        body = world.loadURDF(str(Path(folder, "bare.urdf")), useFixedBase=True)
    infos = [world.getJointInfo(body, index) for index in range(world.getNumJoints(body))]
    joints = {info[1].decode(): info[0] for info in infos}
    links = {info[12].decode(): info[0] for info in infos}
    tips = []
    for pose in poses:
        for name, angle in zip(joint_names, pose, strict=True):
            world.resetJointState(body, joints[name], angle)
        tips.append(world.getLinkState(body, links[link], computeForwardKinematics=True)[4])
    world.close()
    return np.array(tips)
