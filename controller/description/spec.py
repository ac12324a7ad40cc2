"""What an arm file holds. Radians, metres, seconds and kilograms throughout."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, field

from ..arrays import Floats

FORMAT = 1
MAX_JOINTS = 32
MAX_KEEP_OUTS = 64

# Bounds lie far outside real use. They also turn away nan and inf, which TOML can spell.
Coordinate = Annotated[float, Meta(ge=-100, le=100)]
Length = Annotated[float, Meta(ge=0, le=100)]
Point = tuple[Coordinate, Coordinate, Coordinate]
Angle = Annotated[float, Meta(ge=-1e4, le=1e4)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Seconds = Annotated[float, Meta(ge=0, le=1)]
Play = Annotated[float, Meta(ge=0, le=0.5)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
DriverKind = Literal["pico", "feetech", "dynamixel"]

ORIGIN = (0.0, 0.0, 0.0)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the arm file. Unknown keys are errors, so that a typo cannot drop a limit."""


class Capsule(Section, frozen=True):
    """Every point within `radius` of the segment from `start` to `end`, in the link's frame."""

    start: Point
    end: Point
    radius: Annotated[float, Meta(ge=0.001, le=10)]


class Calibration(Section, frozen=True):
    """angle = sign × (counts − zero) × 2π / 4096, wrapped to the turn around the joint's range."""

    zero: Annotated[float, Meta(ge=-8192, le=8192)]
    sign: Literal[-1, 1]
    # Bus servos only: the homing offset that the servo had when it was calibrated.
    offset: Annotated[int, Meta(ge=-2_000_000, le=2_000_000)] | None = None
    # PWM servos only: the pulse [µs] at zero angle, its slope [µs/rad], and the safe range.
    pulse_zero: Annotated[float, Meta(ge=-5000, le=8000)] | None = None
    pulse_slope: Annotated[float, Meta(ge=-5000, le=5000)] | None = None
    pulse_range: tuple[Positive, Positive] | None = None


class Joint(Section, frozen=True):
    """A revolute joint, placed as in URDF, and the link that it turns."""

    name: Name
    lower: Angle
    upper: Angle
    xyz: Point = ORIGIN
    rpy: tuple[Angle, Angle, Angle] = ORIGIN
    axis: Point = (0.0, 0.0, 1.0)
    home: Angle = 0.0  # A pose clear of everything, around which episodes start.
    spread: Annotated[float, Meta(ge=0, le=1e4)] = 0.5  # Starts lie within home ± spread.
    rest: Angle | None = None  # Where the arm lies with torque off; home if absent.
    mass: Positive = 0.1
    centre_of_mass: Point = ORIGIN
    shapes: Annotated[tuple[Capsule, ...], Meta(max_length=16)] = ()
    id: Annotated[int, Meta(ge=0, le=252)] | None = None  # On a bus; else its place, from 1.
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        angles = {"lower": self.lower, "upper": self.upper, "home": self.home}
        angles |= {"rest": self.rest or 0.0, "spread": self.spread, "rpy": max(self.rpy, key=abs)}
        for key, angle in angles.items():
            if abs(angle) > 2 * math.pi + 1e-3:
                raise ValueError(
                    f"{key} = {angle:g} of joint {self.name} is over a full turn; angles are in "
                    f"radians ({angle:g} degrees is {math.radians(angle):.4f})"
                )
        if not self.lower < self.upper:
            raise ValueError(f"joint {self.name} needs lower < upper")
        if not self.lower <= self.home <= self.upper:
            raise ValueError(f"home = {self.home:g} of joint {self.name} is outside its limits")
        if not any(self.axis):
            raise ValueError(f"the axis of joint {self.name} is zero")


class Tool(Section, frozen=True):
    xyz: Point = ORIGIN  # The tip, in the last link's frame.
    links: Annotated[int, Meta(ge=1, le=MAX_JOINTS)] = 2  # These last links may touch a target.
    payload: Amount = 0.0  # Carried at the tip.
    # Turns the last link's frame into the tool's, which points along z and closes along x.
    rpy: tuple[Angle, Angle, Angle] | None = None

    def __post_init__(self) -> None:
        if self.rpy and max(map(abs, self.rpy)) > 2 * math.pi + 1e-3:
            raise ValueError("tool.rpy is over a full turn; angles are in radians")


class Base(Section, frozen=True):
    shapes: Annotated[tuple[Capsule, ...], Meta(max_length=64)] = ()


class Table(Section, frozen=True):
    height: Coordinate = 0.0


class Box(Section, frozen=True):
    """A box along the base frame's axes."""

    lower: Point
    upper: Point

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.lower, self.upper, strict=True)):
            raise ValueError("a box needs lower < upper on every axis")


class KeepOut(Box, frozen=True):
    name: Name = "keep-out box"


