"""The main job from Python, in one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...controller.motion.reacher import Reacher, check_tolerance
from ...controller.policy import load_policy
from .plan import choose_arm
from .ports import open_port
from .session import recorded_loop


@contextmanager
def reaching(
    policy: str | Path,
    port: str,
    arm: str | Path | None = None,
    *,
    tolerance: float | None = None,
    record: str | Path | None = None,
) -> Iterator[Reacher]:
    """`armlet run` from Python: enable the arm on `port` and yield a Reacher. It does not ask."""
    model = load_policy(policy)
    spec = choose_arm(model, arm, port)
    check_tolerance(spec, tolerance)
    with (
        open_port(port, spec) as (driven, _),
        recorded_loop(driven, record, port=port, policy=str(policy)) as loop,
    ):
        yield Reacher(loop, model, tolerance)
