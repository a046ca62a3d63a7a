"""Refining the search's answer. This stage is the project's own, and not in the paper.

Near the answer, the ideal discriminator's logit is linear in a summary statistic of each
transition, and is flat when the real and simulated means of that statistic agree. So each round
learns the statistic from perturbations about a centre, and moves the centre to where they agree.

Each parameter's perturbations then adapt to its sensitivity:

    width <- width (wanted sensitivity / sensitivity)^(1/4)
"""

from typing import Any, cast

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from calib.designers.buffer import ReplayBuffer
from calib.designers.config import RefinementConfig
from calib.designers.levels import LevelModel
from calib.designers.refinements.dynamics import DynamicsModel
from calib.designers.refinements.matching import Comparison, Match, kesten_step, match
from calib.designers.space import DesignSpace
from calib.learning.batches import Batch, RandomBatches, Transitions

# These values are heuristics, and none is derived.
_REAL_ROWS = 16_000  # as many as a round simulates by default
_REAL_BATCH = 128  # rows of the data in an update
_BUFFERED_ROUNDS = 12  # it bounds the size of a checkpoint
_POOLED_SHARE = 0.4  # of the rounds so far, the latest: in the others the centre was still moving
_WIDTHS = (0.02, 0.3)  # of the perturbations, in design units; they start at the wider
_WANTED_SENSITIVITY = 0.3  # wider perturbations stand out from noise, but are less linear
# A parameter with a lower sensitivity may exceed _WIDTHS, or friction comes out biased.
_LOW_SENSITIVITY, _WIDEST = 0.12, 0.8
_SENSITIVITY_FLOOR = 0.01  # a noisy estimate can be zero or negative
_WIDTH_EXPONENT = 0.25  # small, so that one noisy estimate changes a width little
_LARGEST_GRADIENT_NORM = 1.0
_ROUNDS_TO_HALVE_RATE = 20


def thinned(data: Transitions) -> Transitions:
    """As many rows as are worth comparing with a round, in their order."""
    return data.take(torch.randperm(data.rows)[:_REAL_ROWS].sort().values)


class Refinement(LightningModule):
    """An epoch is one round: roll out, train the dynamics model, compare with the dataset."""

    fewest_rounds = 14  # so that convergence is judged on at least six
    origin: Tensor
    centre: Tensor
    widths: Tensor

    def __init__(
        self,
        real: Transitions,
        model: DynamicsModel | LevelModel,
        space: DesignSpace,
        design: Tensor,
        settings: RefinementConfig,
    ) -> None:
        super().__init__()
        self.real, self.model, self.space, self.settings = real, model, space, settings
        self.register_buffer("origin", design.clone())
        self.register_buffer("centre", design.clone())
        self.register_buffer("widths", torch.full_like(design, _WIDTHS[1]))
        # The moving average of the weights spans half a round.
        average = get_ema_multi_avg_fn(1 - 1 / max(settings.updates / 2, 1))
        self.smoothed = AveragedModel(self.model, multi_avg_fn=average)
        self.buffer = ReplayBuffer(_BUFFERED_ROUNDS * settings.round_steps)
        self.comparisons: list[Comparison] = []

    def simulate(self) -> tuple[Transitions, Tensor]:
        """A round's transitions and designs.

        Their statistics are taken here, before the model learns from them, as for the real ones.
        """
        raise NotImplementedError

    def comparison(self) -> Comparison:
        """Of the latest round with the data."""
        raise NotImplementedError

    def observed(self, simulated: Transitions) -> Transitions:
        """As the log's sensors would have recorded them."""
        return simulated

    @property
    def batches(self) -> RandomBatches:
        return RandomBatches(self.real, _REAL_BATCH, self.settings.updates)

    def result(self) -> Match:
        return match(self.comparisons[-max(round(_POOLED_SHARE * len(self.comparisons)), 1) :])

    @property
    def converged(self) -> bool:
        if len(self.comparisons) < self.fewest_rounds:
            return False
        result = self.result()
        # A search range is 2 wide before it is scaled, and the tanh's slope is 1 / cosh^2.
        shares = result.scatter.diagonal().sqrt() / result.design.cosh().square() / 2
        return bool((shares[result.identifiable] < self.settings.tolerance).all())

    def draw(self, size: int) -> Tensor:
        """Every other simulation stays at the centre."""
        perturbations = torch.randn(size, len(self.centre), device=self.device)
        perturbations[::2] = 0
        return self.centre + self.widths * perturbations

    def on_train_start(self) -> None:
        self.trainer.should_stop = self.converged  # resumed after it had finished

    def on_train_epoch_start(self) -> None:
        simulated, designs = self.simulate()
        offsets = designs.to(self.device) - self.centre
        moved = (self.centre - self.origin).expand_as(offsets)
        self.buffer.add(simulated, torch.cat([moved, offsets], dim=1).cpu())

    def training_step(self, batch: Batch, index: int) -> Tensor:
        simulated, (designs,) = self.buffer.sample(self.settings.batch_size, self.device)
        loss = self.model.loss(self.observed(simulated), *designs.chunk(2, dim=1))
        if index == 0:
            self.log("dynamics_loss", loss, on_step=False, on_epoch=True)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        self.smoothed.update_parameters(self.model)

    def on_train_epoch_end(self) -> None:
        if self.current_epoch:
            self.comparisons.append(self.comparison())
            step = kesten_step(self.comparisons).to(self.device)
            self.centre = self.centre + step
            self.widths = self._adapted_widths(self.comparisons[-1].sensitivity.to(self.device))
        self.log_dict(self.space.named(self.centre.cpu().numpy()))
        self.trainer.should_stop = self.converged
        if self.trainer.should_stop or self.current_epoch + 1 == self.trainer.max_epochs:
            self.buffer.clear()  # it would be most of the last checkpoint

    def _adapted_widths(self, sensitivity: Tensor) -> Tensor:
        own = sensitivity.diagonal().clamp(min=_SENSITIVITY_FLOOR)
        usual = self.widths * (_WANTED_SENSITIVITY / own) ** _WIDTH_EXPONENT
        needed = self.widths * (_LOW_SENSITIVITY / own) ** _WIDTH_EXPONENT
        return torch.maximum(usual.clamp(*_WIDTHS), needed.clamp(max=_WIDEST))

    def statistics(self, transitions: Transitions) -> Tensor:
        model = cast(DynamicsModel | LevelModel, self.smoothed.module)
        return model.statistics(transitions.to(self.device), self.centre - self.origin, self.widths)

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        torch.nn.utils.clip_grad_norm_(
            self.model.parameters(), _LARGEST_GRADIENT_NORM, foreach=True
        )

    def configure_optimizers(self) -> Any:
        weights = [w for name, w in self.named_parameters() if not name.startswith("smoothed.")]
        optimiser = torch.optim.Adam(weights, self.settings.lr, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda round: 1 / (1 + round / _ROUNDS_TO_HALVE_RATE)
        )
        return [optimiser], [schedule]

    def get_extra_state(self) -> list[list[Tensor]]:
        return [list(comparison) for comparison in self.comparisons]

    def set_extra_state(self, state: list[list[Tensor]]) -> None:
        self.comparisons = [Comparison(*parts) for parts in state]
