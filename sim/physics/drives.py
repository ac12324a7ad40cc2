"""What turns a plant's joints, and the drive that follows the arm file's servo model."""

from typing import NamedTuple, Protocol

import numpy as np

from ...controller.arrays import Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.servos.model import SUBSTEP, Servos
from .gears import Gears, Response

STALL_ERROR = 0.18  # A servo pushes with its whole torque when held this far from its goal [rad].
# A limp gearbox for each N·m of stall torque, roughly in proportion to a 12 V STS3215's.
ARMATURE = 0.011  # [kg·m²]
COULOMB = 0.08  # [N·m]
VISCOUS = 0.01  # [N·m·s/rad]


class Demand(NamedTuple):
    """What a drive works with while the plant advances. Arrays have shape (N,)."""

    goal: Floats  # [rad]
    powered: Flags
    pinned: Flags  # Jammed, or held by a hand.
    voltage: float  # [V]


class Drive(Protocol):
    """Every joint's servo. Poses and moves are in radians, and torques in N·m; shape (N,)."""

    def place(self, pose: Floats, gravity: Floats) -> None:
        """Come to rest at `pose`."""

    def bear(self, gravity: Floats) -> None:
        """Take the torque of gravity for the substeps that follow."""

    def longest_step(self, demand: Demand) -> int:
        """How many substeps one `respond` may cover."""

    def respond(self, pose: Floats, demand: Demand, substeps: int) -> Response:
        """Run the servos, and say how the joints would give way."""

    def through_backlash(self, move: Floats) -> Floats:
        """How far the links turn when the gears turn by `move` and nothing is in the way."""

    def commit(self, pose: Floats, gear_move: Floats, link_move: Floats, demand: Demand) -> None:
        """Learn what the last response came to. `pose` is where it ended."""

    def load(self, pose: Floats, demand: Demand) -> Floats:
        """The signed share of its greatest effort that each servo exerts."""


class ModelDrive:
    """Powered joints follow `servos` as if through springs. Limp ones are gears. See `Drive`."""

    def __init__(self, spec: ArmSpec, servos: Servos) -> None:
        self._servos = servos
        stall = servos.figures.torque
        self._gears = Gears(spec, ARMATURE * stall, COULOMB * stall, VISCOUS * stall)
        self._compliance = STALL_ERROR / stall
        self._no_friction = np.zeros_like(stall)
        self._gravity = np.zeros_like(stall)
        self._seconds = SUBSTEP
        self._held_back = False

    def place(self, pose: Floats, gravity: Floats) -> None:
        self.bear(gravity)
        self._servos.place(pose)
        self._gears.speed = np.zeros_like(pose)

    def bear(self, gravity: Floats) -> None:
        self._gravity = gravity
        self._servos.bear(gravity[None])

    def longest_step(self, demand: Demand) -> int:
        falling = ~(demand.powered | demand.pinned)
        return 1 if self._held_back or falling.any() else np.iinfo(int).max

    def respond(self, pose: Floats, demand: Demand, substeps: int) -> Response:
        self._seconds = substeps * SUBSTEP
        goal = np.where(demand.powered & ~demand.pinned, demand.goal, pose)
        lead = self._servos.advance(goal[None], substeps)[0] - pose
        if self._held_back:  # A joint that slips off its support must not jump.
            furthest = self._servos.figures.speed * self._seconds
            lead = np.clip(lead, -furthest, furthest)
        driven = Response(lead / self._compliance, self._no_friction, self._compliance)
        if demand.powered.all():
            return driven
        return Response(*np.where(demand.powered, driven, self._gears.respond(self._gravity)))

    def through_backlash(self, move: Floats) -> Floats:
        return move  # The servo model has its own.

    def commit(self, pose: Floats, gear_move: Floats, link_move: Floats, demand: Demand) -> None:
        servos = self._servos
        # The servo model has no momentum to hand on, so a joint that goes limp falls from rest.
        self._gears.speed = gear_move / self._seconds * ~demand.powered
        idle = demand.pinned | ~demand.powered
        if idle.any():  # Once free, they must neither resume a move nor drop by their sag.
            servos.place((pose - servos.bias[0])[idle], idle[None])
            servos.angles[0, idle] = pose[idle]
        self._held_back = bool(np.abs(servos.angles[0] - pose).max() > 1e-9)

    def load(self, pose: Floats, demand: Demand) -> Floats:
        wanted = np.where(demand.pinned, demand.goal, self._servos.angles[0])
        effort = (wanted - pose) / STALL_ERROR - self._gravity / self._servos.figures.torque
        return np.minimum(np.maximum(effort, -1.0), 1.0) * demand.powered
