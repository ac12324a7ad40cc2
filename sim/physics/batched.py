"""Many arms stepped together in NumPy: the servo model and kinematics, with no contact forces."""

from typing import NamedTuple

import numpy as np

from ...controller.arrays import Flags, Floats
from ...controller.description.spec import ArmSpec
from ...controller.geometry.collision import Shapes
from ...controller.servos.model import SUBSTEP, Figures, Rows, Servos


class Contacts(NamedTuple):
    """What each arm touches, shape (arms,)."""

    table: Flags
    itself: Flags
    keep_out: Flags
    body: Flags  # A link other than the tool's touches the target ball.


class BatchedSimulator:
    """`count` arms that follow their goals as the servo model says.

    `figures` replaces the arm file's servo figures, and may differ from arm to arm. `shapes`
    replace its full geometry.
    """

    def __init__(
        self,
        spec: ArmSpec,
        count: int = 1,
        figures: Figures | None = None,
        substep: float = SUBSTEP,
        shapes: Shapes | None = None,
    ) -> None:
        self.spec, self.count = spec, count
        self.shapes = shapes or Shapes(spec)
        self.chain = self.shapes.chain
        self.angles: Floats = np.tile(spec.column("home"), (count, 1))  # True angles [rad].
        self.servos = Servos(figures or Figures.of(spec), self.angles, substep)
        self.gravity: Floats = np.zeros_like(self.angles)  # About each joint [N·m].
        self._framed: Floats | None = None
        self._yields = bool(self.servos.figures.sag.any() or self.servos.figures.backlash.any())

    @property
    def frames(self) -> Floats:
        """`Chain.frames` of the true angles, worked out once per pose."""
        if self._framed is not self.angles:
            self._framed, self._frames = self.angles, self.chain.frames(self.angles)
        return self._frames

    def place(self, angles: Floats, rows: Rows = ...) -> None:
        """Put the chosen arms at rest at `angles` [rad]."""
        self.angles = self.angles.copy()
        self.angles[rows] = angles
        self.servos.place(angles, rows)

    def pin(self, angles: Floats, joints: Flags) -> None:
        """Stop the chosen `joints` of a lone arm at `angles` [rad]; both have shape (N,)."""
        self.angles = np.where(joints, angles, self.angles)
        self.servos.place(angles[joints], joints[None])

    def weigh(self) -> None:
        """Load the servos with gravity at the present pose, which changes slowly."""
        if self._yields:
            self.gravity = self.chain.gravity_torque(self.frames)
            self.servos.bear(self.gravity)

    def advance(self, goals: Floats, substeps: int) -> None:
        """Follow `goals` [rad], shape (arms, N)."""
        self.angles = self.servos.advance(goals, substeps).copy()

    def follow(self, poses: Floats) -> None:
        """Spend a substep moving to `poses` [rad], shape (arms, N), in place of the servo model."""
        self.angles = poses

    def disable_table(self) -> None:
        """Let links pass into the table, for a caller that holds them up. Contacts still show."""

    def contacts(self, targets: Floats) -> Contacts:
        """What the arms touch now, given their targets [m], shape (arms, 3)."""
        frames, shapes = self.frames, self.shapes
        closed = shapes.gaps(frames) < 0
        kinds = (shapes.table_gaps, shapes.self_gaps, shapes.keep_out_gaps)
        table, itself, keep_out = (np.any(closed[:, kind], axis=1) for kind in kinds)
        return Contacts(table, itself, keep_out, shapes.body_gap(frames, targets) < 0)

    def close(self) -> None:
        """Free whatever the simulator holds."""
