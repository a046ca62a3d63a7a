"""The designer: an actor-critic over simulator parameters (OTED's Eq. 4 and 5)."""

import math
from collections.abc import Sequence

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.distributions import MultivariateNormal, kl_divergence
from torch.func import functional_call
from torch.nn.functional import softplus

from calib.designers.config import DesignerConfig
from calib.learning.networks import mlp


class Designer(LightningModule):
    """q(z), a Gaussian over designs squashed by a tanh, and two critics of z.

    It trains on batches of designs and their rewards.
    """

    start: Tensor
    prior_mean: Tensor
    updates: Tensor

    def __init__(self, start: Sequence[float], settings: DesignerConfig) -> None:
        super().__init__()
        self.settings, size = settings, len(start)
        self.register_buffer("start", torch.tensor(start, dtype=torch.float32))
        self.register_buffer("prior_mean", self.start.clone())
        self.register_buffer("updates", torch.tensor(0))
        # The actor has nothing to observe. From a constant it gives the mean and a square matrix.
        self.actor = mlp(1, settings.actor_hidden, size + size * size)
        for tensor in self.actor[-1].parameters():
            nn.init.zeros_(tensor)  # so that q begins as the prior
        self.critics = nn.ModuleList(mlp(size, settings.critic_hidden, 1) for _ in range(2))

    def forward(self) -> MultivariateNormal:
        """q, before the squashing."""
        size = len(self.start)
        shift, matrix = self.actor(self.start.new_ones(1)).split([size, size * size])
        matrix = matrix.view(size, size)
        unit_lower = torch.eye(size, device=self.device)
        if self.settings.full_covariance:
            unit_lower = unit_lower + matrix.tril(-1)
        scale = unit_lower * (matrix.diagonal() + self.settings.prior_log_std).exp()
        return MultivariateNormal(self.start + shift, scale_tril=scale, validate_args=False)

    def critic_loss(self, designs: Tensor, rewards: Tensor) -> Tensor:
        """Eq. 4: E[(nu_1(z) - r)^2 + (nu_2(z) - r)^2]"""
        gain = self.settings.critic_gain
        first, second = (gain * critic(designs - self.start)[:, 0] for critic in self.critics)
        return ((first - rewards).square() + (second - rewards).square()).mean()

    def actor_loss(self, noise: Tensor) -> Tensor:
        """Eq. 5: E[alpha log q(z) - min(nu_1(z), nu_2(z))] + lambda KL(q || p)

        `noise` is standard normal, a row for each z.
        """
        settings, q = self.settings, self()
        designs = q.mean + noise @ q.scale_tril.T
        log_q = q.log_prob(designs)
        if settings.squashed_entropy:  # take off log(1 - tanh^2)
            log_q = log_q - 2 * (math.log(2) - designs - softplus(-2 * designs)).sum(dim=1)
        value = torch.minimum(*(_frozen(critic, designs - self.start) for critic in self.critics))
        prior_scale = torch.eye(len(self.start), device=self.device) * math.exp(
            settings.prior_log_std
        )
        prior = MultivariateNormal(self.prior_mean, scale_tril=prior_scale, validate_args=False)
        decay = settings.kl_decay ** (self.updates / settings.kl_decay_steps)
        kl = settings.kl_weight * decay * kl_divergence(q, prior)
        return (settings.entropy_weight * log_q - settings.critic_gain * value[:, 0]).mean() + kl

    def advance(self) -> None:
        """Count an update, and move the prior to the mean from before it."""
        self.prior_mean, self.updates = self().mean.detach(), self.updates + 1

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        designs, rewards = batch
        loss = self.critic_loss(designs, rewards) + self.actor_loss(torch.randn_like(designs))
        self.advance()
        return loss

    def parameter_groups(self) -> list[dict]:
        return [
            {"params": self.actor.parameters(), "lr": self.settings.actor_lr},
            {"params": self.critics.parameters(), "lr": self.settings.critic_lr},
        ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameter_groups(), fused=True)


def _frozen(network: nn.Module, inputs: Tensor) -> Tensor:
    """The output, with a gradient for the inputs and none for the weights."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}
    return functional_call(network, weights, (inputs,))
