"""One simulated arm in continuous time: what a simulated `Arm` or a mock device is wired to."""

from typing import Literal

import numpy as np

from ..controller.arrays import Floats
from ..controller.description.spec import ArmSpec
from ..controller.servos.model import SUBSTEP
from .physics.batched import BatchedSimulator, Contacts
from .physics.bullet import BulletSimulator
from .physics.drives import Demand, Drive, ModelDrive
from .physics.supports import Supports
from .physics.world import has_pybullet

Physics = Literal["batched", "pybullet"]
SIMULATORS = {"batched": BatchedSimulator, "pybullet": BulletSimulator}

WEIGH_EVERY = 5  # Substeps between updates of the gravity load.
AT_REST = 1e-6  # A limp arm that moves less in a substep has stopped falling [rad].
HELD_BACK = 0.005  # PyBullet lags by more only at a keep-out box or a torque limit [rad].


def best_physics() -> Physics:
    return "pybullet" if has_pybullet() else "batched"


class Plant:
    """Servos, encoders and links of the true arm, which may differ from the host's arm file.

    It starts limp and still in the rest pose. A joint that loses its torque falls against its gear
    friction, until a stop, the table or the arm itself holds it; those hold powered joints too.
    Callers set the public arrays, shape (N,), between `advance` calls.
    """

    ROOM_TEMPERATURE = 30.0  # [°C]

    def __init__(self, spec: ArmSpec, physics: Physics | None = None, seed: int = 0) -> None:
        self.spec = spec
        self.simulator = SIMULATORS[physics or best_physics()](spec)
        self.simulator.disable_table()
        self.supports = Supports(self.simulator.shapes)
        self.drive: Drive = ModelDrive(spec, self.simulator.servos)
        self.rng = np.random.default_rng(seed)
        count = len(spec.joints)
        self.goal = spec.rest  # [rad]
        self.powered = np.zeros(count, dtype=bool)
        self.jammed = np.zeros(count, dtype=bool)  # Stuck where they are, and pushing if powered.
        self.temperature = np.full(count, self.ROOM_TEMPERATURE)
        self.voltage = self.nominal_voltage = float(np.mean(spec.driver.voltage))  # [V]
        self.odd_temperatures: dict[int, float] = {}  # Read by a joint in place of the truth [°C].
        self.odd_voltage: float | None = None  # Read in place of the truth [V].
        self.slip = np.zeros(count)  # Added to what each encoder reads [rad].
        self.blind = np.zeros(count, dtype=bool)  # The encoder gives no reading, and says so.
        self.estop = False  # The button is pressed.
        self._frozen: dict[int, float] = {}  # The reading that a joint's encoder repeats.
        self._mirrors: dict[int, float] = {}  # The angle about which a joint moves backwards.
        self._start: float | None = None
        self._substeps = 0
        self._rigid_bodies = isinstance(self.simulator, BulletSimulator)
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
        """Put the arm at rest at `angles` [rad], as a hand would.

        The hand holds each limp joint there until its torque comes on, or until `let_go`.
        """
        self.goal = np.array(angles, dtype=float)
        self._pose = self.goal.copy()  # The simulator follows this.
        self._in_hand = ~self.powered
        self.simulator.place(self._pose)
        self.supports.place(self._pose)
        self.drive.place(self._pose, self._gravity())

    def let_go(self) -> None:
        """Take the hand away, so that limp joints fall."""
        self._in_hand[:] = False

    def fit(self, drive: Drive) -> None:
        """Have `drive` turn the joints, in place of the arm file's servo model."""
        self.drive = drive
        drive.place(self._pose, self._gravity())

    def advance(self, now: float) -> None:
        """Catch up with the clock [s], in whole substeps."""
        if self._start is None:
            self._start = now
        self._in_hand &= ~self.powered
        due = int((now - self._start) / SUBSTEP + 1e-6)
        if due <= self._substeps:
            return
        demand = self._demand(self._true_goal())
        limp = not self.powered.any()
        while self._substeps < due:
            since_weighed = self._substeps % WEIGH_EVERY
            if since_weighed == 0 or limp:
                self.drive.bear(self._gravity())
            longest = 1 if self._rigid_bodies else self.drive.longest_step(demand)
            substeps = min(due - self._substeps, WEIGH_EVERY - since_weighed, longest)
            move = self._step(demand, substeps)
            self._substeps += substeps
            if limp and np.abs(move).max() < AT_REST:
                self._substeps = due

    def _demand(self, goal: Floats) -> Demand:
        pinned = self.jammed | (self._in_hand & ~self.powered)
        return Demand(goal, self.powered, pinned, self.voltage)

    def _gravity(self) -> Floats:
        return self.simulator.chain.gravity_torque(self.simulator.frames)[0]

    def _step(self, demand: Demand, substeps: int) -> Floats:
        """Move the arm, and return how far the gears turned [rad]."""
        free = ~demand.pinned
        response = self.drive.respond(self._pose, demand, substeps)
        gear_move = response.move() * free
        link_move = self.drive.through_backlash(gear_move) * free
        if not self.supports.permit(self._pose, link_move):
            response = response._replace(compliance=response.compliance * free)
            gear_move = link_move = self.supports.resolve(self._pose, response)
        self._pose = self._pose + link_move
        self.simulator.follow(self._pose[None])
        if self._rigid_bodies:
            if demand.pinned.any():
                self.simulator.pin(self._pose, demand.pinned)
            held_back = np.abs(self.angles - self._pose) > HELD_BACK
            self._pose = np.where(held_back, self.angles, self._pose)
        self.drive.commit(self._pose, gear_move, link_move, demand)
        return gear_move

    def encoders(self) -> Floats:
        """One noisy, quantised reading of the angles [rad]."""
        angles = self.simulator.servos.figures.encode(self.angles + self.slip, self.rng)
        for joint, angle in self._frozen.items():
            angles[joint] = angle
        return angles

    def thermometers(self) -> list[float]:
        """One reading of each servo's temperature [°C]."""
        true = enumerate(self.temperature.tolist())
        return [self.odd_temperatures.get(joint, celsius) for joint, celsius in true]

    def voltmeter(self) -> float:
        """One reading of the supply [V]."""
        return self.voltage if self.odd_voltage is None else self.odd_voltage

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
        """Signed share of its greatest effort that each servo exerts."""
        return self.drive.load(self.angles, self._demand(self.goal))

    def contacts(self, target: Floats) -> Contacts:
        """What the arm touches now; each field has shape (1,)."""
        found = self.simulator.contacts(target[None])
        # PyBullet's shapes are slimmer than those that bear, so it may see a gap there.
        return found._replace(
            table=found.table | self.supports.on_table,
            itself=found.itself | self.supports.on_itself,
        )

    def close(self) -> None:
        self.simulator.close()
