"""Figures of an arm file that are valid alone, but make no sense for this arm: slips of unit.

These bounds judge files only. A spec inside a policy, a recording or a checkpoint always opens.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from ..geometry.kinematics import GRAVITY, Chain
from ..servos.fit import RANGES
from ..servos.model import Figures
from .spec import ArmSpec, Box, KeepOut, Point

MAX_LENGTH = 3.0  # [m] No single part of an arm is longer.
MIN_SIZE = 0.25  # [m] A smaller arm is judged as one of this reach.
MARGIN_SHARE = 0.15  # Of the reach: the most for a tolerance, a clearance or a target's radius.
SMALL_ARM_MARGIN = 0.05  # [m] This much is allowed on any arm.
FLOOR_DEPTH = 0.9  # [m] For an arm on the edge of a bench, the table may be the floor.
MAX_WORKSPACE = 20.0  # In reaches.
STEP_GAINS = (0.01, 30.0)  # Times the reach, which makes about 1 [rad].
MAX_MASS = 100.0  # Of a link, per square metre of reach [kg/m²]. An iiwa's is 3.
MAX_OVERLOAD = 3.0  # Gravity over stall torque. An arm need not hold every pose.
HOBBY_TORQUE = 12.0  # [N·m] No hobby servo gives more.
MAX_STRENGTH = 5.0  # Stall torque over the arm's whole weight at full reach. An SO-101's is 1.3.
MAX_DROOP = 1.0  # Under the arm's own weight [rad].
WIDE_DEAD_BAND = 0.03  # [rad] An STS3215's is 0.0015.
MAX_BUS_SPEED = 15.0  # [rad/s] An STS3215 turns at 4.8.
MAX_PWM_SPEED = 25.0  # [rad/s]
MAX_OVERSPEED = 1.25  # Of the setpoint over its servo.
MAX_PLAY = {"backlash": 0.15, "resolution": 0.05, "noise": 0.05}  # [rad]
MAX_REST_OUTSIDE = 1.0  # [rad] Limits may be drawn well in from the stops that the arm lies on.
MAX_VOLTAGE = 60.0  # [V]
MIN_PULSE = 100.0  # [µs]
MIN_PULSE_SLOPE = 30.0  # [µs/rad] A 270° servo has 420.


def unit_slip(spec: ArmSpec) -> str | None:
    """The first figure that does not suit the arm, with its key, its value and the likely slip."""
    return next(_slips(spec, Chain(spec)), None)


def _slips(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    # Lengths come first, since the rest is judged by the reach that they add up to.
    for check in (_lengths, _shapes, _table, _boxes, _margins, _loads, _servos):
        yield from check(spec, chain)
    yield from _speeds(spec)
    yield from _joints(spec)


def margin_slip(reach: float, key: str, margin: float) -> str | None:
    """Why `margin` [m], such as a tolerance, is too wide for an arm's `reach` [m], or None."""
    most = max(round(MARGIN_SHARE * reach, 3), SMALL_ARM_MARGIN)
    if margin <= most:
        return None
    return (
        f"{key} = {margin:g} is over {most:g} m, the most for an arm that reaches {reach:.2f} m; "
        f"{_in_metres(margin)}"
    )


def _in_metres(length: float) -> str:
    centimetres = f"{length:g} cm is {length / 100:g}"
    return f"lengths are in metres ({length:g} mm is {length / 1000:g}), and {centimetres}."


def _size(chain: Chain) -> float:
    return max(chain.reach, MIN_SIZE)


def _span(spec: ArmSpec, chain: Chain) -> float:
    """The furthest that any shape can get from the first joint [m]."""
    extents = [
        math.hypot(*end) + shape.radius
        for joint in spec.joints
        for shape in joint.shapes
        for end in (shape.start, shape.end)
    ]
    return chain.reach + max(extents, default=0.0)


def _largest(*values: float) -> float:
    return max(values, key=abs)


def _distance(point: Point, box: Box) -> float:
    return math.dist(point, np.clip(point, box.lower, box.upper))


def _workspace_extent(spec: ArmSpec) -> float:
    """The furthest that a target may lie from the first joint [m]."""
    space = spec.workspace
    origin = spec.joints[0].xyz
    corner = np.abs(np.subtract([space.lower, space.upper], origin)).max(axis=0)
    return min(math.hypot(*corner), math.dist(origin, space.centre) + space.radius[1])


