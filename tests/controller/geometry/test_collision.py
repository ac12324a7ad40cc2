import pytest
from msgspec.structs import replace

from armlet import load_arm
from armlet.controller.description.spec import KeepOut
from armlet.controller.geometry.collision import Shapes


def narrowest_to(spec, point):
    """At home, the arm's gap to a 2 mm cube around `point` [m]."""
    box = KeepOut(tuple(point - 0.001), tuple(point + 0.001))
    shapes = Shapes(replace(spec, keep_out=(box,)))
    return shapes.gaps(shapes.chain.frames(spec.column("home")))[shapes.keep_out_gaps].min()


@pytest.mark.parametrize("share", [0.1, 0.33, 0.5, 0.77, 0.98])
def test_the_shaft_to_a_tip_outside_every_shape_is_guarded(desk7, share):
    long = replace(desk7, tool=replace(desk7.tool, xyz=(0.012, 0.0, 0.205)))
    near, far = (Shapes(spec).chain.tip(desk7.column("home")) for spec in (desk7, long))
    assert narrowest_to(long, near + share * (far - near)) < 0


def test_a_link_with_no_shapes_is_guarded_as_a_rod(desk7):
    bare = replace(desk7, joints=tuple(replace(joint, shapes=()) for joint in desk7.joints))
    chain = Shapes(bare).chain
    origins = chain.origins(chain.frames(bare.column("home")))
    assert narrowest_to(bare, (origins[:, 2] + origins[:, 3]) / 2) < 0


@pytest.mark.parametrize("name", ["desk7", "so101"])
@pytest.mark.parametrize("clearance", [0.02, 0.05])
def test_a_wider_clearance_checks_the_same_links_and_leaves_home_clear(name, clearance):
    spec = load_arm(name)
    usual = Shapes(spec)
    wide = Shapes(replace(spec, control=replace(spec.control, clearance=clearance)))
    assert wide.link_pairs == usual.link_pairs
    assert (wide.least >= usual.least).all()
    assert (wide.least[wide.table_gaps] == clearance).all()
    home = wide.gaps(wide.chain.frames(spec.column("home")))
    assert (home > wide.least)[wide.self_gaps].all()


def test_the_body_gap_leaves_out_the_tool(desk7):
    shapes = Shapes(desk7)
    frames = shapes.chain.frames(desk7.column("home"))
    assert shapes.body_gap(frames, shapes.chain.tip_of(frames)) > 0
    assert shapes.body_gap(frames, shapes.chain.origins(frames)[:, 3]) < 0
