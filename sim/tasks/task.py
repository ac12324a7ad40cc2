"""What an `ArmVectorEnv` asks of the work that its arms are set."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ...controller.arrays import Flags, Floats, Ints


class Moved(NamedTuple):
    """Where a tick left each arm, and what it met. Arms lie along the first axis."""

    angles: Floats  # As a policy sees them [rad].
    frames: Floats  # `Chain.frames` of those.
    strained: Floats  # How much further from home the joints went; 1 per joint, home to limit.
    crashed: Flags  # A link touched the table, another link or a keep-out box.
    body: Flags  # A link other than the tool's touched the target.
    blocked: Flags  # The guard had to keep the arm off something.
    move: Ints | None = None  # What each joint was sent: −1, 0 or 1.


class Task(Protocol):
    """Draws goals, shows them, rewards and ends, for many arms at once."""

    target: Floats  # Where each tip is wanted [m], shape (arms, 3).
    bound: Floats  # The greatest size of each value that `observe` gives.

    @property
    def distance(self) -> Floats:
        """How far each arm has to go [m], which sets its step."""

    def use_joints(self, free: Flags | None, rng: np.random.Generator) -> None:
        """From now on, draw goals that the `free` joints can meet. None is all of them."""

    def begin(self, rows: Ints, angles: Floats, rng: np.random.Generator) -> None:
        """Draw a goal for each of the arms `rows`, which stand at `angles` [rad]."""

    def obstructs(self, frames: Floats) -> Flags:
        """Which arms may not go on to `frames`, for obstacles that only the task knows."""

    def observe(self) -> Floats:
        """What follows the angles in each arm's observation."""

    def judge(self, moved: Moved) -> tuple[Floats, Flags, Flags]:
        """Each arm's reward, whether its episode is over, and whether it succeeded."""

    def state(self) -> dict[str, Any]:
        """The arrays that `restore` needs to go on with the same episodes."""

    def restore(self, state: dict[str, Any]) -> None: ...
