"""Registers armlet's tasks with Gymnasium: `gymnasium.make("armlet.sim.envs:armlet/Reach-v0")`."""

import gymnasium

gymnasium.register(
    "armlet/Reach-v0",
    entry_point=f"{__package__}.tasks.reach:ReachEnv",
    vector_entry_point=f"{__package__}.tasks.reach:ReachVectorEnv",
)
gymnasium.register(
    "armlet/Worm-v0", entry_point=f"{__package__}.tasks.worm:WormEnv", max_episode_steps=200
)
