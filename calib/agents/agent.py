"""A Stable-Baselines3 algorithm with its normalisation, trained a round at a time."""

from typing import Any

import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize
from torch import Tensor, nn

from calib.agents.grid import export_actor
from calib.agents.presets import Preset
from calib.envs.sb3 import Sb3Env
from calib.envs.vector import BatchedEnv
from calib.learning.networks import numpy_layers, to_numpy
from calib.policies.stored import MlpPolicy, StoredPolicy

_LAST_RATE = 0.05  # as a share of the first; a heuristic
_ADAM_EPSILON = 1e-5  # Stable-Baselines3's for PPO, which it omits once given optimiser options


class Agent:
    def __init__(self, env: BatchedEnv, preset: Preset, seed: int, device: str) -> None:
        self.env, self.preset, self.off_policy = env, preset, preset.algorithm is SAC
        self.adversary: Agent | None = None
        self.normaliser: Any = VecNormalize(
            VecMonitor(Sb3Env(env)),
            gamma=preset.discount,
            norm_obs=not env.task.action_choices,
            norm_reward=not self.off_policy,
        )
        self.model: Any = preset.algorithm(
            "MlpPolicy",
            self.normaliser,
            preset.rate,
            policy_kwargs=preset.network
            | {"optimizer_kwargs": {"fused": True, "eps": _ADAM_EPSILON}},
            stats_window_size=preset.simulations,
            seed=seed,
            device=device,
            gamma=preset.discount,
            **preset.settings,
        )
        self.model.set_logger(Logger(None, []))  # the default one leaves a temporary folder
        if not (self.off_policy or env.task.action_choices):
            # Only SAC scales its actions. Others would explore around 0, as widely in each action.
            policy: Any = self.model.policy
            bounds = env.task.action_bounds
            policy.action_net.bias.data += policy.log_std.new_tensor(bounds.centre)
            policy.log_std.data += policy.log_std.new_tensor(np.log(bounds.proportions))

    @property
    def steps(self) -> int:
        return self.model.num_timesteps

    @property
    def recent_return(self) -> float | None:
        """Of the latest training episodes, exploration noise included."""
        episodes = self.model.ep_info_buffer
        return float(np.mean([episode["r"] for episode in episodes])) if episodes else None

    @property
    def actor(self) -> nn.Sequential:
        """From normalised observations to the mean action, before any tanh."""
        if self.off_policy:
            return nn.Sequential(self.model.actor.latent_pi, self.model.actor.mu)
        policy = self.model.policy
        return nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net)

    @property
    def actor_weights(self) -> list[Tensor]:
        if self.off_policy:
            return list(self.model.actor.parameters())
        if self.env.task.action_choices:
            policy = self.model.policy
            return [*policy.features_extractor.parameters(), *policy.action_net.parameters()]
        return [*self.actor.parameters(), self.model.policy.log_std]

    def restart(self, seed: int) -> None:
        """Begin new episodes in the next round, and draw from this seed from now on."""
        self.model.set_random_seed(seed)
        self.model._last_obs = None  # Stable-Baselines3 then resets the environment

    def train_round(self, progress: float, frozen: bool = False) -> None:
        """The rate falls as `progress` goes from 0 to 1, so that the last policy is a good one."""
        rate = 0.0 if frozen else self.preset.rate * (1 - (1 - _LAST_RATE) * progress)
        self.model.lr_schedule = lambda _: rate
        self.model.learn(self.preset.round_steps, reset_num_timesteps=False, log_interval=None)

    def export(self) -> StoredPolicy:
        return export_actor(self.model.policy) if self.env.task.action_choices else self.gaussian()

    def gaussian(self) -> MlpPolicy:
        *hidden, mean = numpy_layers(self.actor)
        if self.off_policy:
            (log_std,) = numpy_layers(self.model.actor.log_std)
        else:
            log_std = np.zeros_like(mean[0]), to_numpy(self.model.policy.log_std)
        seen, bounds = self.normaliser.obs_rms, self.env.task.action_bounds
        return MlpPolicy(
            hidden=tuple(hidden),
            mean=mean,
            log_std=log_std,
            activation=self.model.policy.activation_fn.__name__.lower(),
            squash=bounds if self.off_policy else None,
            obs_mean=seen.mean.copy(),
            obs_std=np.sqrt(seen.var + self.normaliser.epsilon),
            obs_limit=self.normaliser.clip_obs,
            bounds=bounds,
        )
