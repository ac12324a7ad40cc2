"""The `Arm` interface straight on a simulator, with no wire between."""

import numpy as np

from ..controller.arm import Reading
from ..controller.arrays import Flags, Ints
from ..controller.clock import Clock, VirtualClock
from ..controller.description.spec import ArmSpec
from ..controller.safety.limits import JointLimits
from .plant import Plant


class SimArm:
    """An arm described by `spec`, moving `plant`. See `Arm` for each method."""

    def __init__(self, spec: ArmSpec, plant: Plant, clock: Clock | None = None) -> None:
        self.spec, self.plant = spec, plant
        self.clock = clock or VirtualClock()
        self._limits = JointLimits(spec)

    def _current(self) -> Plant:
        self.plant.advance(self.clock.now())
        return self.plant

    def read(self) -> Reading:
        plant = self._current()
        angles, enabled = plant.encoders(), bool(plant.powered.all())
        setpoint = plant.goal if enabled else angles
        return Reading(self.clock.now(), angles, setpoint, enabled, plant.load())

    def enable(self) -> None:
        plant = self._current()
        if not plant.powered.all():
            plant.goal = plant.encoders()
            plant.powered[:] = True

    def step(self, action: Ints, size: float) -> None:
        plant = self._current()
        goal = self._limits.stepped(plant.goal, plant.angles, action, size)
        if plant.powered.all():
            plant.goal = goal

    def hold(self, *, relax: bool | Flags = False) -> None:
        plant = self._current()
        if np.any(relax):
            plant.goal = np.where(relax, plant.encoders(), plant.goal)

    def weaken(self, joints: Flags) -> None:
        """The servo model has no torque cap."""

    def release(self) -> None:
        self._current().powered[:] = False

    def close(self) -> None:
        self.plant.close()
