from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from msgspec.structs import replace

from armlet.controller.description.spec import KeepOut
from armlet.sim.plant import SIMULATORS, has_pybullet
from armlet.sim.tasks.reach import ReachVectorEnv

ID = "armlet.sim.envs:armlet/Reach-v0"
SIMS = ["batched", *["pybullet"] * has_pybullet()]
STAY = np.ones((1, 7), dtype=int)


def placed(sim, angles, target, **settings):
    """A one-arm task at `angles`, whose target is a function of the arm's frames."""
    env = ReachVectorEnv(1, sim=sim, **settings)
    env.reset(seed=0)
    env.setpoint[:] = angles
    env.simulator.place(env.setpoint)
    env.task.target[:] = (1, 1, 1)
    env.advance(STAY)
    env.task.target[:] = target(env.chain, env.chain.frames(np.array(angles)))
    return env


@pytest.mark.parametrize("sim", SIMS)
def test_gymnasium_accepts_it(sim):
    with closing(gymnasium.make(ID, sim=sim)) as env:
        check_env(env.unwrapped, skip_render_check=True)
        assert env.observation_space.shape == (10,)
        assert env.action_space == gymnasium.spaces.MultiDiscrete([3] * 7)


@pytest.mark.parametrize("servos", ["ideal", "modelled", "randomised"])
def test_a_time_out_truncates_and_keeps_the_last_observation(servos):
    env = gymnasium.make_vec(ID, 3, arm="so101", servos=servos)
    first, _ = env.reset(seed=1)
    for _ in range(100):
        observation, _, terminated, truncated, info = env.step(np.ones((3, 5), dtype=int))
    assert truncated.all()
    assert not terminated.any()
    np.testing.assert_array_equal(info["final_obs"][:, 5:], first[:, 5:])
    assert (observation[:, 5:] != first[:, 5:]).all()


@pytest.mark.parametrize("sim", SIMS)
def test_each_ending_has_its_reward(sim, desk7):
    home, sunk = desk7.column("home"), [0, 1.5, 0, 1.0, 0, 0, 0]
    for angles, target, ending in [
        (home, lambda chain, frames: chain.tip_of(frames), "hit"),
        (home, lambda chain, frames: chain.origins(frames)[:, 3], "body"),
        (sunk, lambda *_: (0, 0.3, 0.3), "table"),
    ]:
        steps = []
        with closing(
            placed(sim, angles, target, reward=lambda s, to=steps: to.append(s) or s.after)
        ) as env:
            assert env.advance(STAY)[2][0]
        assert [name for name in ("hit", "body", "table") if getattr(steps[-1], name)] == [ending]
        level = steps[-1]._replace(before=steps[-1].after, turned=0)
        assert np.sign(ReachVectorEnv().task.reward(level)) == (1 if ending == "hit" else -1)


def test_getting_closer_pays(desk7):
    env = placed("batched", desk7.column("home"), lambda *_: (0.2, 0.15, 0.2))
    env.advance(STAY)
    towards, away = (env.advance(STAY + way * np.eye(7, dtype=int)[0])[1][0] for way in (1, -1))
    assert towards > 0 > away


def test_training_sees_the_guard(desk7):
    env = placed("batched", desk7.column("home"), lambda *_: (0, 0.3, 0.3))
    for _ in range(60):
        _, reward, terminated, *_ = env.advance(STAY + np.eye(7, dtype=int)[1])
        assert not terminated
    assert 0 < env.chain.tip(env.setpoint)[0, 2] < 0.02
    assert reward < -5


@pytest.mark.parametrize("sim", SIMS)
def test_both_simulators_see_boxes_and_the_arm_itself(sim, desk7):
    spec = replace(desk7, keep_out=(KeepOut((0.2, -0.05, 0.0), (0.3, 0.05, 0.25)),))
    with closing(SIMULATORS[sim](spec, 3)) as arms:
        arms.place(np.array([desk7.column("home"), [1, 0, 0, 0, 0, 0, 0], [1, 0, 0, 2.9, 0, 1, 0]]))
        touches = arms.contacts(np.ones((3, 3)))
    assert touches.keep_out.tolist() == [True, False, False]
    assert touches.itself.tolist() == [False, False, True]


def test_stable_baselines3_trains_on_it_unchanged():
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", gymnasium.make(ID), n_steps=128, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    assert model.learn(256).num_timesteps == 256
    assert (model.policy.parameters_to_vector() != before).any()


@pytest.mark.parametrize("first", [1, 2, 3])
def test_a_subset_of_a_folded_arm_starts_clear_with_the_other_joints_at_home(first):
    env = ReachVectorEnv(200, "so101", free=range(first, 5))
    angles = env.reset(seed=0)[0][:, :5]
    assert np.allclose(angles[:, :first], env.arm.column("home")[:first])
    assert env.shapes.clearance(env.chain.frames(angles)).min() > 0
