"""Arms in PyBullet: rigid bodies, torque limits and contacts, led by the servo model."""

import tempfile
from pathlib import Path

import numpy as np

from ...controller.arrays import Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.errors import InputError
from ...controller.geometry.collision import Shapes
from ...controller.geometry.kinematics import GRAVITY
from ...controller.servos.model import SUBSTEP, Figures, Rows
from .batched import BatchedSimulator, Contacts
from .bullet_model import urdf_text
from .world import World, silenced

SOLVER_ITERATIONS = 200  # A cap: the solver leaves once it has converged.
SKIN = 1e-4  # [m]
TABLE_DEPTH = 1.0  # [m]


class BulletSimulator(BatchedSimulator):
    """`count` arms in one world, far enough apart never to meet."""

    def __init__(
        self,
        spec: ArmSpec,
        count: int = 1,
        figures: Figures | None = None,
        substep: float = SUBSTEP,
        shapes: Shapes | None = None,
    ) -> None:
        super().__init__(spec, count, figures, substep, shapes)
        self.world = world = World()
        world.setGravity(0, 0, -GRAVITY)
        world.setPhysicsEngineParameter(
            fixedTimeStep=substep,
            numSolverIterations=SOLVER_ITERATIONS,
            solverResidualThreshold=1e-7,
            enableFileCaching=False,
        )
        self._joints = list(range(len(spec.joints)))
        self._torques = np.broadcast_to(self.servos.figures.torque, self.angles.shape).tolist()
        self._gains = [1.0] * len(spec.joints)
        self._ball = world.createCollisionShape(
            world.GEOM_SPHERE, radius=max(spec.workspace.ball_radius, 1e-4)
        )
        scene = self.shapes.scene
        corners = [np.abs([box.lower, box.upper]).max() for box in scene.boxes]
        extent = max([self.chain.reach + float(np.linalg.norm(spec.joints[0].xyz)), *corners]) + 0.5
        self._places = np.outer(np.arange(count), [0.0, 2.5 * extent, 0.0])
        under = np.array([-extent, -extent, scene.table_height - TABLE_DEPTH])
        over = np.array([extent, extent, scene.table_height])
        self._tables = [self._box(at + under, at + over) for at in self._places]
        self._boxes = [
            [self._box(at + box.lower, at + box.upper) for box in scene.boxes]
            for at in self._places
        ]
        self.bodies = self._load_arms()
        self.place(self.angles)

    def _box(self, lower: Floats, upper: Floats) -> int:
        world = self.world
        shape = world.createCollisionShape(world.GEOM_BOX, halfExtents=(upper - lower) / 2)
        return world.createMultiBody(0, shape, basePosition=(upper + lower) / 2)

    def _load_arms(self) -> list[int]:
        world, model = self.world, self.spec.simulation.urdf
        with tempfile.TemporaryDirectory() as folder, silenced():
            if model is None:
                path = Path(folder, "arm.urdf")
                path.write_text(urdf_text(self.spec))
            else:
                import pybullet_data

                path = Path(pybullet_data.getDataPath(), model)
                if not path.is_file():
                    raise InputError(f"simulation.urdf: pybullet_data has no {model}.")
            flags = world.URDF_USE_INERTIA_FROM_FILE
            bodies = [
                world.loadURDF(str(path), at, useFixedBase=True, flags=flags) for at in self._places
            ]
        for body, table in zip(bodies, self._tables, strict=True):
            for link in {-1, *self._joints} - set(self.shapes.table_links):
                world.setCollisionFilterPair(body, table, link, -1, False)
        return bodies

    def place(self, angles: Floats, rows: Rows = ...) -> None:
        super().place(angles, rows)
        for row in np.arange(self.count)[rows]:
            for joint, angle in enumerate(self.angles[row].tolist()):
                self.world.resetJointState(self.bodies[row], joint, angle, 0.0)

    def pin(self, angles: Floats, joints: Flags) -> None:
        super().pin(angles, joints)
        for joint in np.flatnonzero(joints):
            self.world.resetJointState(self.bodies[0], joint, angles[joint], 0.0)

    def advance(self, goals: Floats, substeps: int) -> None:
        for _ in range(substeps):
            self._step_towards(self.servos.advance(goals))
        self._read_angles()

    def follow(self, poses: Floats) -> None:
        self._step_towards(poses)
        self._read_angles()

    def disable_table(self) -> None:
        for body, table in zip(self.bodies, self._tables, strict=True):
            for link in range(self.world.getNumJoints(body)):
                self.world.setCollisionFilterPair(body, table, link, -1, False)

    def _step_towards(self, poses: Floats) -> None:
        world = self.world
        for body, pose, torques in zip(self.bodies, poses.tolist(), self._torques, strict=True):
            # A gain of 1 follows the model stiffly; the default adds 40 ms of lag of its own.
            world.setJointMotorControlArray(
                body,
                self._joints,
                world.POSITION_CONTROL,
                pose,
                forces=torques,
                positionGains=self._gains,
            )
        world.stepSimulation()

    def _read_angles(self) -> None:
        states = [self.world.getJointStates(body, self._joints) for body in self.bodies]
        self.angles = np.array([[state[0] for state in arm] for arm in states])

    def contacts(self, targets: Floats) -> Contacts:
        found = [self._contacts(row, at) for row, at in enumerate(targets + self._places)]
        return Contacts(*np.array(found).T)

    def _contacts(self, row: int, target: Floats) -> tuple[bool, bool, bool, bool]:
        closest = self.world.getClosestPoints
        body = self.bodies[row]
        shapes = self.shapes
        first_tool_link = len(self._joints) - self.spec.tool.links
        on_ball = closest(body, -1, 0.0, collisionShapeB=self._ball, collisionShapePositionB=target)
        return (
            any(link in shapes.table_links for link in self._touching(body, self._tables[row])),
            any(closest(body, body, 0.0, a, b) for a, b in shapes.link_pairs),
            any(link >= 0 for box in self._boxes[row] for link in self._touching(body, box)),
            any(point[3] < first_tool_link for point in on_ball),
        )

    def _touching(self, body: int, obstacle: int) -> list[int]:
        """The links of `body` on `obstacle`. The solver holds a link that presses a hair off it."""
        return [point[3] for point in self.world.getClosestPoints(body, obstacle, SKIN)]

    def close(self) -> None:
        self.world.close()
