"""A learned table as text: its values, its policy, and one walk that follows it."""

from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from ...controller.arrays import AnyArray, Floats
from ...policies.gym.copies import Copies
from ...policies.gym.tabular import Tabular

WALK_STEPS = 100  # Shown at most.


def _grid(env: Any) -> tuple[AnyArray, str] | None:
    """A grid world's cells, lettered where no move is chosen, and an arrow for each action."""
    if isinstance(env, FrozenLakeEnv):
        letters = np.asarray(env.desc).astype(str)
        return np.where(np.isin(letters, ("H", "G")), letters, ""), "←↓→↑"
    if isinstance(env, CliffWalkingEnv):
        cells = np.full(env.shape, "")
        cells[-1, 1:] = [*"C" * (env.shape[1] - 2), "G"]
        return cells, "↑→↓←"
    return None


def _draw(cells: AnyArray, marks: AnyArray) -> list[str]:
    return [" ".join(row) for row in np.where(cells == "", marks.reshape(cells.shape), cells)]


def describe_table(learner: Tabular, players: Copies) -> str:
    """Sections that blank lines divide. States whose values never changed are left out."""
    grid, best = _grid(players.envs[0].unwrapped), learner.q.argmax(axis=1)
    names = np.array(list(grid[1]) if grid else [str(action) for action in learner.actions])
    width = max(9, *(len(name) + 1 for name in names))
    table = ["Q-table", "state" + "".join(f"{name:>{width}}" for name in [*names, "best"])]
    for state in np.flatnonzero(learner.q.any(axis=1)):
        values = "".join(f"{value:{width}.3f}" for value in learner.q[state])
        table.append(f"{state:5}{values}{names[best[state]]:>{width}}")

    states: list[int] = []

    def watch(observations: Floats) -> AnyArray:
        states.extend(learner.states(observations).tolist())
        return learner.act_greedily(observations)

    total = players.play(watch, 1, 0)[0][0]
    states.extend(learner.states(players.rows[:1]).tolist())
    moves = " ".join(f"{state} {names[best[state]]}" for state in states[:-1][:WALK_STEPS])
    walk = [
        f"One greedy walk: {len(states) - 1} steps, return {total:g}",
        f"{moves} {states[-1] if len(states) <= WALK_STEPS + 1 else '…'}",
    ]
    sections = [table, walk]
    if grid:
        sections.insert(1, ["Policy", *_draw(grid[0], names[best])])
        walk += _draw(grid[0], np.where(np.isin(np.arange(len(best)), states), names[best], "·"))
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"
