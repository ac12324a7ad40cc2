"""`identify`: wiggle the joints, or read a log, and fit the servo model to the motion."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from ...controller.arm import STAY
from ...controller.arrays import Floats, Ints
from ...controller.description.arm_file import edit_arm
from ...controller.description.spec import ArmSpec, Coordinate
from ...controller.errors import ArmletError, InputError
from ...controller.files import read_text
from ...controller.geometry.kinematics import GRAVITY, Chain
from ...controller.loop import Loop
from ...controller.recording.reader import load_recording
from ...controller.recording.recorder import TickMessage
from ...controller.servos.fit import RANGES, MotionLog, fit, predict
from ...controller.servos.model import Figures

WIGGLE_TIME = 45.0  # [s]
AMPLITUDE = 0.15  # Each joint keeps within this of home [rad].
STEP_SHARES = (1.0, 1.0, 0.5, 0.25)  # Steps of several sizes tell a ramp from a delay.
HELD_OUT = 0.2  # The last share of a log, kept from the fit to judge it.
MIN_SAMPLES, MIN_TRAVEL = 100, 0.05  # Less than this says nothing of a servo [–, rad].
MIN_LOAD = 0.05  # A joint that bears less of its stall torque than this shows no sag.
MAX_TIME = 120.0  # Only the start of a longer log is used [s].
MAX_LOG_BYTES = 100_000_000


@dataclass(frozen=True)
class Identified:
    """Fitted figures and root-mean-square errors [rad] on motion that was not fitted, per joint."""

    figures: Figures
    error: Floats
    unmodelled_error: Floats  # Of assuming that position equals the goal.


def wiggle(loop: Loop) -> list[TickMessage]:
    """Go to the home pose, then make short random moves of every joint around it."""
    spec, rng = loop.spec, np.random.default_rng(0)
    home = spec.column("home")
    if not loop.move_to(home, speed=spec.control.max_step * spec.control.rate) and (
        np.abs(loop.reading.setpoint - home).max() > AMPLITUDE
    ):
        raise ArmletError(
            "The way to the home pose is blocked. Bring the arm nearer: `armlet jog`."
        )
    loop.wait(0.5)
    ticks: list[TickMessage] = []

    def run(action: Ints, size: float, seconds: float) -> None:
        for _ in range(max(round(seconds / spec.period), 1)):
            ticks.append(TickMessage.of(loop.tick(lambda _: (action, size))))

    run(loop.stay, 0.0, 0.2)
    while len(ticks) * spec.period < WIGGLE_TIME:
        size, seconds = spec.control.max_step * rng.choice(STEP_SHARES), rng.uniform(0.03, 0.17)
        travel = size * max(round(seconds / spec.period), 1)
        offset, way = loop.reading.setpoint - home, rng.choice([-1, 1], len(home))
        way = np.where(np.abs(offset + way * travel) > AMPLITUDE, -np.sign(offset).astype(int), way)
        run(STAY + way, size, seconds)
        run(loop.stay, 0.0, rng.uniform(0.0, 0.3))
    return ticks


def motion_of(spec: ArmSpec, ticks: list[TickMessage]) -> MotionLog:
    """The motion in a run's ticks. Each reading shows the setpoint that the tick before set."""
    ticks = [tick for tick in ticks if tick.fault is None]
    if len(ticks) < MIN_SAMPLES:
        raise InputError(
            f"A fit needs {MIN_SAMPLES} ticks or more; the recording has {len(ticks)}."
        )
    goals = np.array([tick.setpoint for tick in ticks], dtype=float)
    aims = goals + [tick.feedforward or [0.0] * len(spec.joints) for tick in ticks]
    angles = np.array([tick.angles for tick in ticks], dtype=float)
    times = np.array([tick.sample_time for tick in ticks])
    sent = np.array([times[0], *(tick.time for tick in ticks[:-1])])
    chain = Chain(spec)
    return MotionLog(sent, aims, chain.gravity_torque(chain.frames(goals)), times, angles)


