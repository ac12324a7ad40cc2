"""One simulated arm in continuous time: what a simulated `Arm` or a mock device is wired to."""

from typing import Literal

import numpy as np

from ..controller.arrays import Flags, Floats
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

    ROOM_TEMPERATURE = 30.0  # [°C]

    def __init__(self, spec: ArmSpec, physics: Physics | None = None, seed: int = 0) -> None:
        self.spec = spec
        self.simulator = SIMULATORS[physics or best_physics()](spec)
        self.rng = np.random.default_rng(seed)
        count = len(spec.joints)
        self.goal = spec.rest  # [rad]
        self.powered = np.zeros(count, dtype=bool)
        self.jammed = np.zeros(count, dtype=bool)  # Stuck where they are, and pushing if powered.
        self.temperature = np.full(count, self.ROOM_TEMPERATURE)
        self.voltage = self.nominal_voltage = float(np.mean(spec.driver.voltage))  # [V]
        self.slip = np.zeros(count)  # Added to what each encoder reads [rad].
        self.blind = np.zeros(count, dtype=bool)  # The encoder gives no reading, and says so.
        self.estop = False  # The button is pressed.
        self._frozen: dict[int, float] = {}  # The reading that a joint's encoder repeats.
        self._mirrors: dict[int, float] = {}  # The angle about which a joint moves backwards.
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
        if due <= self._substeps:
            return
        stuck = self.jammed | ~self.powered
        simulator, pose, goal = self.simulator, self.angles.copy(), self._true_goal()
        if stuck.all():
            simulator.weigh()
            self._pin(pose, stuck)
            self._substeps = due
        while self._substeps < due:
            if self._substeps % WEIGH_EVERY == 0:
                simulator.weigh()
            batch = min(due - self._substeps, WEIGH_EVERY - self._substeps % WEIGH_EVERY)
            simulator.advance(np.where(stuck, pose, goal)[None], batch)
            if stuck.any():
                self._pin(pose, stuck)
            self._substeps += batch

    def _pin(self, pose: Floats, stuck: Flags) -> None:
        """Stop joints, so that once free they neither resume a move nor drop by their sag."""
        self.simulator.pin(pose, stuck)
        servos = self.simulator.servos
        servos.place((pose - servos.bias[0])[stuck], stuck[None])
        servos.angles[0, stuck] = pose[stuck]

    def encoders(self) -> Floats:
        """One noisy, quantised reading of the angles [rad]."""
        angles = self.simulator.servos.figures.encode(self.angles + self.slip, self.rng)
        for joint, angle in self._frozen.items():
            angles[joint] = angle
        return angles

    def freeze_encoder(self, joint: int, *, on: bool = True) -> None:
        """Make one encoder repeat its present reading."""
        self._frozen.pop(joint, None)
        if on:
            self._frozen[joint] = float(self.encoders()[joint])

    def reverse(self, joint: int, *, on: bool = True) -> None:
        """Make one joint move against its goal from here on."""
        self._mirrors.pop(joint, None)
        if on:
            here = self.goal if self.powered[joint] else self.angles
            self._mirrors[joint] = float(here[joint])

    def _true_goal(self) -> Floats:
        goal = self.goal.copy()
        for joint, angle in self._mirrors.items():
            goal[joint] = 2 * angle - goal[joint]
        return goal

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
