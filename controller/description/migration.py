"""Arm files copied from the first release's so101, whose shapes miss the arm by up to 24 mm."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from .spec import ArmSpec, Base, Capsule, Driver, Table

SO101 = Path(__file__).parent / "arms" / "so101.toml"

Capsules = tuple[Capsule, ...]

OLD_TABLE = Table(0.0)
OLD_REST = (0.0, -1.7, 1.5, 1.15, 0.0)
# The base's, then each link's.
OLD_SHAPES: tuple[Capsules, ...] = (
    (
        Capsule((-0.003, 0.0, 0.028), (0.035, 0.0, 0.028), 0.04),
        Capsule((0.035, -0.035, 0.003), (0.035, 0.035, 0.003), 0.035),
    ),
    (Capsule((-0.028, 0.0, 0.015), (-0.028, 0.0, -0.035), 0.026),),
    (Capsule((-0.005, 0.0, 0.018), (-0.112, -0.006, 0.018), 0.027),),
    (Capsule((0.0, 0.0, 0.018), (-0.128, 0.004, 0.018), 0.026),),
    (Capsule((0.0, -0.016, 0.02), (0.0, -0.042, 0.024), 0.027),),
    (
        Capsule((-0.015, 0.0, -0.022), (0.011, 0.0, -0.022), 0.027),
        Capsule((-0.021, 0.0, -0.058), (-0.021, 0.0, -0.058), 0.015),
        Capsule((-0.016, 0.0, -0.082), (-0.016, 0.0, -0.082), 0.01),
        Capsule((-0.0105, 0.0, -0.098), (-0.0105, 0.0, -0.098), 0.0065),
        Capsule((0.017, 0.0, -0.058), (0.017, 0.0, -0.058), 0.015),
        Capsule((0.015, 0.0, -0.082), (0.015, 0.0, -0.082), 0.01),
        Capsule((0.011, 0.0, -0.098), (0.011, 0.0, -0.098), 0.0065),
    ),
)


def migrate(spec: ArmSpec) -> ArmSpec:
    """`spec` with today's so101 shapes on each part that has exactly the old ones.

    An unedited table under the old base drops to where the base stands. Left 2.4 mm too high, it
    would keep the larger fingertips from many targets at z = 1 cm. An unedited rest pose becomes
    the one in which the arm truly lies, or `park` would find nothing there to set it on.
    """
    if not set(_shapes(spec)) & set(OLD_SHAPES):
        return spec
    if spec.base.shapes == OLD_SHAPES[0] and spec.table == OLD_TABLE:
        spec = replace(spec, table=_so101().table)
    if tuple(spec.rest) == OLD_REST:
        spec = _resting_at(spec, _so101().rest.tolist())
    return _swap_shapes(spec, dict(zip(OLD_SHAPES, _shapes(_so101()), strict=True)))


def earlier_forms(spec: ArmSpec) -> list[ArmSpec]:
    """What the first release may have loaded from the name or the file that now gives `spec`."""
    copy = _swap_shapes(spec, dict(zip(_shapes(_so101()), OLD_SHAPES, strict=True)))
    if copy == spec:
        return []
    forms = [copy]
    if spec.table == _so101().table:
        forms.append(replace(copy, table=OLD_TABLE))
    if spec.rest.tolist() == _so101().rest.tolist():
        forms += [_resting_at(form, OLD_REST) for form in forms]
    if spec == _so101():
        forms.append(replace(forms[-1], driver=Driver("feetech")))
    return forms


def _resting_at(spec: ArmSpec, angles: Sequence[float]) -> ArmSpec:
    pairs = zip(spec.joints, angles, strict=True)
    return replace(spec, joints=tuple(replace(joint, rest=rest) for joint, rest in pairs))


@cache
def _so101() -> ArmSpec:
    return msgspec.convert(tomllib.loads(SO101.read_text(encoding="utf-8")), ArmSpec)


def _shapes(spec: ArmSpec) -> list[Capsules]:
    return [spec.base.shapes, *(joint.shapes for joint in spec.joints)]


def _swap_shapes(spec: ArmSpec, swaps: Mapping[Capsules, Capsules]) -> ArmSpec:
    base, *links = (swaps.get(shapes, shapes) for shapes in _shapes(spec))
    pairs = zip(spec.joints, links, strict=True)
    joints = tuple(replace(joint, shapes=shapes) for joint, shapes in pairs)
    return replace(spec, base=Base(base), joints=joints)
