"""Stable-Baselines3 and SBX on the race's tasks, with the best settings found for each."""

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from armlet.controller.description.arm_file import load_arm
from armlet.policies.arm.environment import LearnerEnv, three_bins
from armlet.policies.arm.features import ReachFeatures
from armlet.sim.tasks.reach import ReachTask

REWARD_SCALE = 0.2  # To the size that their settings were tuned for.

ARM_SAC = {"envs": 16, "net": [128, 128], "gamma": 0.9, "learning_rate": 3e-3, "tau": 0.02}
ARM_SAC |= {"ent_coef": "auto_0.02", "batch_size": 256, "learning_starts": 2000}
ARM_PPO = {"envs": 16, "net": [128, 128], "gamma": 0.5, "learning_rate": 2e-3, "n_steps": 64}
ARM_PPO |= {"batch_size": 256, "n_epochs": 8, "gae_lambda": 0.7}
# With armlet's features, small and short-sighted learners are the quickest.
QUICK_SAC = {"envs": 64, "net": [64], "gamma": 0.5, "learning_rate": 1e-2, "learning_starts": 256}
QUICK_PPO = {"envs": 256, "net": [32], "gamma": 0.3, "learning_rate": 2e-2, "n_steps": 4}
QUICK_PPO |= {"batch_size": 1024, "n_epochs": 3}
GYM_SAC = {"envs": 4, "net": [64, 64, 64], "learning_rate": 6e-3, "tau": 0.1, "batch_size": 128}
GYM_SAC |= {"ent_coef": "auto_0.02", "learning_starts": 500, "normalise": True}
GYM_PPO = {"envs": 8, "net": [64, 64], "learning_rate": 1e-3, "n_steps": 128, "batch_size": 256}
GYM_PPO |= {"normalise": True}
SETTINGS = {
    "pybullet": (ARM_SAC, ARM_PPO),
    "batched": (ARM_SAC | QUICK_SAC, ARM_PPO | QUICK_PPO),
    "InvertedDoublePendulum-v4": (GYM_SAC | {"gamma": 0.99}, GYM_PPO | {"gamma": 0.99}),
    "Reacher-v4": (GYM_SAC | {"gamma": 0.95}, GYM_PPO | {"gamma": 0.95}),
}


class Arms(VecEnv):
    """The reach task in Stable-Baselines3's vector interface, showing `features`."""

    def __init__(self, task, features, continuous):
        self.task, self.features = task, features
        size = features(task.reset(seed=0)[0]).shape[1]
        actions = spaces.Box(-1, 1, (7,)) if continuous else task.single_action_space
        super().__init__(task.num_envs, spaces.Box(-np.inf, np.inf, (size,)), actions)

    def reset(self):
        return self.features(self.task.reset(seed=self._seeds[0])[0])

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observation, reward, terminated, truncated, info = self.task.step(self.actions)
        ended, count = np.flatnonzero(terminated | truncated), self.num_envs
        rows = self.features(
            np.concatenate([observation, info.get("final_obs", observation)[ended]])
        )
        infos = [{} for _ in range(count)]
        for arm, last in zip(ended, rows[count:], strict=True):
            infos[arm] = {"terminal_observation": last, "TimeLimit.truncated": truncated[arm]}
        return rows[:count], reward * REWARD_SCALE, terminated | truncated, infos

    def get_attr(self, *_):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = get_attr


def tip_and_error(chain):
    def features(observation):
        tip = chain.tip(observation[:, :7])
        return np.hstack([observation, tip, 3 * (observation[:, 7:] - tip)], dtype=np.float32)

    return features


def peer(name, task, seed, changes):
    """Returns (learn up to a number of steps, act greedily)."""
    torch.set_num_threads(1)
    library = __import__("sbx" if name.startswith("sbx") else "stable_baselines3")
    sac = name.endswith("sac")
    settings = SETTINGS[task][not sac]
    if (name, task) == ("sbx-sac", "batched"):
        settings = ARM_SAC | {"envs": 64}  # It is slower with the small network.
    settings = settings | changes
    count, arm = settings.pop("envs"), task in ("pybullet", "batched")
    if arm:
        spec = load_arm("iiwa")
        arms = LearnerEnv(ReachTask(spec, count, tolerance=0.02), count, spec, task)
        features = ReachFeatures(spec) if task == "batched" else tip_and_error(arms.chain)
        env = Arms(arms, features, continuous=sac)
    else:
        env, features = make_vec_env(task, count, seed), np.asarray
    if settings.pop("normalise", False):
        env = VecNormalize(env, gamma=settings["gamma"], norm_reward=not sac)
        features = env.normalize_obs
    network = {"net_arch": settings.pop("net")}
    algorithm = library.SAC if sac else library.PPO
    model = algorithm("MlpPolicy", env, policy_kwargs=network, seed=seed, **settings)

    def learn(until):
        if until > model.num_timesteps:
            model.learn(until - model.num_timesteps, reset_num_timesteps=False, log_interval=None)

    def act(observations):
        actions = model.predict(features(observations), deterministic=True)[0]
        return three_bins(actions) if arm and sac else actions

    return learn, act
