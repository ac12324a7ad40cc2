"""A worm that wriggles to a target, after the one in Unity's ML-Agents."""

import math
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from ...controller.arrays import Floats
from ...controller.geometry.kinematics import GRAVITY
from ..physics.world import World

MASSES = (50.0, 40.0, 30.0, 20.0)  # Head first [kg].
LENGTH, RADIUS = 1.0, 0.2  # Of a segment, from joint to joint [m].
BEND = math.radians(60)  # Each way, about each of a joint's two axes.
TORQUE = 1500.0  # At full strength [N·m].
JOINT_SPEED = 6.0  # [rad/s]
PERIOD, SUBSTEPS = 0.1, 10  # [s] for each action, and physics steps within it.
GOAL_SPEED = 2.0  # [m/s]
TARGET_DISTANCE = (4.0, 9.0)  # From the head, in any direction [m].
TOUCH = 0.75  # The head's centre is this near the target's, along the ground [m].

JOINTS = list(range(6))  # Up-and-down, then sideways, for each pair of segments.
SEGMENT_LINKS = [1, 3, 5]  # The others only carry a joint's first axis.
ALONG_X = (0.0, math.sqrt(0.5), 0.0, math.sqrt(0.5))  # Capsules are made along z.
UNTURNED = (0.0, 0.0, 0.0, 1.0)


