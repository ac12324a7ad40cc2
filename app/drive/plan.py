"""A run as `armlet run` is asked for it, with all checked that can be without the arm."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Self

from ...controller.arm import Arm
from ...controller.description.arm_file import built_in_arms, load_arm
from ...controller.description.spec import ArmSpec, Point
from ...controller.errors import InputError
from ...controller.motion.reacher import check_tolerance
from ...controller.planning.aiming import Aimer
from ...controller.planning.job import Place, checked_job
from ...controller.policy import (
    OnnxPolicy,
    chain_difference,
    load_policy,
    require_poses,
    turns_tool,
)
from ...controller.targets.file import read_targets
from ...controller.targets.target import MAX_WAIT, Target, check_dwell
from .consent import SIMULATED_PORTS
from .outputs import require_new
from .session import new_recording_path

STREAM = "-"

Source = Literal["list", "stream", "panel"]


def choose_arm(policy: OnnxPolicy, arm: str | Path | None, port: str) -> ArmSpec:
    """The arm to drive, checked against `policy`. Only a simulated port has a default."""
    if arm is not None:
        spec = load_arm(arm)
    elif port not in SIMULATED_PORTS:
        raise InputError(
            f"Port {port} is not one of {', '.join(SIMULATED_PORTS)}, so it needs a calibrated arm "
            "file as --arm. Make one with `armlet new` and `armlet calibrate`, or `armlet mock`."
        )
    elif policy.source in built_in_arms():
        built_in = load_arm(policy.source)
        spec = policy.arm if chain_difference(policy.arm, built_in) else built_in
    else:
        spec = policy.arm
    policy.require_fit(spec)
    return spec


@dataclass(frozen=True)
class Pacing:
    """How a list of targets is worked through."""

    dwell: float = 0.0  # At each target that gives none, once it has settled [s].
    timeout: float | None = None  # For each move [s]. See `Attempt`.
    stop_on_miss: bool = False

    def __post_init__(self) -> None:
        check_dwell(self.dwell)
        if self.timeout is not None and not 0 < self.timeout <= MAX_WAIT:
            raise InputError(
                f"The time-out is above 0 and at most {MAX_WAIT:g} seconds, not {self.timeout:g}."
            )


@dataclass(frozen=True)
class Manner:
    """For each target that does not say otherwise. These are fields of `Target`."""

    tilt_deg: float | None = None
    turn_deg: float | None = None
    speed: float | None = None

    def given(self) -> dict[str, float]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def applied_to(self, target: Target) -> Target:
        missing = {
            key: value for key, value in self.given().items() if getattr(target, key) is None
        }
        return replace(target, **missing) if missing else target  # type: ignore[arg-type]


@dataclass(frozen=True)
class Plan:
    policy: OnnxPolicy
    spec: ArmSpec
    port: str
    job: list[Target]
    check: Callable[[Aimer], list[Target]]  # Makes the job from the rows as they were asked for.
    source: Source  # With "panel", a target is where its marker starts.
    tolerance: float
    pacing: Pacing
    panel_port: int | None
    dry_run: bool
    record: Path | None

    @classmethod
    def checked(
        cls,
        policy: str,
        port: str,
        arm: str | None,
        target: Point | None,
        targets: str | None,
        *,
        manner: Manner,
        tolerance: float | None,
        pacing: Pacing,
        panel_port: int | None,
        dry_run: bool,
        record: Path | None,
    ) -> Self:
        """From the options of `armlet run`. Raises InputError."""
        given = (target is not None) + (targets is not None)
        if given > 1 or (not given and panel_port is None):
            raise InputError("Give either --target X Y Z or --targets FILE, or steer with --ui.")
        if targets == STREAM and sys.stdin is None:  # The port would be opened in its place.
            raise InputError("--targets - reads standard input, which is closed.")
        steered = panel_port is not None and targets is None
        source: Source = "panel" if steered else "stream" if targets == STREAM else "list"
        if manner.given() and source != "list":
            raise InputError(
                f"--tilt, --turn and --speed are not for a {source}, which gives points."
            )
        model = load_policy(policy)
        spec = choose_arm(model, arm, port)
        tolerance = check_tolerance(spec, tolerance)
        asked, place = _asked(target, None if targets == STREAM else targets)
        if manner.given():
            asked = [manner.applied_to(row) for row in asked]
        if any(row.oriented and row.do == "reach" for row in asked):
            require_poses(model, spec)
        check = partial(checked_job, job=asked, place=place, turns=turns_tool(model, spec))
        job = asked and check(Aimer.of(spec, tolerance))
        if record := record or (None if dry_run else new_recording_path()):
            require_new(record)
        return cls(
            model, spec, port, job, check, source, tolerance, pacing, panel_port, dry_run, record
        )

    def fitted_to(self, arm: Arm) -> Self:
        """With the job checked again, if the open `arm` tells of other servos than its file."""
        if arm.spec == self.spec or not any(row.oriented or row.do == "line" for row in self.job):
            return self
        return replace(self, job=self.check(Aimer.of_arm(arm, self.tolerance)))


def _asked(target: Point | None, path: str | None) -> tuple[list[Target], Place]:
    if path is None:
        return [] if target is None else [Target(target)], lambda _: "Target"
    rows = read_targets(path)
    numbers = list(rows)
    return list(rows.values()), lambda row: f"{path}, line {numbers[row]}"
