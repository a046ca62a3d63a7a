"""The refinement on rollouts of a behaviour policy.

The policy does not go quite where the data went. Weighting each side by a discriminator's
probability of the other gives both the same (s, a), so that only the dynamics differ.
"""

import torch
from torch import Tensor

from calib.designers.config import RefinementConfig
from calib.designers.levels import LevelModel, matching_weights
from calib.designers.refinements.base import Refinement, thinned
from calib.designers.refinements.dynamics import DynamicsModel
from calib.designers.refinements.matching import Comparison, compare
from calib.designers.rollouts import Rollouts
from calib.learning.batches import Batch, Transitions
from calib.learning.discriminator import Discriminator

_OVERLAP_HIDDEN, _OVERLAP_PENALTY = (64, 64), 0.1  # heuristics


class PolicyRefinement(Refinement):
    def __init__(
        self, data: Transitions, rollouts: Rollouts, design: Tensor, settings: RefinementConfig
    ) -> None:
        real = thinned(data)
        model = (
            LevelModel(data, rollouts.acts_at_reset)
            if data.has_images
            else DynamicsModel(data, len(design), settings.hidden)
        )
        super().__init__(real, model, rollouts.space, design, settings)
        self.rollouts = rollouts
        self.overlap = Discriminator(
            data, sees_successor=False, hidden=_OVERLAP_HIDDEN, penalty=_OVERLAP_PENALTY
        )

    def simulate(self) -> tuple[Transitions, Tensor]:
        # A design for each step: a state then says nothing about the design that acts on it.
        steps, length = self.settings.round_steps, self.rollouts.longest_episode
        simulated, designs = self.rollouts.run(self.draw, steps, length, hold=False)
        self.latest, self.offsets = simulated.to(self.device), designs.to(self.device) - self.centre
        self.sides = [self.statistics(self.real), self.statistics(self.latest)]
        return simulated, designs

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = super().training_step(batch, index)
        if index % 2 or batch.real.has_images:
            return loss
        return loss + self.overlap.loss(batch.real, self.latest.sample(batch.real.rows))

    @torch.no_grad()
    def comparison(self) -> Comparison:
        real = self.real.to(self.device)
        if real.has_images:
            weights = matching_weights(real, self.latest)
        else:
            weights = (-self.overlap(real)).sigmoid(), self.overlap(self.latest).sigmoid()
        first, second = ((s, w[:, None]) for s, w in zip(self.sides, weights, strict=True))
        return compare(first, second, self.centre, self.widths, self.offsets / self.widths)
