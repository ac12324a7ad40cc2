"""What holds an arm up besides its servos: mechanical stops, the table and its own links."""

from typing import NamedTuple

import numpy as np

from ...controller.arrays import Floats
from ...controller.geometry.collision import Shapes
from ...controller.geometry.spheres import spheres_of
from .gears import Response

PAST_LIMITS = 0.14  # Of a stop. An SO-101's lift and elbow fold 5° and 6° past their limits [rad].
SINK = 0.0005  # Shapes overlap this much before they bear, so that a contact shows [m].
NEAR = 0.001  # A gap that a move leaves narrower than this is solved for [m].
MAX_CONTACTS = 6
TABLE_FRICTION = 0.8
RECOVERY = 0.2  # Share of a penetration that one move takes back.
PROBE = 1e-5  # [rad]
ITERATIONS = 30
CONVERGED = 1e-6  # [m]


class Constraint(NamedTuple):
    """A contact force along one direction, which keeps `gradient @ move` at `least` or more."""

    key: tuple[int, int]  # The gap's index, then 0 for its normal or 1 and 2 for its friction.
    gradient: Floats  # [m/rad], shape (N,).
    least: float  # [m]


class Supports:
    """Stops and inelastic contacts of one arm, with friction on the table only.

    Shapes are larger than the links that they cover. So two parts may always overlap as deeply as
    they do in the rest pose, and as deeply as they were placed until they have moved apart.
    """

    def __init__(self, shapes: Shapes) -> None:
        spec = shapes.spec
        self._shapes = shapes
        self._chain = shapes.chain
        lower = np.minimum(spec.column("lower"), spec.rest) - PAST_LIMITS
        upper = np.maximum(spec.column("upper"), spec.rest) + PAST_LIMITS
        self.stops = np.array([lower, upper])  # [rad], shape (2, N).

        self._solid = slice(0, shapes.table_gaps.stop)
        self._rates = shapes.closing_rates[:, self._solid]
        self._sphere_links, centres, self._sphere_radii, *_ = spheres_of(spec)
        self._spheres = self._chain.attach(self._sphere_links.tolist(), centres)
        self._probes = PROBE * np.eye(self._chain.count + 1, self._chain.count, -1)

        self._rest_floor = np.minimum(self._narrowest(self._gaps(spec.rest)), 0.0) - SINK
        self.place(spec.rest)

    @property
    def on_table(self) -> bool:
        """Whether the table bore any load in the last move."""
        return any(gap >= self._shapes.table_gaps.start for gap, _ in self._forces)

    @property
    def on_itself(self) -> bool:
        """Whether one link bore on another in the last move."""
        return any(gap < self._shapes.table_gaps.start for gap, _ in self._forces)

    def place(self, pose: Floats) -> None:
        """Tolerate whatever overlaps at `pose` [rad]."""
        gaps = self._gaps(pose)
        self._floor = np.minimum(self._narrowest(gaps) - SINK, self._rest_floor)
        self._overlapping = True
        self._forces: dict[tuple[int, int], float] = {}  # [N]
        self._surveyed = pose.copy()
        self._slack = gaps - self._floor

    def permit(self, pose: Floats, move: Floats) -> bool:
        """Whether `move` from `pose` [rad] certainly meets nothing."""
        end = pose + move
        if self._forces or ((end < self.stops[0]) | (end > self.stops[1])).any():
            return False
        if (np.abs(end - self._surveyed) @ self._rates < self._slack).all():
            return True
        gaps = self._gaps(end)
        if (gaps < self._floor).any():
            return False
        self._raise_floor(gaps)
        self._surveyed = end
        self._slack = gaps - self._floor
        return True

    def resolve(self, pose: Floats, response: Response) -> Floats:
        """The move [rad] from `pose` that stops and contacts leave, by projected Gauss-Seidel."""
        # A joint that was placed beyond its stop may only come back.
        least = np.minimum(self.stops[0] - pose, 0.0)
        most = np.maximum(self.stops[1] - pose, 0.0)

        def move_under(torque: Floats) -> Floats:
            return np.minimum(np.maximum(response.move(torque), least), most)

        torque = np.zeros_like(pose)
        rows = []
        forces = {}
        for row in self._constraints(pose, move_under(torque)):
            mobility = float(row.gradient**2 @ response.compliance)  # [m/N]
            if mobility > 1e-14:
                rows.append((row, mobility))
                forces[row.key] = self._forces.get(row.key, 0.0)
                torque += row.gradient * forces[row.key]

        move = move_under(torque)
        for _ in range(ITERATIONS):
            largest = 0.0
            for row, mobility in rows:
                wanted = forces[row.key] + (row.least - float(row.gradient @ move)) / mobility
                gap, direction = row.key
                if direction == 0:
                    force = max(wanted, 0.0)
                else:
                    grip = TABLE_FRICTION * forces.get((gap, 0), 0.0)
                    force = min(max(wanted, -grip), grip)
                if change := force - forces[row.key]:
                    forces[row.key] = force
                    torque += row.gradient * change
                    move = move_under(torque)
                    largest = max(largest, abs(change) * mobility)
            if largest < CONVERGED:
                break
        self._forces = {key: force for key, force in forces.items() if force}
        return move

    def _constraints(self, pose: Floats, free_move: Floats) -> list[Constraint]:
        frames = self._chain.frames(pose + self._probes)
        probed = self._shapes.gaps(frames)[:, self._solid]
        gradients = (probed[1:] - probed[0]) / PROBE
        self._raise_floor(probed[0])
        self._surveyed = pose.copy()
        self._slack = slack = probed[0] - self._floor

        closing = slack + np.minimum(free_move @ gradients, 0.0) < NEAR
        candidates = np.flatnonzero(closing)
        rows = []
        for gap in candidates[np.argsort(slack[candidates])][:MAX_CONTACTS].tolist():
            least = -slack[gap] * (RECOVERY if slack[gap] < 0 else 1.0)
            rows.append(Constraint((gap, 0), gradients[:, gap], float(least)))
            if gap >= self._shapes.table_gaps.start:
                along_x, along_y = self._sliding(gap, frames)
                rows.append(Constraint((gap, 1), along_x, 0.0))
                rows.append(Constraint((gap, 2), along_y, 0.0))
        return rows

    def _sliding(self, gap: int, frames: Floats) -> Floats:
        """How the lowest sphere of a table gap's link moves in x and y [m/rad], shape (2, N)."""
        link = self._shapes.spec.names.index(self._shapes.between[gap][0])
        own = self._sphere_links == link
        centres = self._chain.locate(frames, self._spheres[:, own])
        lowest = np.argmin(centres[0, 2] - self._sphere_radii[own])
        places = centres[:, :2, lowest]
        return (places[1:] - places[0]).T / PROBE

    def _gaps(self, pose: Floats) -> Floats:
        return self._shapes.gaps(self._chain.frames(pose))[self._solid]

    def _narrowest(self, gaps: Floats) -> Floats:
        """For each of `gaps`, the least between the same two parts [m]."""
        return self._shapes.narrowest(gaps[None], self._solid)[0]

    def _raise_floor(self, gaps: Floats) -> None:
        """Forget as much of the overlap at placing as the arm has left behind."""
        if self._overlapping:
            floor = np.minimum(self._narrowest(gaps) - SINK, self._rest_floor)
            self._floor = np.maximum(self._floor, floor)
            self._overlapping = bool((self._floor < self._rest_floor).any())
