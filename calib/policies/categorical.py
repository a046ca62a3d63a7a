"""Policies for MiniGrid: categorical actions, from the agent's view."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn.functional import cross_entropy

from calib.core.errors import InputError
from calib.learning.batches import Batch, Transitions
from calib.learning.networks import to_numpy
from calib.learning.trainer import annealed
from calib.learning.views import ViewNetwork, view_features
from calib.models.task import Task
from calib.policies.stored import CHECKPOINT_KEY, VIEW_KEY

HIDDEN = (128,)


def actor_network(shape: tuple[int, ...], choices: int) -> ViewNetwork:
    return ViewNetwork(shape, frames=1, extras=0, hidden=HIDDEN, outputs=choices)


@dataclass(frozen=True)
class CategoricalPolicy:
    shape: tuple[int, ...]  # of an observation
    weights: Mapping[str, np.ndarray]
    network: ViewNetwork

    @classmethod
    def of(cls, shape: tuple[int, ...], state: Mapping[str, Tensor]) -> CategoricalPolicy:
        weights = {name: to_numpy(tensor) for name, tensor in state.items()}
        return cls.from_arrays(weights | {VIEW_KEY: np.array(shape)})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> CategoricalPolicy:
        shape, weights = tuple(arrays[VIEW_KEY].tolist()), dict(arrays)
        del weights[VIEW_KEY]
        with torch.device("meta"):  # no weights are drawn, so the random state is left alone
            network = actor_network(shape, len(weights["head.2.bias"]))
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, assign=True)
        return cls(shape, weights, network)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {**self.weights, VIEW_KEY: np.array(self.shape)}

    @torch.no_grad()
    def logits(self, observations: np.ndarray) -> np.ndarray:
        leading = np.shape(observations)[: -len(self.shape)]
        if np.shape(observations) != (*leading, *self.shape):
            raise InputError(
                f"The policy takes images of shape {self.shape} but was given shape "
                f"{np.shape(observations)}. Use a policy trained for this environment."
            )
        views = torch.tensor(np.reshape(observations, (-1, *self.shape)))
        return self.network(view_features(views)).numpy().reshape(*leading, -1)

    def __call__(self, observations: Any, rng: np.random.Generator | None = None) -> np.ndarray:
        """The most likely action for each image or MiniGrid dict, or a sample if `rng` is given."""
        logits = self.logits(
            observations["image"] if isinstance(observations, dict) else observations
        )
        return (logits if rng is None else logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)

    def reads_past(self, columns: int) -> bool:
        return False

    def for_task(self, task: Task) -> CategoricalPolicy:
        choices = len(self.weights["head.2.bias"])
        if self.shape != task.observation_shape or choices > task.action_choices:
            raise InputError(
                f"The policy maps images of shape {self.shape} to {choices} choices, which does "
                f"not suit {task.id}. Use a policy for {task.id}."
            )
        return self


class CategoricalCloning(LightningModule):
    """Maximum likelihood of the logged choices, from MiniGrid's view: the loss is -E log pi(a | s).

    Args:
        data: The dataset, which sets sizes.
        action_choices: How many actions there are.
        lr: Adam's first rate. It falls to zero along a cosine.
        weight_decay: AdamW's. A recorder that sees the whole level cannot be predicted from one
            view, and a clone that tried would memorise the levels.
    """

    def __init__(
        self,
        data: Transitions,
        action_choices: int = 0,
        lr: float = 2e-3,
        weight_decay: float = 1.0,
    ) -> None:
        super().__init__()
        if not action_choices:
            raise InputError("CategoricalCloning is for MiniGrid. Use --model BehaviourCloning.")
        self.shape, self.lr, self.decay = tuple(data.observations.shape[1:]), lr, weight_decay
        self.actor = actor_network(self.shape, action_choices)

    def training_step(self, batch: Batch) -> Tensor:
        logits = self.actor(view_features(batch.real.observations))
        loss = cross_entropy(logits, batch.real.actions[:, 0].long())
        self.log("cloning_loss", loss)
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimiser = torch.optim.AdamW(
            self.parameters(), self.lr, weight_decay=self.decay, fused=True
        )
        return annealed(optimiser, self.trainer)

    def export(self) -> CategoricalPolicy:
        return CategoricalPolicy.of(self.shape, self.actor.state_dict())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        arrays = self.export().to_arrays()
        checkpoint[CHECKPOINT_KEY] = {key: torch.tensor(value) for key, value in arrays.items()}
