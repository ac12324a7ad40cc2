"""One simulated arm in continuous time: what a simulated `Arm` or a mock device is wired to."""

from typing import Literal

import numpy as np

from ..controller.arrays import Floats
from ..controller.servo import SUBSTEP
from ..controller.spec import ArmSpec
from .batched import BatchedSimulator, Contacts
from .bullet import BulletSimulator
from .world import has_pybullet

Physics = Literal["batched", "pybullet"]
SIMULATORS = {"batched": BatchedSimulator, "pybullet": BulletSimulator}

WEIGH_EVERY = 5  # Substeps between updates of the gravity load.
STALL_ERROR = 0.18  # A servo pushes with its whole torque when held this far from its goal [rad].


def best_physics() -> Physics:
    return "pybullet" if has_pybullet() else "batched"


class Plant:
    """Servos, encoders and links of the true arm, which may differ from the host's arm file.

    It starts unpowered in the rest pose. An unpowered joint stays where it is, as if supported:
    falling is not simulated. Callers set the public arrays, shape (N,), between `advance` calls.
    """

    def __init__(self, spec: ArmSpec, physics: Physics | None = None, seed: int = 0) -> None:
        self.spec = spec
        self.simulator = SIMULATORS[physics or best_physics()](spec)
        self.rng = np.random.default_rng(seed)
        count = len(spec.joints)
        self.goal = spec.rest  # [rad]
        self.powered = np.zeros(count, dtype=bool)
        self.jammed = np.zeros(count, dtype=bool)  # Stuck where they are, and pushing if powered.
        self.temperature = np.full(count, 30.0)  # [°C]
        self.voltage = float(np.mean(spec.driver.voltage))  # [V]
        self._start: float | None = None
        self._substeps = 0
        self.place(spec.rest)

    @property
    def angles(self) -> Floats:
        """The true angles [rad]."""
        return self.simulator.angles[0]

    @property
    def tip(self) -> Floats:
        """The true tip [m]."""
        return self.simulator.chain.tip(self.angles)

    def place(self, angles: Floats) -> None:
        """Put the arm at rest at `angles` [rad], as a hand would."""
        self.simulator.place(angles)
        self.goal = np.array(angles, dtype=float)

    def advance(self, now: float) -> None:
        """Catch up with the clock [s], in whole substeps."""
        if self._start is None:
            self._start = now
        due = int((now - self._start) / SUBSTEP + 1e-6)
        stuck = self.jammed | ~self.powered
        if stuck.all():
            self._substeps = max(self._substeps, due)
        simulator, pose = self.simulator, self.angles.copy()
        while self._substeps < due:
            if self._substeps % WEIGH_EVERY == 0:
                simulator.weigh()
            batch = min(due - self._substeps, WEIGH_EVERY - self._substeps % WEIGH_EVERY)
            simulator.advance(np.where(stuck, pose, self.goal)[None], batch)
            if stuck.any():
                simulator.pin(pose, stuck)
            self._substeps += batch

    def encoders(self) -> Floats:
        """One noisy, quantised reading of the angles [rad]."""
        return self.simulator.servos.figures.encode(self.angles, self.rng)

    def load(self) -> Floats:
        """Signed share of the stall torque that each servo exerts."""
        servos = self.simulator.servos
        blocked = np.where(self.jammed, self.goal, servos.angles[0]) - self.angles
        effort = blocked / STALL_ERROR - self.simulator.gravity[0] / servos.figures.torque
        return np.minimum(np.maximum(effort, -1.0), 1.0) * self.powered

    def contacts(self, target: Floats) -> Contacts:
        """What the arm touches now; each field has shape (1,)."""
        return self.simulator.contacts(target[None])

    def close(self) -> None:
        self.simulator.close()
