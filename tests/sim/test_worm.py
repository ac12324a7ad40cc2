from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from armlet.app.train.learning import LearnSettings, learn
from armlet.sim.tasks.worm import PERIOD, TOUCH, WormEnv

pytest.importorskip("pybullet")
STRAIGHT = np.float32([0] * 6 + [1] * 3)


@pytest.fixture
def worm():
    with closing(WormEnv()) as env:
        env.reset(seed=0)
        yield env


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_is_a_gymnasium_task_of_unitys_sizes(worm):
    check_env(worm, skip_render_check=True)
    assert (worm.observation_space.shape, worm.action_space.shape) == ((64,), (9,))


def test_a_seed_and_actions_decide_an_episode_whatever_came_before(worm):
    def episode(seed):
        worm.reset(seed=seed)
        return [worm.step(row)[0] for row in np.random.default_rng(0).uniform(-1, 1, (40, 9))]

    first, _, again = episode(1), episode(2), episode(1)
    np.testing.assert_array_equal(first, again)


def test_lying_still_earns_nothing_and_times_out_after_20_seconds():
    with closing(gymnasium.make("armlet/Worm-v0")) as worm:
        worm.reset(seed=0)
        steps = [worm.step(STRAIGHT) for _ in range(round(20 / PERIOD))]
    assert [step[3] for step in steps] == [False] * 199 + [True]
    assert abs(sum(step[1] for step in steps)) < 0.01
    assert not steps[-1][4]["is_success"]
    assert steps[-1][0][12:40:7].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(("strength", "lifted"), [(1, True), (-0.95, False)])
def test_only_a_strong_joint_lifts_the_tail(worm, strength, lifted):
    for _ in range(10):
        observation = worm.step(np.float32([0, 0, 0, 0, 0.9, 0, 1, 1, strength]))[0]
    assert (observation[56] > 0.3) == lifted
    assert observation[63] == pytest.approx((strength + 1) / 2)


def test_a_touch_pays_and_moves_the_target(worm):
    worm.target = np.array([0.9 * TOUCH, 0.0])
    observation, reward, terminated, truncated, info = worm.step(STRAIGHT)
    assert (terminated, truncated, info["is_success"]) == (False, True, True)
    assert reward == pytest.approx(1, abs=0.01)
    assert observation[9] >= 4


@pytest.mark.slow
def test_it_learns_to_crawl():
    result = learn(LearnSettings(env="armlet/Worm-v0", steps=60_000, episodes=20), Path("run"))
    assert result["success"] >= 0.3
