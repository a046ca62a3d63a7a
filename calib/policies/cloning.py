"""Behaviour cloning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from calib.learning.batches import Batch, Transitions
from calib.learning.trainer import annealed
from calib.models.actions import ActionBounds, Limit
from calib.policies.gaussian import GaussianActor
from calib.policies.stored import MlpPolicy

_LARGEST_ACTION = 0.999  # logged actions reach the limit, where atanh is infinite
_CLIPPED = 1 - 1e-6  # of the limit, which 32 bits may have rounded


class BehaviourCloning(GaussianActor):
    """Maximum likelihood of the logged actions under a tanh Gaussian.

    Args:
        data: The dataset, which sets sizes and scales.
        action_limit: Actions lie within plus or minus this, or between a row of lows and of highs.
        hidden: Sizes of the ReLU layers.
        lr: Adam's first rate. It falls to zero along a cosine.
        beta: Weights each term by variance^beta (Seitzer et al., 2022). At 0, which is plain
            maximum likelihood, hard states are explained away as noise and the mean stays poor.
        margin: The tanh reaches this share of the limit beyond it, and actions are clipped. With
            none, actions near the limit lie far out before the tanh, and inflate the noise.
        weight_decay: AdamW's. It helps most on small data.
    """

    def __init__(
        self,
        data: Transitions,
        action_limit: Limit = 1.0,
        hidden: Sequence[int] = (256, 256),
        lr: float = 2e-3,
        beta: float = 0.0,
        margin: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(data, action_limit, hidden)
        self.lr, self.beta, self.margin, self.weight_decay = lr, beta, margin, weight_decay

    def loss(self, real: Transitions) -> Tensor:
        """-E log pi(a | s), with pi(a | s) = Normal(atanh(a)) / (1 - a^2)

        A clipped action has the probability of the whole tail beyond the limit (Tobin, 1958).
        """
        unit = self.to_unit(real.actions)
        actions = (unit / (1 + self.margin)).clamp(-_LARGEST_ACTION, _LARGEST_ACTION)
        normal = self(self.standardise(real.observations))
        log_density = normal.log_prob(actions.atanh()) - torch.log1p(-actions.square())
        if self.margin:
            beyond = unit.sign() * (normal.mean - actions.atanh()) / normal.stddev
            log_density = log_density.where(unit.abs() < _CLIPPED, torch.special.log_ndtr(beyond))
        return -(log_density * normal.variance.detach() ** self.beta).sum(dim=1).mean()

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.loss(batch.real)
        self.log("cloning_loss", loss)
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        decay = self.weight_decay
        optimiser = torch.optim.AdamW(self.parameters(), self.lr, weight_decay=decay, fused=True)
        return annealed(optimiser, self.trainer)

    def export(self) -> MlpPolicy:
        if not self.margin:
            return super().export()
        reach = (1 + self.margin) * self.bounds.radius
        ends = self.bounds.centre + np.array([-reach, reach])
        return replace(super().export(), squash=ActionBounds.of(ends), bounds=self.bounds)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["margin"] = self.margin

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.margin = checkpoint.get("margin", 0.0)  # the weights mean nothing under another
