"""A learned model of how a transition depends on the design. It sees simulated data only."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from calib.learning.batches import Transitions
from calib.learning.networks import Standardise, mlp

_DEGREES = 4.0  # of the Student t; contacts make heavy tails
_LEAST_LOG_SCALE = -7.0
_STRONGEST = 2.0  # what one transition can say, in probe widths


class _Prediction(NamedTuple):
    """For standardised s' - s, of n columns, and p parameters."""

    errors: Tensor  # (rows, n) at the centre
    slopes: Tensor  # (rows, p, n) of the mean, by the design
    unmixing: Tensor  # (rows, n, n), unit triangular: it makes the errors independent
    log_scales: Tensor  # (rows, n) of the unmixed errors at the centre
    log_growth: Tensor  # (rows, n) of those scales, away from it


class DynamicsModel(nn.Module):
    """p(s' | s, a, design), with a mean that is linear in the design's offset from a centre."""

    def __init__(self, data: Transitions, parameters: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.inputs, self.outputs = Standardise(data.pairs), Standardise(data.changes)
        width, self.columns = data.pairs.shape[1], data.changes.shape[1]
        self.parts = [1, parameters, self.columns, 1, 1]  # as in _Prediction
        self.network = mlp(width + parameters, hidden, sum(self.parts) * self.columns, nn.SiLU)
        self.linear = nn.Linear(width, self.columns)
        nn.init.zeros_(self.linear.weight)
        with torch.no_grad():
            self.get_parameter(f"network.{2 * len(hidden)}.weight").mul_(0.1)

    def _predict(self, transitions: Transitions, centres: Tensor) -> _Prediction:
        x = self.inputs(transitions.pairs)
        output = self.network(torch.cat([x, centres.expand(len(x), -1)], dim=1))
        mean, slopes, mixing, scales, growth = output.view(len(x), -1, self.columns).split(
            self.parts, dim=1
        )
        return _Prediction(
            errors=self.outputs(transitions.changes) - mean[:, 0] - self.linear(x),
            slopes=slopes,
            unmixing=torch.eye(self.columns, device=x.device) + 0.3 * mixing.tril(-1),
            log_scales=_LEAST_LOG_SCALE + softplus(scales[:, 0] - _LEAST_LOG_SCALE),
            log_growth=growth[:, 0],
        )

    def loss(self, transitions: Transitions, centres: Tensor, offsets: Tensor) -> Tensor:
        """The negative log likelihood for each column, up to a constant."""
        at = self._predict(transitions, centres)
        errors = at.errors - (at.slopes * offsets[:, :, None]).sum(dim=1)
        # What a straight line misses counts as noise that grows with the offset.
        growth = 2 * at.log_growth + (offsets.square().mean(dim=1, keepdim=True) + 1e-10).log()
        log_scales = torch.logaddexp(2 * at.log_scales, growth) / 2
        scaled = (at.unmixing * errors[:, None]).sum(dim=2) * (-log_scales).exp()
        return (log_scales + (_DEGREES + 1) / 2 * torch.log1p(scaled.square() / _DEGREES)).mean()

    @torch.no_grad()
    def evidence(self, transitions: Transitions, centre: Tensor, widths: Tensor) -> Tensor:
        """The offset from the centre, in widths, that each transition alone would suggest.

        It is the posterior mode under a standard normal prior, softly limited.
        """
        at = self._predict(transitions, centre)
        whitening = at.unmixing.mT * (-at.log_scales).exp()[:, None]
        errors, slopes = at.errors[:, None] @ whitening, (at.slopes * widths[:, None]) @ whitening
        prior, weights = torch.eye(len(widths), device=widths.device), torch.ones_like(errors)
        for _ in range(3):  # iteratively reweighted least squares
            weighted = slopes * weights
            offsets = torch.linalg.solve(weighted @ slopes.mT + prior, weighted @ errors.mT)
            weights = (_DEGREES + 1) / (_DEGREES + (errors - offsets.mT @ slopes).square())
        return _STRONGEST * (offsets[:, :, 0] / _STRONGEST).tanh()
