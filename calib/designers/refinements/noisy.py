"""The refinement on logged steps whose states were measured with noise.

The simulated observations get the same noise, so that it biases both sides' statistics alike.
Its deviation for each column follows from the spread m of the model's errors on each side:

    noise^2 <- noise^2 + (m_real^2 - m_simulated^2) / 4

A change of state holds the noise of two readings, so this goes half of the way.
"""

import math
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from calib.designers.config import RefinementConfig
from calib.designers.logged import LoggedRollouts, Paired
from calib.designers.refinements.dynamics import DynamicsModel
from calib.designers.refinements.matching import Comparison, Match, compare
from calib.designers.refinements.paired import PairedRefinement
from calib.estimation.shooting import MAD_TO_DEVIATION
from calib.learning.batches import Transitions

_SETTLING = 0.015  # s; a foot that noise has put into the floor is pushed out in about this time
_SPAN = 0.06  # s; a slip or a fall then outgrows the noise, and the logged actions still fit
_LONGEST_SPAN = 10  # steps; the model is given every action of a transition
# Rollouts from noisy states drift, which leaves a bias that no round shows. In trials on four
# bodies, errors reached 1.5 times the half-width of the intervals without this factor.
_BIAS_ALLOWANCE = 2.0


class NoisyRefinement(PairedRefinement):
    fewest_rounds = 14
    noise: Tensor

    def __init__(
        self, rollouts: LoggedRollouts, design: Tensor, settings: RefinementConfig, period: float
    ) -> None:
        """`period` is a step's length in seconds."""
        # Short episodes get short rollouts, so that about half of the rows can still start one.
        room = max(int(rollouts.reach.max()) // 6, 1)
        settling, span = (
            min(math.ceil(s / period), _LONGEST_SPAN, room) for s in (_SETTLING, _SPAN)
        )
        if rollouts.reach.max() >= settling + 2 * span:
            rollouts = replace(rollouts, settling=settling, span=span, count=2)
        super().__init__(rollouts, design, settings)
        self.register_buffer("noise", torch.zeros(self.real.observations.shape[1]))

    def result(self) -> Match:
        result = super().result()
        return result._replace(covariance=_BIAS_ALLOWANCE**2 * result.covariance)

    def observed(self, simulated: Transitions) -> Transitions:
        return self._shifted(simulated, self._draw_noise(simulated))

    def _draw_noise(self, like: Transitions) -> Tensor:
        return self.noise * torch.randn(2, *like.observations.shape, device=self.device)

    @staticmethod
    def _shifted(simulated: Transitions, noise: Tensor) -> Transitions:
        return simulated._replace(
            observations=simulated.observations + noise[0],
            next_observations=simulated.next_observations + noise[1],
        )

    def _compare(self, pairs: Paired, perturbations: Tensor) -> Comparison:
        simulated = pairs.simulated.to(self.device)
        if self.current_epoch:  # the model has learned nothing before that
            self._match_noise(simulated.take(slice(None, None, 2)))
        # Antithetic draws: the part of a statistic that is linear in the noise cancels.
        noise = self._draw_noise(simulated)
        first, second = (self.statistics(self._shifted(simulated, n)) for n in (noise, -noise))
        real, statistics = self.statistics(self.real), (first + second) / 2
        sides = (real, torch.ones_like(real[:, :1])), (statistics, torch.ones_like(first[:, :1]))
        return compare(*sides, self.centre, self.widths, perturbations)

    def _match_noise(self, central: Transitions) -> None:
        model = cast(DynamicsModel, self.smoothed.module)
        real, simulated = (
            MAD_TO_DEVIATION * model.errors(side, self.centre - self.origin).abs().median(0).values
            for side in (self.real.to(self.device), self.observed(central))
        )
        self.noise = (self.noise**2 + (real**2 - simulated**2) / 4).clamp(min=0).sqrt()