def _lengths(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    offsets = {f"joint {joint.name}, xyz": joint.xyz for joint in spec.joints}
    offsets["tool.xyz"] = spec.tool.xyz
    for place, offset in {**offsets, "workspace.centre": spec.workspace.centre}.items():
        if abs(value := _largest(*offset)) > MAX_LENGTH:
            yield f"{place} holds {value:g}, which is over {MAX_LENGTH:g} m; {_in_metres(value)}"
    reach = chain.reach
    for place, offset in list(offsets.items())[1:]:
        length = math.hypot(*offset)
        if length > 2 * max(reach - length, _workspace_extent(spec), MIN_SIZE):
            value = _largest(*offset)
            yield (
                f"{place} holds {value:g}, far more than the rest of the arm and its workspace; "
                f"{_in_metres(value)}"
            )


def _shapes(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    size = _size(chain)
    on_link = min(2 * size, MAX_LENGTH)
    # Place, value and bound [m]. The base may include a whole stand or torso.
    lengths = []
    for number, shape in enumerate(spec.base.shapes, 1):
        lengths.append((f"base, shape {number}", _largest(*shape.start, *shape.end), MAX_LENGTH))
        lengths.append((f"base, shape {number}, radius", shape.radius, max(on_link, 1.0)))
    for joint in spec.joints:
        place = f"joint {joint.name}"
        lengths.append((f"{place}, centre_of_mass", _largest(*joint.centre_of_mass), on_link))
        for number, shape in enumerate(joint.shapes, 1):
            lengths.append(
                (f"{place}, shape {number}", _largest(*shape.start, *shape.end), on_link)
            )
            lengths.append((f"{place}, shape {number}, radius", shape.radius, on_link / 2))
    for place, value, most in lengths:
        if abs(value) > most:
            yield f"{place} holds {value:g}, over {most:.2g} m on this arm; {_in_metres(value)}"


def _table(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    height = spec.table.height
    first = spec.joints[0].xyz[2]
    said = f"table.height = {height:g}"
    if height > first + chain.reach:
        yield f"{said} is above the whole arm; {_in_metres(height)}"
    if height > spec.workspace.upper[2]:
        yield f"{said} is above the whole workspace; {_in_metres(height)}"
    if min(first, 0.0) - height > max(1.25 * _span(spec, chain), FLOOR_DEPTH):
        yield f"{said} is far below the arm's reach, and protects nothing; {_in_metres(height)}"


def box_slip(spec: ArmSpec, chain: Chain, box: KeepOut) -> str | None:
    """What shows that a keep-out box is not in metres, starting with its name."""
    away = _distance(spec.joints[0].xyz, box)
    vast = abs(_largest(*box.lower, *box.upper)) > MAX_LENGTH
    # In other units a box lies far off, and quietly protects nothing.
    if away > _span(spec, chain) and (vast or away > MAX_LENGTH):
        return _corner_slip(box.name, box, f"lies {away:.3g} m from the arm")
    return _corner_slip(box.name, box, "holds the whole arm") if vast and away == 0 else None


def _corner_slip(place: str, box: Box, problem: str) -> str:
    corners = f"lower = {list(box.lower)} and upper = {list(box.upper)}"
    return f"{place} {problem}: {corners} are in metres, not centimetres or millimetres."


def _boxes(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    origin = spec.joints[0].xyz
    span = _span(spec, chain)

    for box in spec.keep_out:
        if slip := box_slip(spec, chain, box):
            yield f"keep_out {slip}"

    space = spec.workspace
    if (away := _distance(origin, space)) > span:
        first = f"the first joint, at xyz = {list(origin)}"
        yield _corner_slip("workspace", space, f"lies {away:.3g} m from {first}")
    if _workspace_extent(spec) > MAX_WORKSPACE * _size(chain):
        yield _corner_slip("workspace", space, "is far larger than the arm's reach")
    off_centre = math.dist(origin, space.centre)
    if off_centre - space.radius[1] > span:
        value = _largest(*space.centre)
        yield f"workspace.centre holds {value:g}, out of the arm's reach; {_in_metres(value)}"
    for key, least in (("radius", space.radius[0]), ("axis_distance", space.axis_distance)):
        if least > off_centre + span:
            yield f"workspace.{key} holds {least:g}, out of the arm's reach; {_in_metres(least)}"


def _margins(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    margins = {
        "control.tolerance": spec.control.tolerance,
        "control.clearance": spec.control.clearance,
        "workspace.ball_radius": spec.workspace.ball_radius,
    }
    for key, margin in margins.items():
        if slip := margin_slip(chain.reach, key, margin):
            yield slip
    gain = spec.control.step_gain
    size = _size(chain)
    if not STEP_GAINS[0] <= gain * size <= STEP_GAINS[1]:
        yield (
            f"control.step_gain = {gain:g} does not suit this arm; it is in radians per metre, "
            f"so about {1 / size:.2g} here."
        )


def _loads(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    def in_kilograms(mass: float) -> str:
        return f"masses are in kilograms ({mass:g} g is {mass / 1000:g})."

    size = _size(chain)
    heaviest = max(spec.joints, key=lambda joint: joint.mass)
    link = f"joint {heaviest.name}, mass = {heaviest.mass:g}"
    if heaviest.mass > MAX_MASS * size**2:
        yield f"{link} is too much for an arm of this size; {in_kilograms(heaviest.mass)}"

    stall = Figures.of(spec).torque
    bare = Chain(replace(spec, tool=replace(spec.tool, payload=0.0)))
    own = bare.heaviest_torque()
    worst = int((own / stall).argmax())
    if own[worst] > MAX_OVERLOAD * stall[worst]:
        yield (
            f"the links weigh {own[worst]:.3g} N·m on joint {spec.names[worst]}, where "
            f"servo.torque = {stall[worst]:g} N·m. The heaviest is {link}; "
            f"{in_kilograms(heaviest.mass)}"
        )

    home = chain.frames(spec.column("home"))
    at_home = np.abs(chain.gravity_torque(home) - bare.gravity_torque(home))
    overload = np.maximum(at_home, chain.heaviest_torque() / MAX_OVERLOAD) / stall
    worst = int(overload.argmax())
    payload = spec.tool.payload
    if overload[worst] > 1 or payload > MAX_MASS * size**2:
        yield (
            f"tool.payload = {payload:g} is more than the arm can carry with servo.torque = "
            f"{stall[worst]:g} N·m; {in_kilograms(payload)}"
        )


def _servos(spec: ArmSpec, chain: Chain) -> Iterator[str]:
    figures = Figures.of(spec)
    torque = figures.torque.max()
    mass = spec.column("mass").sum() + spec.tool.payload
    enough = MAX_STRENGTH * mass * GRAVITY * _size(chain)
    # A drive with no sag is an ideal one, whose torque may stand for "unlimited".
    if figures.sag.any() and torque > max(enough, HOBBY_TORQUE):
        yield (
            f"servo.torque = {torque:g} is far too much for an arm whose masses add up to "
            f"{mass:.2g} kg; torques are in N·m ({torque:g} kg·cm is {torque * GRAVITY / 100:.2g})."
        )

    # `identify` fits a servo near its stall with a wide dead band and a sag that nobody would type.
    fitted = (figures.dead_band > WIDE_DEAD_BAND) & (figures.sag <= RANGES["sag"][1])
    droop = np.where(fitted, 0.0, figures.sag * chain.heaviest_torque())
    worst = int(droop.argmax())
    if droop[worst] > MAX_DROOP:
        sag = figures.sag[worst]
        yield (
            f"servo.sag = {sag:g} would let joint {spec.names[worst]} droop {droop[worst]:.2g} "
            f"rad; it is in radians per N·m ({sag:g} degrees is {math.radians(sag):.2g})."
        )

    for key, most in MAX_PLAY.items():
        if (play := getattr(figures, key).max()) > most:
            yield (
                f"servo.{key} = {play:g} is over {most:g}; angles are in radians "
                f"({play:g} degrees is {math.radians(play):.2g})."
            )

    lowest, highest = spec.driver.voltage
    if not lowest < highest <= MAX_VOLTAGE:
        yield (
            f"driver.voltage = [{lowest:g}, {highest:g}] is no supply's range; "
            "it is in volts, lowest first."
        )


def _speeds(spec: ArmSpec) -> Iterator[str]:
    figures = Figures.of(spec)
    on_bus = spec.driver.kind != "pico"
    fastest = figures.speed.max()
    most = MAX_BUS_SPEED if on_bus else MAX_PWM_SPEED
    if fastest > most and (on_bus or figures.sag.any()):
        yield (
            f"servo.speed = {fastest:g} is over {most:g}, too fast for such a servo; speeds are in "
            f"rad/s ({fastest:g} rpm is {fastest * math.tau / 60:.2g})."
        )

    control = spec.control
    slowest = figures.speed.min()
    top_speed = control.max_step * control.rate
    if top_speed > MAX_OVERSPEED * slowest:
        yield (
            f"control.max_step = {control.max_step:g} at control.rate = {control.rate:g} is "
            f"{top_speed:g} rad/s, but servo.speed = {slowest:g} rad/s. max_step is a tick's move, "
            f"so keep it under {slowest / control.rate:.2g}."
        )


def _joints(spec: ArmSpec) -> Iterator[str]:
    for joint, rest in zip(spec.joints, spec.rest, strict=True):
        place = f"joint {joint.name}"
        if max(joint.lower - rest, rest - joint.upper) > MAX_REST_OUTSIDE:
            yield (
                f"{place}, rest = {rest:g} is far outside its limits of {joint.lower:g} to "
                f"{joint.upper:g}. Check its sign, and the limits; angles are in radians."
            )
        if joint.calibration is None:
            continue
        pulses = joint.calibration.pulse_range
        if pulses and max(pulses) < MIN_PULSE:
            yield f"{place}, pulse_range = {list(pulses)} is in microseconds, not milliseconds."
        slope = joint.calibration.pulse_slope
        if slope and abs(slope) < MIN_PULSE_SLOPE:
            yield f"{place}, pulse_slope = {slope:g} is in microseconds per radian, not per degree."
