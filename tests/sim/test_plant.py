"""A plant falls when limp, and stops, the table and its own links hold it up."""

from contextlib import closing

import numpy as np
import pytest
from bus_rig import bus_spec

from armlet.sim.mock.devices import make_device
from armlet.sim.mock.kit import Kit
from armlet.sim.physics.world import has_pybullet
from armlet.sim.plant import Plant

NOWHERE = np.full(3, 10.0)


@pytest.fixture(
    params=[
        ("batched", None),
        ("batched", Kit(5, 16)),
        ("pybullet", None),
        ("pybullet", Kit(12, 32)),
    ],
    ids=["batched-model", "batched-motors", "pybullet-model", "pybullet-motors"],
)
def plant(request):
    physics, kit = request.param
    if physics == "pybullet" and not has_pybullet():
        pytest.skip("PyBullet is not installed")
    with closing(Plant(bus_spec("feetech"), physics)) as plant:
        if kit:
            make_device(plant, kit)  # Which fits its motors to the plant.
        plant.advance(0.0)
        yield plant


def lead(plant, start, end, seconds=3.0):
    """Power the arm at `start`, and move its goal evenly to `end`."""
    plant.place(np.array(start, dtype=float))
    plant.powered[:] = True
    for share in np.linspace(0, 1, 61):
        plant.goal = start + share * np.subtract(end, start)
        plant.advance(share * seconds)
    plant.advance(seconds + 1)


def lowest_gap(plant):
    shapes = plant.simulator.shapes
    return shapes.gaps(plant.simulator.frames)[0, shapes.table_gaps].min()


def test_a_fresh_plant_lies_still(plant):
    plant.advance(60.0)
    assert plant.angles == pytest.approx(plant.spec.rest, abs=1e-9)


def test_a_hand_holds_the_arm_until_it_lets_go(plant):
    home = plant.spec.column("home")
    plant.place(home)
    plant.advance(5.0)
    assert plant.angles == pytest.approx(home, abs=1e-9)
    plant.let_go()
    plant.advance(6.5)
    assert plant.contacts(NOWHERE).table[0]
    assert lowest_gap(plant) == pytest.approx(0, abs=0.004)


def test_the_arm_falls_when_torque_goes_off_and_comes_to_rest(plant):
    home = plant.spec.column("home")
    lead(plant, home, home)
    assert plant.tip[2] > 0.1
    plant.powered[:] = False
    plant.advance(10.0)
    fallen = plant.angles.copy()
    plant.advance(100.0)
    assert plant.tip[2] < 0.02
    assert plant.angles == pytest.approx(fallen, abs=1e-3)


def test_the_rest_pose_is_not_pushed_apart_and_can_be_left(plant):
    rest = plant.spec.rest
    assert plant.simulator.shapes.clearance(plant.simulator.frames)[0] < 0
    plant.let_go()
    plant.advance(0.5)
    assert plant.angles == pytest.approx(rest, abs=0.02)
    unfolded = rest + np.array([0, 0.8, -1.2, -0.6, 0])
    lead(plant, rest, unfolded)
    assert plant.angles == pytest.approx(unfolded, abs=0.12)
    assert not any(kind[0] for kind in plant.contacts(NOWHERE))


def test_an_overlap_at_placing_is_tolerated(plant):
    buried = np.array([0, 0.5, 0.5, 0.3, 0])
    plant.place(buried)
    depth = lowest_gap(plant)
    assert depth < -0.03
    lead(plant, buried, buried)
    assert lowest_gap(plant) == pytest.approx(depth, abs=0.002)


def test_the_table_holds_up_a_powered_arm_and_takes_its_load(plant):
    lead(plant, [0, 0, 0, 0, 0], [0, 0.95, 0, 0, 0])
    assert plant.contacts(NOWHERE).table[0]
    assert lowest_gap(plant) > -0.004
    assert plant.angles[1] < plant.goal[1] - 0.05
    assert plant.load()[1] > 0.1


def test_the_arm_holds_up_its_own_links(plant):
    lead(plant, [0, -1.0, 0.5, 1.6, 0], [0, -1.0, 2.0, 1.6, 0])
    assert plant.contacts(NOWHERE).itself[0]
    assert plant.angles[2] < plant.supports.stops[1, 2] - 0.05


@pytest.mark.parametrize("way", [-1, 1])
def test_a_stop_lies_past_the_limit_so_that_passing_it_shows(plant, way):
    lead(plant, [way * 1.5, 0, 0, 0, 0], [way * 2.5, 0, 0, 0, 0])
    assert way * plant.angles[0] == pytest.approx(plant.spec.joints[0].upper + 0.14, abs=1e-3)
    assert way * plant.load()[0] > 0.9
