"""The refinement on single logged steps, whose states were measured exactly.

Each step is simulated at the centre and at a perturbation. Statistics count from that of the
same step at the centre, so the model's errors cancel step by step, and not only on average.
"""

import torch
from torch import Tensor

from calib.designers.config import RefinementConfig
from calib.designers.logged import LoggedRollouts, Paired
from calib.designers.refinements.base import Refinement, thinned
from calib.designers.refinements.dynamics import DynamicsModel
from calib.designers.refinements.matching import Comparison, compare
from calib.learning.batches import Transitions


class PairedRefinement(Refinement):
    fewest_rounds = 8  # with no sampling error, rounds agree sooner

    def __init__(
        self, rollouts: LoggedRollouts, design: Tensor, settings: RefinementConfig
    ) -> None:
        real = thinned(rollouts.data)
        model = DynamicsModel(real, len(design), settings.hidden)
        super().__init__(real, model, rollouts.space, design, settings)
        self.rollouts = rollouts

    def simulate(self) -> tuple[Transitions, Tensor]:
        rows = self.rollouts.choose(self.settings.round_steps // 2).repeat_interleave(2)
        pairs = self.rollouts.run(self.draw, rows, self.centre)
        perturbations = (pairs.designs.to(self.device) - self.centre) / self.widths
        self.latest = self._compare(pairs, perturbations)
        return pairs.simulated, pairs.designs

    def comparison(self) -> Comparison:
        return self.latest

    def _compare(self, pairs: Paired, perturbations: Tensor) -> Comparison:
        simulated = self.statistics(pairs.simulated)
        central, weights = simulated[::2], torch.ones_like(simulated[:, :1])
        real = self.statistics(pairs.logged.take(slice(None, None, 2))) - central
        simulated = simulated - central.repeat_interleave(2, dim=0)
        sides = (real, weights[::2]), (simulated, weights)
        return compare(*sides, self.centre, self.widths, perturbations)
