"""Behaviour cloning."""

from collections.abc import Sequence

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from calib.learning.batches import Batch, Transitions
from calib.learning.trainer import annealed
from calib.models.actions import Limit
from calib.policies.gaussian import GaussianActor

_LARGEST_ACTION = 0.999  # logged actions reach the limit, where atanh is infinite


class BehaviourCloning(GaussianActor):
    """Maximum likelihood of the logged actions under a tanh Gaussian.

    Args:
        data: The dataset, which sets sizes and scales.
        action_limit: Actions lie within plus or minus this, or between a row of lows and of highs.
        hidden: Sizes of the ReLU layers.
        lr: Adam's first rate. It falls to zero along a cosine.
        beta: Weights each term by variance^beta (Seitzer et al., 2022). At 0, which is plain
            maximum likelihood, hard states are explained away as noise and the mean stays poor.
    """

    def __init__(
        self,
        data: Transitions,
        action_limit: Limit = 1.0,
        hidden: Sequence[int] = (256, 256),
        lr: float = 2e-3,
        beta: float = 0.0,
    ) -> None:
        super().__init__(data, action_limit, hidden)
        self.lr, self.beta = lr, beta

    def loss(self, real: Transitions) -> Tensor:
        """-E log pi(a | s), with pi(a | s) = Normal(atanh(a)) / (1 - a^2)"""
        actions = self.to_unit(real.actions).clamp(-_LARGEST_ACTION, _LARGEST_ACTION)
        normal = self(self.standardise(real.observations))
        log_density = normal.log_prob(actions.atanh()) - torch.log1p(-actions.square())
        return -(log_density * normal.variance.detach() ** self.beta).sum(dim=1).mean()

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.loss(batch.real)
        self.log("cloning_loss", loss)
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return annealed(torch.optim.Adam(self.parameters(), self.lr, fused=True), self.trainer)
