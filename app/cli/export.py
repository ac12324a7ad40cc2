"""`armlet export`."""

from pathlib import Path

from . import options


def command(
    actor: Path, /, *, arm: options.Arm, out: Path, vec_normalize: Path | None = None
) -> None:
    """Turn a torch actor that was trained elsewhere into a policy for `eval` and `run`.

    The actor takes the joint angles and the target, as armlet/Reach-v0 gives them. Loading these
    formats can run code that they hold, so export only files that you trust.

    Parameters
    ----------
    actor
        A Stable-Baselines3 .zip, or a .pt2 file from torch.export.save with a dynamic batch size.
    out
        The ONNX file to write. An existing file is refused.
    vec_normalize
        The saved VecNormalize that the model was trained behind. It goes into the policy.
    """
    from ...controller.description.arm_file import load_arm
    from ...controller.errors import require
    from ...controller.files import refuse_existing, write_new
    from .output import results

    spec = load_arm(arm)
    refuse_existing(out)
    require("torch", "train")
    from ...policies.export.foreign import export_torch_actor
    from ..train.foreign_actor import load_actor

    module = load_actor(actor, vec_normalize)
    write_new(out, export_torch_actor(module, spec, {"source": actor.name}))
    results.print(f"Wrote {out}. Score it with: armlet eval {out} --port pybullet")
