"""A simulated arm in its home pose, ready to move."""

from contextlib import contextmanager

from armlet import Loop, Reacher, load_arm, load_policy, open_port


@contextmanager
def at_home(arm="so101", port="batched", policy=None):
    """A reacher, and the true angles of every tick from then on."""
    spec = load_arm(arm)
    with open_port(port, spec) as (driven, plant):
        plant.place(spec.column("home"))
        poses = []
        with Loop(driven, listeners=[lambda _: poses.append(plant.angles.copy())]) as loop:
            yield Reacher(loop, load_policy(policy or arm)), poses
