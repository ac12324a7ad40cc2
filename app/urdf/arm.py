"""From a URDF to a whole arm: chain, capsules, masses, servo figures, home and workspace."""

import math
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...controller.description.spec import (
    FORMAT,
    ArmSpec,
    Base,
    Capsule,
    Control,
    Joint,
    Servo,
    Table,
    Tool,
    Workspace,
)
from ...controller.description.units import HOBBY_TORQUE, MAX_LENGTH
from ...controller.errors import InputError
from ...controller.geometry.kinematics import Chain
from .arm_layout import lay_out, random_poses
from .assumptions import Assumptions
from .capsule_fit import rounded
from .chain import Body, choose_tip, joint_range, roll_pitch_yaw, split_into_bodies
from .reader import read_urdf
from .shapes import (
    base_shapes,
    body_surfaces,
    clear_of_table,
    link_shapes,
    stand_on_floor,
    table_height,
)
from .surfaces import moved
from .tool import place_tip, tool_axes

MIN_REACH = 0.02  # [m]
DENSITY = 250.0  # [kg/m³] Of a printed link with its servo, over its capsules' volume.
TORQUE_RESERVE = 3.0  # A joint's stall torque over the most that gravity asks of it.
INDUSTRIAL = Servo(
    delay=0.0,
    acceleration=100.0,
    lag=0.04,
    speed=2.0,
    backlash=0.0,
    dead_band=0.0,
    sag=0.0,
    resolution=0.0,
    noise=0.0,
)


def arm_from_urdf(path: Path, tip: str | None, name: str) -> tuple[ArmSpec, list[str]]:
    """The arm that ends at link `tip`, and what was assumed. Raises InputError."""
    robot = read_urdf(path)
    end = choose_tip(robot, tip)
    bodies = split_into_bodies(robot, end)
    assumed = Assumptions()
    tool = bodies[-1].pose_of(end)[:3, 3]
    offsets = [body.origin[:3, 3] for body in bodies[1:]] + [tool]
    if (longest := np.abs(offsets).max()) > MAX_LENGTH:
        raise InputError(
            f"URDF {path} has a link {longest:g} m long. URDF lengths are in metres; "
            "if these are millimetres, export it again in metres."
        )
    if (reach := float(np.linalg.norm(offsets[1:], axis=1).sum())) < MIN_REACH:
        raise InputError(
            f"URDF {path}: {end} lies on the first joint, so it cannot reach anywhere. Name a "
            "link farther out with --tip, or add one at the tool's end with a fixed joint."
        )

    surfaces = [body_surfaces(body, path.parent, reach, assumed) for body in bodies]
    table = table_height(bodies, surfaces[0], reach)
    clouds = [np.concatenate(list(links.values())) for links in surfaces[1:]]
    tool = place_tip(bodies[-1], end, clouds[-1], tip is None, assumed)
    axes = tool_axes(bodies[-1], end, tool, assumed)
    shapes = link_shapes(clouds, reach)
    try:
        spec = ArmSpec(
            format=FORMAT,
            name=name,
            joints=tuple(_joint(*pair, assumed) for pair in zip(bodies[1:], shapes, strict=True)),
            workspace=Workspace((-1.0, -1.0, -1.0), (1.0, 1.0, 1.0)),
            tool=Tool(rounded(tool, 7), links=1, rpy=rounded(roll_pitch_yaw(axes), 7)),
            base=Base(base_shapes(surfaces[0], offsets[0], reach, table)),
            table=Table(table),
        )
        spec = stand_on_floor(_with_servos(spec, assumed), surfaces[0], reach)
        spec = lay_out(clear_of_table(spec, clouds, assumed), assumed)
    except ValueError as error:
        raise InputError(f"URDF {path}: {error}.") from error
    return spec, assumed.sentences()


def _joint(body: Body, shapes: tuple[Capsule, ...], assumed: Assumptions) -> Joint:
    assert body.joint is not None
    lower, upper, remark = joint_range(body.joint)
    if remark:
        assumed.about(body.joint.name, remark)
    masses = np.array([max(link.mass, 0.0) for link, _ in body.parts])
    centres = np.array([moved(link.centre_of_mass, pose) for link, pose in body.parts])
    if masses.sum() < 1e-3 or np.abs(centres).max() > MAX_LENGTH:
        assumed.about(body.joint.name, "no usable mass in the URDF; estimated from the shapes")
        masses = DENSITY * np.array([_volume(shape) for shape in shapes])
        centres = np.array([np.add(shape.start, shape.end) / 2 for shape in shapes])
    return Joint(
        name=body.joint.name,
        lower=round(lower, 6) + 0.0,
        upper=round(upper, 6) + 0.0,
        home=round((lower + upper) / 2, 2) + 0.0,
        xyz=rounded(body.origin[:3, 3], 7),
        rpy=rounded(np.array(roll_pitch_yaw(body.origin)), 7),
        axis=rounded(body.joint.axis, 7),
        mass=max(round(float(masses.sum()), 4), 0.001),
        centre_of_mass=rounded(masses @ centres / masses.sum()),
        shapes=shapes,
    )


def _volume(shape: Capsule) -> float:
    return math.pi * shape.radius**2 * (math.dist(shape.start, shape.end) + 4 / 3 * shape.radius)


def _with_servos(spec: ArmSpec, assumed: Assumptions) -> ArmSpec:
    """Servos strong enough for the arm's own weight, and steps that suit its length."""
    chain, stock = Chain(spec), Servo()
    assert isinstance(stock.torque, float)
    assert isinstance(stock.sag, float)
    loads = np.abs(chain.gravity_torque(chain.frames(random_poses(spec, 1000)))).max(axis=0)
    if loads.max() > HOBBY_TORQUE:
        torque = float(np.ceil(TORQUE_RESERVE * loads.max()))
        servo = replace(INDUSTRIAL, torque=torque)
        kind = "those of a stiff industrial drive, since the arm is too heavy for hobby servos"
    else:
        torque = max(stock.torque, round(TORQUE_RESERVE * float(loads.max()), 1))
        sag = round(stock.sag * stock.torque / torque, 4)
        servo = Servo(torque=torque, sag=sag, resolution=round(2 * math.pi / 4096, 6))
        kind = "an STS3215's" + (f", at {torque:g} N·m" if torque > stock.torque else "")
    assumed.add(f"Servo figures are {kind}; `armlet identify` measures yours.")
    control = Control(
        step_gain=round(1.05 / chain.reach, 2),
        min_step=round(min(0.0015, 0.0012 / chain.reach), 4),
    )
    return replace(spec, servo=servo, control=control)
