"""A home pose, start poses and a workspace for an arm of which only the body is known."""

import numpy as np
from msgspec.structs import replace

from ...controller.arrays import Floats
from ...controller.description.spec import ArmSpec, Table
from ...controller.geometry.collision import Shapes
from ...controller.geometry.kinematics import Chain
from ...controller.geometry.spheres import BASE
from ...controller.safety.limits import JointLimits
from .assumptions import Assumptions
from .link_gaps import LinkGaps, settle_close_links
from .workspace_fit import fit_workspace

POSES = 30_000
MIN_SAFE_SHARE = 0.03  # Of random poses. With fewer, the arm cannot be standing on that table.
HOME_GRID = 0.1  # [rad]
HOME_EXTENSION = 0.6  # From the first joint to the tip, as a share of the reach.
MAX_SPREAD = 0.6  # [rad] Wider starts fall into elbow and wrist postures that lead nowhere.
FIRST_SPREAD = 1.2  # The first joint only aims the arm.


def random_poses(spec: ArmSpec, count: int) -> Floats:
    """Always the same `count` poses within the limits, shape (count, N)."""
    limits = JointLimits(spec, spec.control.limit_margin)
    return np.random.default_rng(0).uniform(limits.lower, limits.upper, (count, len(spec.joints)))


def lay_out(spec: ArmSpec, assumed: Assumptions) -> ArmSpec:
    """Fill in home, spread, tool links and workspace; adds to `assumed`. Raises ValueError."""
    poses = random_poses(spec, POSES)
    spec = _check_table(spec, poses[:2000], assumed)
    gaps = LinkGaps(spec, poses[:2000])
    home = _choose_home(spec, gaps, poses[:2000])
    room = np.minimum(home - spec.column("lower"), spec.column("upper") - home)
    spread = np.minimum(0.8 * room, [FIRST_SPREAD] + [MAX_SPREAD] * (len(home) - 1))
    joints = (
        replace(joint, home=round(angle, 2) + 0.0, spread=round(width, 2))
        for joint, angle, width in zip(spec.joints, home.tolist(), spread.tolist(), strict=True)
    )
    spec = settle_close_links(replace(spec, joints=tuple(joints)), poses[:2000])

    shapes = Shapes(spec, np.float32)
    clear = [shapes.clearance(shapes.chain.frames(part)) for part in np.array_split(poses, 30)]
    safe = poses[np.concatenate(clear) > 2 * spec.control.clearance]
    if len(safe) < POSES / 100:
        closed = shapes.gaps(shapes.chain.frames(poses[:500])) < 2 * spec.control.clearance
        link, other = shapes.between[int(closed.sum(axis=0).argmax())]
        raise ValueError(
            f"nearly every pose collides, most often the link of joint {link} with {other}. "
            "Check that z points up, that the table is at z = 0, and the sizes of the shapes"
        )
    spec = _with_tool_links(spec, safe[:1000])
    workspace, share = fit_workspace(spec, safe)
    assumed.add(f"The workspace is the easiest {share:.0%} or so of what the tip can safely reach.")
    if unchecked := _unchecked_pairs(shapes):
        assumed.add(f"Only joint limits keep these links apart: {'; '.join(unchecked)}.")
    return replace(spec, workspace=workspace)


def _check_table(spec: ArmSpec, poses: Floats, assumed: Assumptions) -> ArmSpec:
    """Lower the table if the arm hangs below it, and say where it is."""
    shapes = Shapes(spec)
    frames = shapes.chain.frames(poses)
    heights = shapes.gaps(frames)[:, shapes.table_gaps].min(axis=1, initial=np.inf)
    level = spec.table.height
    # Judged by joints and tip alone: a shape that is too fat must never move the table.
    joints, tip = shapes.chain.origins(frames)[:, 2, 1:], shapes.chain.tip_of(frames)[:, 2]
    lowest = np.minimum(joints.min(axis=1, initial=np.inf), tip)
    if np.mean(lowest > level + spec.control.clearance) < MIN_SAFE_SHARE:
        level = round(level + float(heights.min()) - 0.02, 2)
        remark = "below the arm's reach, since the arm hangs under its base. Set table.height"
    elif heights.min() > spec.control.clearance:
        remark = "below the arm's reach. If a real one is higher, set table.height"
    else:
        remark = "with z pointing up. If yours is elsewhere, set table.height"
    assumed.add(f"The table is at z = {level:g} m in the URDF's root frame, {remark}.")
    return replace(spec, table=Table(level))


def _choose_home(spec: ArmSpec, gaps: LinkGaps, poses: Floats) -> Floats:
    """A bent, elbow-up pose near mid-range, from which the tip moves freely every way."""
    chain = Chain(spec)
    lower, upper = spec.column("lower"), spec.column("upper")
    middle, half = (lower + upper) / 2, (upper - lower) / 2

    def cost(angles: Floats) -> Floats:
        frames = chain.frames(angles)
        stretch = np.linalg.svd(chain.jacobian(frames), compute_uv=False).prod(axis=-1) ** (1 / 3)
        tip, joints = chain.tip_of(frames), chain.origins(frames)
        # Joints above the line from shoulder to tip leave the table room to spare.
        arch = joints[:, 2].mean(axis=-1) - tip[:, 2] / 2
        crowding = np.maximum(0.0, 0.12 - gaps.room(frames) / chain.reach).sum(axis=-1)
        extension = np.linalg.norm(tip - joints[..., 0], axis=-1) / chain.reach
        off_centre = np.abs(angles - middle) / half
        return (
            (0.12 * off_centre + 0.5 * off_centre**4).sum(axis=-1)
            + 10 * crowding
            + 8 * (extension - HOME_EXTENSION) ** 2
            - (4 * stretch + arch + 0.01 * tip[:, 0]) / chain.reach
        )

    grids = [
        np.append(HOME_GRID * np.arange(np.ceil(low / HOME_GRID), high / HOME_GRID), round(mid, 2))
        for low, mid, high in zip(middle - 0.9 * half, middle, middle + 0.9 * half, strict=True)
    ]
    candidates = np.vstack([poses[np.argsort(cost(poses))[:5]], middle])
    for pose in candidates:
        for joint in [*range(len(pose))] * 4:
            trials = np.tile(pose, (len(grids[joint]), 1))
            trials[:, joint] = grids[joint]
            pose[:] = trials[np.argmin(cost(trials))]
    return candidates[np.argmin(cost(candidates))]


def _with_tool_links(spec: ArmSpec, poses: Floats) -> ArmSpec:
    """Count as the tool every last link that is too near the tip to stay off a target."""
    for links in range(min(2, len(spec.joints)), len(spec.joints) + 1):
        spec = replace(spec, tool=replace(spec.tool, links=links))
        shapes = Shapes(spec)
        frames = shapes.chain.frames(poses)
        gap = shapes.body_gap(frames, shapes.chain.tip_of(frames))
        if np.quantile(gap, 0.25) > 0.05 * shapes.chain.reach:
            break
    return spec


def _unchecked_pairs(shapes: Shapes) -> list[str]:
    spec = shapes.spec
    names = [*spec.names, "base"]
    return [
        f"{names[first]} and {names[second]}"
        for first in range(BASE if spec.base.shapes else 0, len(spec.joints))
        for second in range(first + 2, len(spec.joints))
        if (first, second) not in shapes.link_pairs
    ]