class Workspace(Box, frozen=True):
    """Where targets lie: in the box, in the shell about `centre`, and away from its vertical."""

    centre: Point = ORIGIN
    radius: tuple[Length, Length] = (0.0, 100.0)
    axis_distance: Length = 0.0
    # False where the tip reaches only part of that region; targets then come from safe poses.
    all_reachable: bool = False
    ball_radius: Length = 0.01  # Of the target, which the body must not touch.


class Control(Section, frozen=True):
    rate: Annotated[float, Meta(ge=5, le=200)] = 20.0  # Ticks a second.
    max_step: Annotated[float, Meta(gt=0, le=0.1)] = 0.04
    min_step: Annotated[float, Meta(ge=1e-4, le=0.1)] = 0.0015
    step_gain: Positive = 2.0  # Step [rad] per metre between tip and target.
    max_lead: Annotated[float, Meta(ge=0.05, le=0.5)] = 0.25  # Of setpoint over measured angle.
    limit_margin: Annotated[float, Meta(ge=0.005, le=0.5)] = 0.03
    clearance: Annotated[float, Meta(ge=0.002, le=0.5)] = 0.005  # Kept around every shape.
    tolerance: Annotated[float, Meta(gt=0, le=0.5)] = 0.005
    compensate: bool = True
    angle_tolerance: Annotated[float, Meta(ge=0.001, le=0.5)] = 0.0523  # 3°

    def __post_init__(self) -> None:
        if not self.min_step <= self.max_step <= self.max_lead:
            raise ValueError("control needs min_step <= max_step <= max_lead")


class Servo(Section, frozen=True):
    """Each figure is one number, or a list with one per joint. Defaults suit an STS3215."""

    delay: Seconds | tuple[Seconds, ...] = 0.05
    acceleration: Positive | tuple[Positive, ...] = 20.0
    lag: Seconds | tuple[Seconds, ...] = 0.085
    speed: Positive | tuple[Positive, ...] = 4.8
    backlash: Play | tuple[Play, ...] = 0.011  # Whole width.
    dead_band: Play | tuple[Play, ...] = 0.0015  # Each way.
    sag: Amount | tuple[Amount, ...] = 0.026  # [rad per N·m]
    torque: Positive | tuple[Positive, ...] = 2.9  # At stall [N·m].
    resolution: Play | tuple[Play, ...] = 2 * math.pi / 4096
    noise: Play | tuple[Play, ...] = 0.0003  # Standard deviation of a reading.


class Driver(Section, frozen=True):
    kind: DriverKind = "pico"
    baud: Annotated[int, Meta(ge=1200, le=12_000_000)] = 1_000_000
    torque_limit: Annotated[float, Meta(gt=0, le=1)] = 0.7  # Share of the stall torque.
    voltage: tuple[Positive, Positive] = (4.5, 13.0)
    max_temperature: Annotated[float, Meta(ge=20, le=100)] = 65.0  # [°C]


class Simulation(Section, frozen=True):
    # A model in pybullet_data to simulate in place of the shapes; its first joints are the chain.
    urdf: str | None = None


class ArmSpec(Section, frozen=True, cache_hash=True):
    """A whole arm: chain, shapes, limits, surroundings, servos and driver."""

    format: int
    name: Name
    joints: Annotated[tuple[Joint, ...], Meta(min_length=1, max_length=MAX_JOINTS)]
    workspace: Workspace
    tool: Tool = field(default_factory=Tool)
    base: Base = field(default_factory=Base)
    table: Table = field(default_factory=Table)
    keep_out: Annotated[tuple[KeepOut, ...], Meta(max_length=MAX_KEEP_OUTS)] = ()
    control: Control = field(default_factory=Control)
    servo: Servo = field(default_factory=Servo)
    driver: Driver = field(default_factory=Driver)
    simulation: Simulation = field(default_factory=Simulation)

    def __post_init__(self) -> None:
        for what, values in (("name", self.names), ("id", self.ids)):
            if repeated := [value for value in values if values.count(value) > 1]:
                raise ValueError(f"two joints have the {what} {repeated[0]}")
        for key in Servo.__struct_fields__:
            figure = getattr(self.servo, key)
            if isinstance(figure, tuple) and len(figure) != len(self.joints):
                raise ValueError(
                    f"servo.{key} lists {len(figure)} values for {len(self.joints)} joints"
                )
        for joint in self.joints:
            if joint.upper - joint.lower <= 2 * self.control.limit_margin:
                raise ValueError(f"control.limit_margin leaves joint {joint.name} no room")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(i if joint.id is None else joint.id for i, joint in enumerate(self.joints, 1))

    @property
    def calibrated(self) -> bool:
        return all(joint.calibration is not None for joint in self.joints)

    @property
    def period(self) -> float:
        """Length of one tick [s]."""
        return 1 / self.control.rate

    @property
    def rest(self) -> Floats:
        return np.array([joint.home if joint.rest is None else joint.rest for joint in self.joints])

    def column(self, key: Literal["lower", "upper", "home", "spread", "mass"]) -> Floats:
        """One figure of every joint, shape (N,)."""
        return np.array([getattr(joint, key) for joint in self.joints], dtype=float)
