"""The tanh Gaussian policy that cloning and ValueDICE train."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.distributions import Normal

from calib.core.errors import InputError
from calib.learning.batches import Transitions
from calib.learning.networks import Standardise, mlp, numpy_layers, to_numpy
from calib.models.actions import ActionBounds, Limit
from calib.policies.stored import CHECKPOINT_KEY, MlpPolicy, to_tensors

LOG_STD_RANGE = (-5.0, 2.0)  # a usual range for a tanh Gaussian; it keeps the likelihood bounded


class GaussianActor(LightningModule):
    """action = centre + radius * tanh(Normal(mean, std)). `load_policy` reads its checkpoints."""

    def __init__(self, data: Transitions, action_limit: Limit, hidden: Sequence[int]) -> None:
        super().__init__()
        if data.has_images:
            raise InputError("MiniGrid has discrete actions. Clone them with CategoricalCloning.")
        self.bounds = ActionBounds.of(action_limit)
        self.standardise = Standardise(data.observations)
        self.actor = mlp(data.observations.shape[1], hidden, 2 * data.actions.shape[1])

    def forward(self, states: Tensor) -> Normal:
        """The distribution before the tanh, for standardised observations."""
        mean, unbounded = self.actor(states).chunk(2, dim=1)
        low, high = LOG_STD_RANGE
        log_std = low + (high - low) * (unbounded.tanh() + 1) / 2
        return Normal(mean, log_std.exp(), validate_args=False)

    def to_unit(self, actions: Tensor) -> Tensor:
        """The actions on the tanh's scale, from -1 to 1."""
        centre, radius = map(actions.new_tensor, (self.bounds.centre, self.bounds.radius))
        return (actions - centre) / radius

    def export(self) -> MlpPolicy:
        *hidden, (weights, biases) = numpy_layers(self.actor)
        mean, log_std = zip(np.split(weights, 2, axis=1), np.split(biases, 2), strict=True)
        return MlpPolicy(
            hidden=tuple(hidden),
            mean=mean,
            log_std=log_std,
            activation="relu",
            squash=self.bounds,
            obs_mean=to_numpy(self.standardise.mean),
            obs_std=to_numpy(self.standardise.std),
            log_std_range=LOG_STD_RANGE,
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = to_tensors(self.export())