class WormEnv(Env[Floats, Floats]):
    """Four capsules and three two-axis joints on flat ground.

    Vectors are in a level frame whose x axis points from the head to the target.

    | Observation | Values |
    |---|---|
    | 0–11 | Head height, goal velocity (3), heading error / π, head quaternion (4), target (3) |
    | 12–39 | For each segment: ground contact, velocity (3), angular velocity (3) |
    | 40–60 | For each rear segment: offset from the head (3), quaternion on the one before (4) |
    | 61–63 | Each joint's strength, as a share of the most |

    Actions, −1 to 1: two target angles for each joint, then three strengths. The reward is the
    speed towards the target, as a share of GOAL_SPEED, times how well the head faces it, plus 1
    for touching it. A touch moves the target, as in Unity, and truncates the episode with
    `is_success`, so lingering never pays. `armlet/Worm-v0` allows 20 s for each target.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (64,), np.float32)
        self.action_space = spaces.Box(-1.0, 1.0, (9,), np.float32)
        self.world = world = World()
        world.setGravity(0, 0, -GRAVITY)
        world.setPhysicsEngineParameter(
            fixedTimeStep=PERIOD,
            numSubSteps=SUBSTEPS,
            numSolverIterations=20,
            deterministicOverlappingPairs=1,
        )
        self._ground = world.createMultiBody(0, world.createCollisionShape(world.GEOM_PLANE))
        world.changeDynamics(self._ground, -1, lateralFriction=1.0)
        self._body = self._build()

    def _build(self) -> int:
        world, size = self.world, {"radius": RADIUS, "height": LENGTH - 2 * RADIUS}
        head, segment = (
            world.createCollisionShape(
                world.GEOM_CAPSULE,
                **size,
                collisionFramePosition=(x, 0, 0),
                collisionFrameOrientation=ALONG_X,
            )
            for x in (0, -LENGTH / 2)
        )
        here = (0, 0, 0)
        body = world.createMultiBody(
            MASSES[0],
            head,
            linkMasses=[mass for each in MASSES[1:] for mass in (0.5, each)],
            linkCollisionShapeIndices=[-1, segment] * 3,
            linkVisualShapeIndices=[-1] * 6,
            linkPositions=[(-LENGTH / 2, 0, 0), here] + [(-LENGTH, 0, 0), here] * 2,
            linkOrientations=[UNTURNED] * 6,
            linkInertialFramePositions=[here, (-LENGTH / 2, 0, 0)] * 3,
            linkInertialFrameOrientations=[UNTURNED] * 6,
            linkParentIndices=JOINTS,
            linkJointTypes=[world.JOINT_REVOLUTE] * 6,
            linkJointAxis=[(0, 1, 0), (0, 0, 1)] * 3,
        )
        for link in (-1, *SEGMENT_LINKS):
            world.changeDynamics(body, link, lateralFriction=0.8, rollingFriction=0.02)
        for joint in JOINTS:
            world.changeDynamics(body, joint, jointLowerLimit=-BEND, jointUpperLimit=BEND)
        return body

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, Any]:
        super().reset(seed=seed)
        world, heading = self.world, self.np_random.uniform(-math.pi, math.pi)
        turned = world.getQuaternionFromEuler((0, 0, heading))
        # Lifted clear first, so that no contact of the last episode carries over.
        for height in (10 * LENGTH, RADIUS):
            world.performCollisionDetection()
            world.resetBasePositionAndOrientation(self._body, (0, 0, height), turned)
            for joint in JOINTS:
                world.resetJointState(self._body, joint, 0.0, 0.0)
        self._strengths = np.ones(3)
        self._sense()
        self._move_target()
        return self._observe(), {}

    def _move_target(self) -> None:
        bearing = self.np_random.uniform(-math.pi, math.pi)
        away = np.array([math.cos(bearing), math.sin(bearing)])
        self.target = self._places[0, :2] + self.np_random.uniform(*TARGET_DISTANCE) * away

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        world, action = self.world, np.clip(action, -1.0, 1.0)
        self._strengths = (action[6:] + 1) / 2
        for joint, share in enumerate(action[:6].tolist()):
            world.setJointMotorControl2(
                self._body,
                joint,
                world.POSITION_CONTROL,
                targetPosition=share * BEND,
                # PyBullet turns this into an impulse for the whole period, in every substep.
                force=self._strengths[joint // 2] * TORQUE / SUBSTEPS,
                positionGain=0.3,
                maxVelocity=JOINT_SPEED,
            )
        before = np.average(self._places[:, :2], axis=0, weights=MASSES)
        world.stepSimulation()
        self._sense()

        moved = np.average(self._places[:, :2], axis=0, weights=MASSES) - before
        offset = self.target - self._places[0, :2]
        distance, observation = math.hypot(*offset), self._observe()
        speed = min(float(moved @ offset) / max(distance, 1e-9) / PERIOD / GOAL_SPEED, 1.0)
        # Going backwards costs in full, or turning away to retreat would be free.
        reward = speed * (1 - float(observation[4])) if speed > 0 else speed
        if touched := distance < TOUCH:
            self._move_target()
            observation = self._observe()
        return observation, reward + touched, False, touched, {"is_success": touched}

    def _sense(self) -> None:
        world, body = self.world, self._body
        place, self._turn = world.getBasePositionAndOrientation(body)
        links = world.getLinkStates(
            body, SEGMENT_LINKS, computeLinkVelocity=True, computeForwardKinematics=True
        )
        self._places = np.array([place, *(link[0] for link in links)])
        self._motion = np.array([world.getBaseVelocity(body), *(link[6:8] for link in links)])
        self._angles = [state[0] for state in world.getJointStates(body, JOINTS)]
        points = world.getContactPoints(body, self._ground)
        self._touching = {point[3] for point in points if point[8] < 0.01}

    def _observe(self) -> Floats:
        world, head = self.world, self._places[0]
        x, y = self.target - head[:2]
        bearing = math.atan2(y, x)
        cos, sin = math.cos(bearing), math.sin(bearing)
        frame = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        back = (0, 0, -math.sin(bearing / 2), math.cos(bearing / 2))
        turn = world.multiplyTransforms((0, 0, 0), back, (0, 0, 0), self._turn)[1]
        facing = 1 - 2 * (turn[1] ** 2 + turn[2] ** 2)  # The head's own x axis, along the frame's.
        error = math.acos(max(-1.0, min(facing, 1.0))) / math.pi
        values = [head[2], GOAL_SPEED, 0, 0, error, *np.multiply(turn, math.copysign(1, turn[3]))]
        values += [math.hypot(x, y), 0, RADIUS - head[2]]
        motions = (self._motion @ frame).tolist()
        for link, motion in zip((-1, *SEGMENT_LINKS), motions, strict=True):
            values += [link in self._touching, *chain(*motion)]
        for joint, offset in enumerate(((self._places[1:] - head) @ frame).tolist()):
            up, side = self._angles[2 * joint] / 2, self._angles[2 * joint + 1] / 2
            (su, cu), (ss, cs) = ((math.sin(half), math.cos(half)) for half in (up, side))
            values += [*offset, su * ss, su * cs, cu * ss, cu * cs]
        return np.array([*values, *self._strengths], np.float32)

    def close(self) -> None:
        self.world.close()
