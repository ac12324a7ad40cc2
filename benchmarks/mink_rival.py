"""mink 1.3 as a policy: the same inputs, and its joint speeds rounded to left, stay and right."""

import mink
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from armlet.controller.arm import STAY
from armlet.controller.geometry.collision import Shapes
from armlet.controller.geometry.facing import Facing
from armlet.controller.geometry.scene import NO_BOX
from armlet.controller.safety.guard import Guard
from armlet.controller.steering.stepping import step_size

POSTURE_COST = 0.3
POSTURE_FADES = 0.3  # Over this last part of the way [m].
MARGIN = 0.009  # [m]
WATCHED = 0.05  # [m]
GAIN = 0.5  # Of a gap's spare width in a tick. mink 1.3 divides it by the tick's length.
DAMPING = 1e-3
MOVE_ABOVE = 0.35  # Of the largest joint's turn.


def add_shapes(body, shapes):
    names = []
    for number, shape in enumerate(shapes):
        names.append(f"{body.name} {number}")
        ball = shape.start == shape.end
        kind = mujoco.mjtGeom.mjGEOM_SPHERE if ball else mujoco.mjtGeom.mjGEOM_CAPSULE
        place = {"pos": shape.start} if ball else {"fromto": shape.start + shape.end}
        body.add_geom(name=names[-1], type=kind, size=[shape.radius, 0, 0], **place)
    return names


def build(spec, limits, boxes):
    """The arm file's own shapes in MuJoCo, with the geoms of each link and of the boxes."""
    scene = mujoco.MjSpec()
    scene.compiler.degree = False
    body = scene.worldbody.add_body(name="base")
    base = add_shapes(body, spec.base.shapes)
    links = []
    for joint, lower, upper in zip(spec.joints, limits.lower, limits.upper, strict=True):
        turn = Rotation.from_euler("xyz", joint.rpy).as_quat(scalar_first=True)
        body = body.add_body(name=joint.name, pos=joint.xyz, quat=turn)
        body.add_joint(name=joint.name, axis=joint.axis, range=[lower, upper])
        links.append(add_shapes(body, joint.shapes))
    body.add_site(name="tip", pos=spec.tool.xyz)
    table = {"size": [1, 1, 1], "pos": [0, 0, spec.table.height]}
    scene.worldbody.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, **table)
    ball = scene.worldbody.add_body(name="target", mocap=True)
    ball.add_geom(name="ball", size=[spec.workspace.ball_radius, 0, 0])
    names = []
    for number, (lower, upper) in enumerate(boxes.reshape(-1, 2, 3)):
        if not np.array_equal(lower, NO_BOX[:3]):
            names.append(f"box {number}")
            box = {"size": (upper - lower) / 2, "pos": (upper + lower) / 2}
            scene.worldbody.add_geom(name=names[-1], type=mujoco.mjtGeom.mjGEOM_BOX, **box)
    return scene.compile(), [*links, base], names


class Mink:
    """For points among boxes. Its preferred posture is the home pose, turned to face the target."""

    takes_poses = True

    def __init__(self, spec):
        self.spec = spec
        self.shapes = Shapes(spec)
        self.facing = Facing(spec)
        self.boxes = None

    def set_up(self, boxes):
        spec, shapes = self.spec, self.shapes
        model, links, obstacles = build(spec, Guard(shapes).limits, boxes)
        pairs = [(links[first], links[second]) for first, second in shapes.link_pairs]
        pairs += [(links[link], ["table"]) for link in shapes.table_links]
        pairs += [(link, obstacles) for link in links[:-1]]
        pairs += [(link, ["ball"]) for link in links[: -1 - spec.tool.links]]
        self.configuration = mink.Configuration(model)
        self.tip = mink.FrameTask("tip", "site", position_cost=1.0, orientation_cost=0.0)
        self.posture = mink.PostureTask(model, cost=POSTURE_COST)
        self.limits = [
            mink.ConfigurationLimit(model),
            mink.VelocityLimit(
                model, dict.fromkeys(spec.names, spec.control.max_step / spec.period)
            ),
        ]
        self.avoidance = mink.CollisionAvoidanceLimit(
            model,
            pairs,
            gain=GAIN * spec.period,
            minimum_distance_from_collisions=MARGIN,
            collision_detection_distance=WATCHED,
        )
        self.boxes = boxes

    def __call__(self, observation, direction, jaws, boxes):
        if boxes is not self.boxes:
            self.set_up(boxes)
        angles, target = observation[:-3], observation[-3:]
        self.configuration.data.mocap_pos[0] = target
        self.configuration.update(angles)
        here = self.configuration.get_transform_frame_to_world("tip", "site")
        distance = float(np.linalg.norm(target - here.translation()))
        self.tip.set_target(mink.SE3.from_rotation_and_translation(here.rotation(), target))
        self.posture.set_target(self.facing(target))
        self.posture.set_cost(POSTURE_COST * min(distance / POSTURE_FADES, 1.0))
        # A low target lies nearer to the table than the margin.
        self.avoidance.minimum_distance_from_collisions = min(
            MARGIN, self.spec.control.clearance + distance / 2
        )
        turn = self.solve([*self.limits, self.avoidance])
        moves = np.sign(turn).astype(int) * (np.abs(turn) >= MOVE_ABOVE * np.abs(turn).max())
        size = min(step_size(self.spec.control, distance), np.abs(turn).max())
        return STAY + moves, float(size)

    def solve(self, limits):
        period = self.spec.period
        tasks = [self.tip, self.posture]
        try:
            return period * mink.solve_ik(
                self.configuration, tasks, period, "daqp", DAMPING, limits=limits
            )
        except mink.NoSolutionFound:  # The guard still keeps the arm clear.
            return self.solve(limits[:-1])
