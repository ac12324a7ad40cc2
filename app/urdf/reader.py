"""A URDF file as a tree of links and joints. What cannot be read is refused, never skipped."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from ...controller.arrays import Floats
from ...controller.errors import InputError
from ...controller.files import read_bytes
from ...controller.geometry.kinematics import pose_matrix

MAX_BYTES = 20_000_000
MAX_LINKS = 1000
JOINT_KINDS = ("revolute", "continuous", "fixed", "prismatic", "planar", "floating", "spherical")
XACRO = "it is a xacro template. Expand it first (pip install xacro): xacro FILE > arm.urdf"


@dataclass(frozen=True)
class Geometry:
    kind: str  # box, cylinder, capsule, sphere or mesh
    origin: Floats  # 4×4, in the link's frame.
    size: Floats  # Along x, y and z [m]; for a mesh, its scale.
    filename: str = ""


@dataclass(frozen=True)
class UrdfJoint:
    name: str
    kind: str
    parent: str
    child: str
    origin: Floats  # 4×4, in the parent's frame.
    axis: Floats
    limits: tuple[float, float]  # (0, 0) where the file gives none.
    mimics: str | None


@dataclass
class UrdfLink:
    name: str
    mass: float
    centre_of_mass: Floats
    collisions: list[Geometry]
    visuals: list[Geometry]
    joint: UrdfJoint | None = None  # The one that carries it.
    children: list[UrdfJoint] = field(default_factory=list)

    @property
    def solid(self) -> bool:
        """False for a link that only marks a frame."""
        return bool(self.collisions or self.visuals)


@dataclass(frozen=True)
class Robot:
    path: Path
    links: dict[str, UrdfLink]

    def joints_to(self, link: str) -> list[UrdfJoint]:
        """The joints from the root to `link`."""
        joints: list[UrdfJoint] = []
        while joint := self.links[link].joint:
            if len(joints) > len(self.links):
                raise ValueError(f"joint {joint.name} closes a loop; a URDF must be a tree")
            joints.append(joint)
            link = joint.parent
        return joints[::-1]


def read_urdf(path: Path) -> Robot:
    """Raises InputError naming the element that is wrong."""
    data = read_bytes(path, "URDF", MAX_BYTES)
    try:
        robot = Robot(path, _links(_document(data)))
        for link in robot.links:
            robot.joints_to(link)
    except (ValueError, LookupError) as error:  # LookupError: an encoding that does not exist.
        raise InputError(f"URDF {path}: {error}.") from error
    return robot


def _document(data: bytes) -> Element:
    # Without namespace processing, since Gazebo's tags often use prefixes that nothing declares.
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    content = data.lstrip()
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        line = error.lineno + data.count(b"\n", 0, len(data) - len(content))
        raise ValueError(f"line {line} is not XML ({expat.ErrorString(error.code)})") from error
    robot = builder.close()
    if robot.tag != "robot":
        raise ValueError(f"it starts with <{robot.tag}>, not <robot>; export the model as URDF")
    if any(element.tag.startswith("xacro:") for element in robot.iter()):
        raise ValueError(XACRO)
    return robot


def _links(robot: Element) -> dict[str, UrdfLink]:
    links: dict[str, UrdfLink] = {}
    for element in _named(robot, "link"):
        name = element.attrib["name"]
        try:
            links[name] = UrdfLink(
                name,
                mass=float(_numbers(element.find("inertial/mass"), "value", [0])[0]),
                centre_of_mass=_origin(element.find("inertial/origin"))[:3, 3],
                collisions=list(_geometries(element, "collision")),
                visuals=list(_geometries(element, "visual")),
            )
        except ValueError as error:
            raise ValueError(f"link {name}: {error}") from error
    for element in _named(robot, "joint"):
        try:
            joint = _joint(element, links)
        except ValueError as error:
            raise ValueError(f"joint {element.get('name')}: {error}") from error
        links[joint.child].joint = joint
        links[joint.parent].children.append(joint)
    return links


def _named(robot: Element, tag: str) -> Iterator[Element]:
    names: set[str] = set()
    for element in robot.findall(tag):
        if not (name := element.get("name")):
            raise ValueError(f"a {tag} has no name")
        if name in names:
            raise ValueError(f"two {tag}s are named {name}")
        if len(names) == MAX_LINKS:
            raise ValueError(f"it is over the limit of {MAX_LINKS} {tag}s")
        names.add(name)
        yield element


def _joint(element: Element, links: dict[str, UrdfLink]) -> UrdfJoint:
    kind = element.get("type", "").strip().lower()
    if kind not in JOINT_KINDS:
        raise ValueError(f"its type {kind!r} is not one of {', '.join(JOINT_KINDS)}")
    parent, child = (_attribute(element.find(role), "link") for role in ("parent", "child"))
    for role, name in (("parent", parent), ("child", child)):
        if name not in links:
            raise ValueError(f"its {role} {name!r} is not a link of this file")
    if other := links[child].joint:
        raise ValueError(f"{child} already hangs from joint {other.name}; a URDF must be a tree")
    axis = _numbers(element.find("axis"), "xyz", [1, 0, 0])
    limit, mimic = element.find("limit"), element.find("mimic")
    lower, upper = (float(_numbers(limit, key, [0], finite=False)[0]) for key in ("lower", "upper"))
    return UrdfJoint(
        element.attrib["name"],
        kind,
        parent,
        child,
        _origin(element.find("origin")),
        axis / (np.linalg.norm(axis) or 1.0),
        (lower, upper),
        _attribute(mimic, "joint") or None,
    )


def _geometries(link: Element, role: str) -> Iterator[Geometry]:
    for element in link.findall(role):
        origin = _origin(element.find("origin"))
        for shape in element.findall("geometry/*"):
            if shape.tag == "mesh":
                scale = [1] if len(shape.get("scale", "").split()) == 1 else [1, 1, 1]
                size: Floats = _numbers(shape, "scale", scale) * np.ones(3)
            elif shape.tag == "box":
                size = _numbers(shape, "size", [0, 0, 0])
            else:
                width, length = 2 * _numbers(shape, "radius", [0]), _numbers(shape, "length", [0])
                size = np.concatenate([width, width, length if shape.tag == "cylinder" else width])
                size[2] += length[0] if shape.tag == "capsule" else 0.0
            if size.any():
                yield Geometry(shape.tag, origin, size, shape.get("filename", ""))


def _origin(element: Element | None) -> Floats:
    xyz, rpy = (_numbers(element, key, [0, 0, 0]).tolist() for key in ("xyz", "rpy"))
    if max(map(abs, rpy)) > 4 * math.pi:
        raise ValueError(f'rpy="{_attribute(element, "rpy")}" looks like degrees; use radians')
    return pose_matrix(xyz, rpy)


def _attribute(element: Element | None, key: str) -> str:
    return "" if element is None else element.get(key, "")


def _numbers(element: Element | None, key: str, default: list[int], finite: bool = True) -> Floats:
    """An attribute that holds as many numbers as `default`."""
    text = _attribute(element, key)
    if "${" in text or "$(" in text:
        raise ValueError(XACRO)
    try:
        values = np.array(text.split() or default, dtype=float)
    except ValueError:
        values = np.array([])
    if len(values) != len(default) or not (np.abs(values) <= (1e9 if finite else np.inf)).all():
        wanted = "a number" if len(default) == 1 else f"{len(default)} numbers between spaces"
        raise ValueError(f'{key}="{text[:60]}" is not {wanted}, with a point for decimals')
    return values
