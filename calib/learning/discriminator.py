"""The discriminator, which tells the dataset's transitions from a simulator's."""

from collections.abc import Sequence

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import softplus

from calib.core.errors import InputError
from calib.learning.batches import Batch, Transitions
from calib.learning.networks import Standardise, gradient_penalty, mlp
from calib.learning.views import ViewNetwork, transition_features


class Discriminator(LightningModule):
    """g, the probability of "dataset". Its logit estimates log(p_dataset / p_simulator).

    Args:
        data: The dataset, which sets the scale of the inputs.
        sees_successor: Judge (s, a, s') rather than (s, a).
        hidden: Sizes of the tanh layers, or for MiniGrid of the ReLU layers after any CNN.
        penalty: Weight of the gradient penalty. MiniGrid has none: a blend of views is no view.
        lr: Adam's rate.
    """

    def __init__(
        self,
        data: Transitions,
        sees_successor: bool = True,
        hidden: Sequence[int] = (256, 256),
        penalty: float = 10.0,
        lr: float = 1e-3,
    ) -> None:
        super().__init__()
        self.sees_successor, self.penalty, self.lr = sees_successor, penalty, lr
        self.standardise: nn.Module = nn.Identity()
        self.network: nn.Module
        if data.has_images:
            self.network = ViewNetwork.of_transitions(data, sees_successor, hidden, 1)
        else:
            self.standardise = Standardise(self._columns(data))
            self.network = mlp(len(self.standardise.mean), hidden, 1, nn.Tanh)

    def _columns(self, transitions: Transitions) -> Tensor:
        if transitions.has_images:
            return transition_features(transitions, self.sees_successor)
        return transitions.triples if self.sees_successor else transitions.pairs

    def forward(self, transitions: Transitions) -> Tensor:
        """The logit of each transition."""
        return self.network(self.standardise(self._columns(transitions)))[:, 0]

    def loss(self, real: Transitions, simulated: Transitions) -> Tensor:
        """-E_real log g - E_simulated log(1 - g) + penalty * E (|grad logit| - 1)^2"""
        x_real, x_simulated = (self.standardise(self._columns(t)) for t in (real, simulated))
        loss = softplus(-self.network(x_real)).mean() + softplus(self.network(x_simulated)).mean()
        if self.penalty and not real.has_images:
            loss = loss + self.penalty * gradient_penalty(self.network, x_real, x_simulated)
        return loss

    def training_step(self, batch: Batch) -> Tensor:
        if batch.simulated is None:
            raise InputError("A discriminator needs two datasets. Give --data.simulated too.")
        loss = self.loss(batch.real, batch.simulated)
        self.log("discriminator_loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr, fused=True)
