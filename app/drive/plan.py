"""A run as `armlet run` is asked for it, with all checked that can be without the arm."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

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
        job: list[Target] = []
        if target is not None:
            job = check_job(model, spec, tolerance, [Target(target)], lambda _: "Target", manner)
        elif targets is not None and targets != STREAM:
            job = load_job(model, spec, tolerance, targets, manner)
        if record := record or (None if dry_run else new_recording_path()):
            require_new(record)
        return cls(model, spec, port, job, source, tolerance, pacing, panel_port, dry_run, record)


def load_job(
    policy: OnnxPolicy, spec: ArmSpec, tolerance: float, path: str | Path, manner: Manner
) -> list[Target]:
    """Read a target list or a job, and check all of it. Raises InputError naming a line."""
    rows = read_targets(path)
    numbers = list(rows)
    job = list(rows.values())
    return check_job(
        policy, spec, tolerance, job, lambda row: f"{path}, line {numbers[row]}", manner
    )


def check_job(
    policy: OnnxPolicy,
    spec: ArmSpec,
    tolerance: float,
    job: list[Target],
    place: Place,
    manner: Manner,
) -> list[Target]:
    if manner.given():
        job = [manner.applied_to(target) for target in job]
    if any(target.oriented and target.do == "reach" for target in job):
        require_poses(policy, spec)
    return checked_job(Aimer.of(spec, tolerance), job, place, turns=turns_tool(policy, spec))
