"""Loading actors that other libraries saved. Their formats can run code as they load."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...controller.errors import InputError, require


class Sb3Actor(torch.nn.Module):
    """A Stable-Baselines3 policy's greedy action, behind its VecNormalize if it had one."""

    def __init__(self, policy: Any, normaliser: Any = None) -> None:
        super().__init__()
        self.policy = policy
        self.normaliser = normaliser if getattr(normaliser, "norm_obs", False) else None

    def forward(self, observation: Tensor) -> Tensor:
        policy, scaling = self.policy, self.normaliser
        if scaling:
            mean, variance = (np.float32(x) for x in (scaling.obs_rms.mean, scaling.obs_rms.var))
            observation = observation - torch.tensor(mean)
            observation = observation / torch.tensor(variance + scaling.epsilon).sqrt()
            observation = observation.clamp(-scaling.clip_obs, scaling.clip_obs)
        if hasattr(policy, "actor"):  # SAC, TD3 and their kin act from −1 to 1 already.
            return policy._predict(observation, deterministic=True)
        latent = policy.mlp_extractor.forward_actor(policy.pi_features_extractor(observation))
        outputs = policy.action_net(latent)
        if not hasattr(space := policy.action_space, "low"):
            return outputs
        if policy.squash_output:
            return outputs.tanh()
        low, high = torch.tensor(space.low).float(), torch.tensor(space.high).float()
        return ((outputs - low) / (high - low) * 2 - 1).clamp(-1, 1)


def load_actor(path: Path, vec_normalize: Path | None = None) -> torch.nn.Module:
    """A Stable-Baselines3 `.zip`, or a `.pt2` from `torch.export.save`. Raises InputError."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except OSError as error:
        raise InputError(f"Cannot read the actor {path}: {error.strerror}.") from error
    except zipfile.BadZipFile:
        names = []
    from_sb3 = "policy.pth" in names
    if not from_sb3 and path.suffix != ".pt2":
        raise InputError(
            f"{path} is neither a Stable-Baselines3 .zip nor a .pt2 file from torch.export.save."
        )
    if from_sb3:
        require("stable_baselines3", "sb3")
    elif vec_normalize:
        raise InputError("--vec-normalize goes only with a Stable-Baselines3 .zip.")
    try:
        return _load_sb3(path, vec_normalize) if from_sb3 else torch.export.load(path).module()
    except Exception as error:  # Both libraries pass on whatever loading raised.
        raise InputError(f"Cannot load the actor {path}: {error}") from error


def _load_sb3(path: Path, vec_normalize: Path | None) -> Sb3Actor:
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.save_util import load_from_zip_file

    data, parameters, _ = load_from_zip_file(path, device="cpu")
    assert data is not None
    keywords = dict(data["policy_kwargs"])
    if issubclass(data["policy_class"], ActorCriticPolicy):
        keywords["use_sde"] = data["use_sde"]
    spaces = data["observation_space"], data["action_space"]
    policy = data["policy_class"](*spaces, lambda _: 0.0, **keywords)
    policy.load_state_dict(parameters["policy"])
    normaliser = vec_normalize and pickle.loads(vec_normalize.read_bytes())
    if vec_normalize and not hasattr(normaliser, "norm_obs"):
        raise ValueError(f"{vec_normalize} is not a VecNormalize.")
    if data.get("_last_original_obs") is not None and not normaliser:
        raise ValueError("it was trained behind VecNormalize; give that file as --vec-normalize.")
    return Sb3Actor(policy, normaliser).eval()
