"""Each algorithm's settings, chosen for return in a given time on a few cores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sb3_contrib import TRPO
from stable_baselines3 import PPO, SAC
from torch import nn

from calib.agents.grid import ViewExtractor
from calib.models.task import Task

# For a step of actions of 1. It lies between Hopper's 0.003 and HalfCheetah's 0.6.
_NEGLIGIBLE_CONTROL_COST = 0.05


def is_effort_free(task: Task) -> bool:
    """Wide exploration then costs an agent nothing."""
    return bool(task.control_cost(np.ones(task.action_size)) < _NEGLIGIBLE_CONTROL_COST)


@dataclass(frozen=True)
class Preset:
    algorithm: type[PPO | SAC | TRPO]
    simulations: int
    round_length: int  # steps of each simulation in a round; on-policy, one rollout
    rate: float  # Adam's, at first
    discount: float
    settings: dict[str, Any]
    network: dict[str, Any]

    @property
    def round_steps(self) -> int:
        return self.simulations * self.round_length

    def with_noise(self, log_std: float) -> Preset:
        return replace(self, network=self.network | {"log_std_init": log_std})

    def for_continuing(self, task: Task) -> Preset:
        """A trained walker falls long after its mistake, so credit must reach further.

        With a discount of 0.999, though, a Walker2d that falls early learns to stand still.
        """
        if self.algorithm is not PPO or not task.can_fall:
            return self
        settings = self.settings | {"gae_lambda": 0.97}
        return replace(self, rate=6e-4, discount=0.996, settings=settings)

    def for_task(self, task: Task) -> Preset:
        """With a negligible control cost, exploration starts wide, or Hopper may stand still."""
        if task.action_choices:
            settings = self.settings | ({"ent_coef": 0.01} if self.algorithm is PPO else {})
            network = {"features_extractor_class": ViewExtractor, "net_arch": []}
            return replace(self, discount=0.95, settings=settings, network=network)
        return self.with_noise(0.0) if is_effort_free(task) and self.algorithm is PPO else self


# With wider exploration HalfCheetah learns to run on its back, and with a shorter horizon Hopper
# to dive forward.
_PPO = Preset(
    PPO,
    simulations=32,
    round_length=128,
    rate=1e-3,
    discount=0.995,
    settings={"n_steps": 128, "batch_size": 512, "n_epochs": 6},
    network={"net_arch": [64, 64], "activation_fn": nn.ReLU, "log_std_init": -1.0},
)
PRESETS = {
    "ppo": _PPO,
    "trpo": replace(
        _PPO,
        algorithm=TRPO,
        settings={"n_steps": 128, "batch_size": 512, "target_kl": 0.02, "cg_max_steps": 10},
        network=_PPO.network | {"log_std_init": 0.0},  # its KL limit makes narrow noise slow
    ),
    "sac": Preset(
        SAC,
        simulations=8,
        round_length=128,
        rate=2e-3,
        discount=0.99,
        settings={"gradient_steps": 1, "batch_size": 256, "n_steps": 3, "tau": 0.02}
        | {"learning_starts": 4096, "buffer_size": 500_000},
        network={"net_arch": [128, 128]},
    ),
}
