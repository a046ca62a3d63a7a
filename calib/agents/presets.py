"""Each algorithm's settings, chosen for return in a given time on a few cores."""

from dataclasses import dataclass
from typing import Any

from sb3_contrib import TRPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import nn

DISCOUNT = 0.99


@dataclass(frozen=True)
class Preset:
    algorithm: type[BaseAlgorithm]
    simulations: int
    round_length: int  # steps of each simulation in a round; on-policy, one rollout
    rate: float  # Adam's, at first
    settings: dict[str, Any]
    network: dict[str, Any]
    torch_threads: int  # small networks run faster on one, and leave the cores to the physics

    @property
    def round_steps(self) -> int:
        return self.simulations * self.round_length


_GAUSSIAN = {"net_arch": [64, 64], "activation_fn": nn.Tanh, "log_std_init": -1.0}
PRESETS = {
    "ppo": Preset(
        PPO,
        simulations=64,
        round_length=64,
        rate=1e-3,
        settings={"n_steps": 64, "batch_size": 512, "n_epochs": 6},
        network=_GAUSSIAN,
        torch_threads=1,
    ),
    "trpo": Preset(
        TRPO,
        simulations=64,
        round_length=64,
        rate=1e-3,
        settings={"n_steps": 64, "batch_size": 512, "n_critic_updates": 5, "target_kl": 0.02}
        | {"cg_max_steps": 10, "sub_sampling_factor": 3},
        network=_GAUSSIAN,
        torch_threads=1,
    ),
    "sac": Preset(
        SAC,
        simulations=32,
        round_length=32,
        rate=1e-3,
        settings={"gradient_steps": 4, "batch_size": 256, "n_steps": 3, "tau": 0.02}
        | {"learning_starts": 4096, "buffer_size": 500_000, "ent_coef": "auto_0.1"},
        network={"net_arch": [128, 128]},
        torch_threads=1,
    ),
}
