from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from armlet.controller.description.spec import KeepOut
from armlet.sim.physics.bullet import BulletSimulator
from armlet.sim.plant import Plant

pytest.importorskip("pybullet")

NOWHERE = np.full((1, 3), 1e3)
ABOVE = np.array([0, 1.0, 0, 0.6, 0, 0.1, 0])
PRESSING = np.array([0, 1.7, 0, 0.6, 0, 0.1, 0])
SLAB = KeepOut((0.25, -0.1, 0.0), (0.5, 0.1, 0.05))
both_obstacles = pytest.mark.parametrize(("boxes", "kind"), [((), "table"), ((SLAB,), "keep_out")])


@both_obstacles
def test_every_tick_of_pressing_is_a_contact(desk7, boxes, kind):
    with closing(BulletSimulator(replace(desk7, keep_out=boxes))) as simulator:
        simulator.place(ABOVE)
        assert not getattr(simulator.contacts(NOWHERE), kind)[0]
        simulator.advance(PRESSING[None], 100)
        for _ in range(44):
            simulator.advance(PRESSING[None], 5)
            assert getattr(simulator.contacts(NOWHERE), kind)[0]


@both_obstacles
def test_a_plant_sees_it_too(desk7, boxes, kind):
    with closing(Plant(replace(desk7, keep_out=boxes), "pybullet")) as plant:
        plant.place(ABOVE)
        plant.powered[:] = True
        plant.advance(0.0)
        plant.goal = PRESSING
        for tick in range(44):
            plant.advance(1 + tick * 0.05)
            assert getattr(plant.contacts(NOWHERE[0]), kind)[0]
