"""An arm file as a URDF that PyBullet can load."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ...controller.description.spec import ORIGIN, ArmSpec, Capsule

GYRATION = 0.03  # Every link's radius of gyration [m]. The servo model sets the pace, not this.


def urdf_text(spec: ArmSpec) -> str:
    robot = Element("robot", name="arm")
    _link(robot, 0, 1.0, ORIGIN, spec.base.shapes)
    for index, joint in enumerate(spec.joints, 1):
        mass, centre = joint.mass, np.array(joint.centre_of_mass)
        if index == len(spec.joints):
            mass += spec.tool.payload
            centre += (np.array(spec.tool.xyz) - centre) * spec.tool.payload / mass
        _link(robot, index, mass, centre.tolist(), joint.shapes)
        # No end stops: passing a limit must show. A plant adds its own, further out.
        element = SubElement(robot, "joint", name=f"joint{index}", type="continuous")
        SubElement(element, "parent", link=f"link{index - 1}")
        SubElement(element, "child", link=f"link{index}")
        SubElement(element, "origin", xyz=_numbers(joint.xyz), rpy=_numbers(joint.rpy))
        SubElement(element, "axis", xyz=_numbers(np.divide(joint.axis, np.linalg.norm(joint.axis))))
    return tostring(robot, encoding="unicode")


def _link(
    robot: Element, index: int, mass: float, centre: Sequence[float], shapes: Iterable[Capsule]
) -> None:
    link = SubElement(robot, "link", name=f"link{index}")
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=_numbers(centre))
    SubElement(inertial, "mass", value=str(mass))
    moment = str(mass * GYRATION**2)
    SubElement(inertial, "inertia", ixx=moment, iyy=moment, izz=moment, ixy="0", ixz="0", iyz="0")
    for capsule in shapes:
        x, y, z = along = np.subtract(capsule.end, capsule.start)
        rpy = (0.0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
        collision = SubElement(link, "collision")
        SubElement(collision, "origin", xyz=_numbers(capsule.start + along / 2), rpy=_numbers(rpy))
        size = {"radius": str(capsule.radius), "length": str(np.linalg.norm(along))}
        SubElement(SubElement(collision, "geometry"), "capsule", size)


def _numbers(values: Iterable[float]) -> str:
    return " ".join(str(float(value)) for value in values)