class _BamEntry(msgspec.Struct):
    timestamp: float
    position: Coordinate
    goal_position: Coordinate
    torque_enable: bool = True


class _BamLog(msgspec.Struct):
    """One servo swinging a pendulum, as Rhoban's BAM records it."""

    mass: Coordinate
    length: Coordinate
    entries: Annotated[list[_BamEntry], msgspec.Meta(min_length=MIN_SAMPLES)]


def load_motion(path: Path, spec: ArmSpec) -> MotionLog:
    """Read a recording of `spec`'s joints, or a BAM log (.json) of a single servo."""
    if path.suffix.lower() != ".json":
        recording = load_recording(path)
        if recording.spec.names != spec.names:
            raise InputError(f"{path} records the joints of {recording.spec.name}, not this arm's.")
        return motion_of(spec, recording.ticks)
    try:
        log = msgspec.json.decode(read_text(path, "servo log", MAX_LOG_BYTES), type=_BamLog)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a BAM servo log: {error}") from error
    rows = np.array([msgspec.structs.astuple(entry) for entry in log.entries])
    if not rows[:, 3].all() or (np.diff(rows[:, 0]) < 0).any():
        raise InputError(f"{path} must have torque on throughout, and timestamps that rise.")
    times, angles, goals = rows[:, 0], rows[:, 1:2], rows[:, 2:3]
    return MotionLog(times, goals, -log.mass * GRAVITY * log.length * np.sin(goals), times, angles)


def require_same_servos(check: MotionLog | None, count: int) -> None:
    if check and check.angles.shape[1] != count:
        raise InputError("The log to check against must cover the same servos as the one to fit.")


def identify(spec: ArmSpec, motion: MotionLog, check: MotionLog | None = None) -> Identified:
    """Fit `motion`, and judge the fit on `check` or else on the end of `motion`, left unfitted."""
    base = Figures.of(spec)
    if motion.angles.shape[1] != len(spec.joints):
        base = Figures(*(getattr(base, field.name)[:1] for field in fields(base)))
    require_same_servos(check, motion.angles.shape[1])
    motion, check = _opening(motion), check and _opening(check)
    used = np.arange(len(motion.times)) < (1 if check else 1 - HELD_OUT) * len(motion.times)
    if (idle := np.ptp(motion.angles[used], axis=0) < MIN_TRAVEL).any():
        raise InputError(
            f"Joint {spec.names[idle.argmax()]} moved under {MIN_TRAVEL} rad, too little to fit."
        )
    figures = fit(base, motion, used)
    if motion.angles.shape[1] == len(spec.joints):
        # A sag fitted to noise would widen what the supervisor puts up with.
        loaded = np.abs(motion.torques).max(axis=0) >= MIN_LOAD * base.torque
        figures = replace(figures, sag=np.where(loaded, figures.sag, base.sag))
    judged, rows = (check, slice(None)) if check else (motion, ~used)

    def error(guess: Floats) -> Floats:
        return np.sqrt(np.mean((guess - judged.angles)[rows] ** 2, axis=0))

    return Identified(figures, error(predict(figures, judged)), error(judged.unmodelled()))


def _opening(motion: MotionLog) -> MotionLog:
    kept = motion.times < motion.times[0] + MAX_TIME
    return MotionLog(*(part[kept] for part in vars(motion).values()))


def fitted_spec(spec: ArmSpec, found: Identified) -> ArmSpec:
    """`spec` with the fitted figures. A single servo's go to every joint."""
    figures = {}
    for key in RANGES:
        values = tuple(float(f"{value:.3g}") for value in getattr(found.figures, key).round(5))
        figures[key] = values if len(values) > 1 else values[0]
    return msgspec.structs.replace(spec, servo=msgspec.structs.replace(spec.servo, **figures))


def save_figures(path: Path, spec: ArmSpec) -> None:
    """Write the fitted figures of `spec` into the arm file's [servo] table, keeping comments."""
    with edit_arm(path) as document:
        table = document.setdefault("servo", {})
        for key in RANGES:
            table[key] = getattr(spec.servo, key)
