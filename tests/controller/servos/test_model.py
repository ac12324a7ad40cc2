from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from armlet.controller.description.arm_file import load_arm
from armlet.controller.servos.model import SUBSTEP, Figures, Servos
from armlet.sim.physics.servo_draws import ideal_servos
from armlet.sim.plant import Plant


@pytest.fixture
def servos(desk7):
    def build(**figures):
        ideal = Figures.of(ideal_servos(desk7))
        return Servos(replace(ideal, **{k: np.full(7, v) for k, v in figures.items()}), np.zeros(7))

    return build


def response(servos, goal, seconds):
    return np.array([servos.advance(np.full(7, goal))[0] for _ in range(round(seconds / SUBSTEP))])


def test_delay(servos):
    assert response(servos(delay=0.035), 1.0, 0.06) == pytest.approx([0, 0, 0, 0.5, 1, 1], abs=1e-6)


def test_lag(servos):
    assert response(servos(lag=0.1), 1.0, 0.1)[-1] == pytest.approx(1 - np.exp(-1))


def test_the_ramp_keeps_to_its_limits_and_brakes_in_time(servos):
    path = response(servos(acceleration=10.0, speed=2.0), 1.0, 1.0)
    assert np.diff(path).max() == pytest.approx(2.0 * SUBSTEP)
    assert np.abs(np.diff(path, 2)).max() <= 10.0 * SUBSTEP**2 * 1.001
    assert path.max() == pytest.approx(1.0, abs=1e-3)


@pytest.mark.parametrize("figure", [{"backlash": 0.02}, {"dead_band": 0.01}])
def test_play_leaves_the_output_short_from_either_side(servos, figure):
    loose = servos(**figure)
    assert response(loose, 0.1, 0.05)[-1] == pytest.approx(0.09)
    assert response(loose, 0.0, 0.05)[-1] == pytest.approx(0.01)


def test_a_load_sags_and_takes_up_the_backlash(servos):
    loaded = servos(sag=0.03, backlash=0.02, torque=2.0)
    loaded.bear(np.full(7, -1.0))
    assert response(loaded, 0.0, 0.05)[-1] == pytest.approx(-0.04)


def test_encoders_count_in_whole_steps(desk7):
    counts = Figures.of(desk7).encode(np.linspace(0, 1, 7), np.random.default_rng(0)) * 2048 / np.pi
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)


@pytest.mark.parametrize("arm", ["desk7", "iiwa"])
def test_both_simulators_give_the_same_step_response(arm):
    pytest.importorskip("pybullet")
    spec, paths = load_arm(arm), []
    for physics in ("batched", "pybullet"):
        with closing(Plant(spec, physics)) as plant:
            plant.place(spec.column("home"))
            plant.powered[:] = True
            plant.advance(-1.0)
            plant.advance(0.0)
            plant.goal = plant.goal + 0.04
            paths.append([plant.advance(tick * 0.02) or plant.angles for tick in range(40)])
    assert np.ptp(paths[0], axis=0).min() > 0.02
    np.testing.assert_allclose(*paths, atol=3e-4)
