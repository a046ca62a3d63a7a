"""A learned model of how a transition depends on the design. It sees simulated data only.

For the standardised change y = s' - s, under a design that is `offset` away from a centre:

    L (y - mean - J^T offset) / scale ~ Student t, independently in each column
    scale^2 = (scale at the centre)^2 + growth^2 mean(offset^2)

One network gives the mean, J, L, the scale and its growth, from s, a and the centre.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from calib.learning.batches import Transitions
from calib.learning.networks import Standardise, mlp

_DEGREES = 4.0  # of the Student t, a usual choice for robust fits; contacts make heavy tails
_LEAST_LOG_SCALE = -7.0  # about 0.001, or a column that is predicted exactly has no least loss
_LARGEST_OFFSET = 2.0  # in widths: the model saw few perturbations beyond two deviations
_IRLS_ITERATIONS = 3  # they need not converge, since real and simulated rows get the same
_OUTPUT_GAIN, _DECORRELATION_GAIN = 0.1, 0.3  # small, so that J starts near 0 and L near I
_LOG_EPSILON = 1e-10  # the offset is zero at the centre


class _Prediction(NamedTuple):
    """For standardised s' - s, of n columns, and p parameters."""

    errors: Tensor  # (rows, n) at the centre
    jacobian: Tensor  # J, (rows, p, n), of the mean, by the design
    decorrelation: Tensor  # L, (rows, n, n), unit lower triangular
    log_scales: Tensor  # (rows, n) of the decorrelated errors at the centre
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
            self.get_parameter(f"network.{2 * len(hidden)}.weight").mul_(_OUTPUT_GAIN)

    def _predict(self, transitions: Transitions, centres: Tensor) -> _Prediction:
        x = self.inputs(transitions.pairs)
        output = self.network(torch.cat([x, centres.expand(len(x), -1)], dim=1))
        mean, jacobian, lower, scales, growth = output.view(len(x), -1, self.columns).split(
            self.parts, dim=1
        )
        identity = torch.eye(self.columns, device=x.device)
        return _Prediction(
            errors=self.outputs(transitions.changes) - mean[:, 0] - self.linear(x),
            jacobian=jacobian,
            decorrelation=identity + _DECORRELATION_GAIN * lower.tril(-1),
            log_scales=_LEAST_LOG_SCALE + softplus(scales[:, 0] - _LEAST_LOG_SCALE),
            log_growth=growth[:, 0],
        )

    def loss(self, transitions: Transitions, centres: Tensor, offsets: Tensor) -> Tensor:
        """The negative log likelihood for each column, up to a constant."""
        at = self._predict(transitions, centres)
        errors = at.errors - (at.jacobian * offsets[:, :, None]).sum(dim=1)
        # What a straight line misses counts as noise that grows with the offset.
        distance = offsets.square().mean(dim=1, keepdim=True)
        growth = 2 * at.log_growth + (distance + _LOG_EPSILON).log()
        log_scales = torch.logaddexp(2 * at.log_scales, growth) / 2
        scaled = (at.decorrelation * errors[:, None]).sum(dim=2) * (-log_scales).exp()
        return (log_scales + (_DEGREES + 1) / 2 * torch.log1p(scaled.square() / _DEGREES)).mean()

    @torch.no_grad()
    def errors(self, transitions: Transitions, centre: Tensor) -> Tensor:
        """Of the mean at the centre, in the observations' units."""
        return self._predict(transitions, centre).errors * self.outputs.std

    @torch.no_grad()
    def statistics(self, transitions: Transitions, centre: Tensor, widths: Tensor) -> Tensor:
        """The offset from the centre, in widths, that each transition alone would suggest.

        It is the posterior mode under a standard normal prior, softly limited.
        """
        at = self._predict(transitions, centre)
        whitening = at.decorrelation.mT * (-at.log_scales).exp()[:, None]
        errors, jacobian = (
            at.errors[:, None] @ whitening,
            (at.jacobian * widths[:, None]) @ whitening,
        )
        prior, weights = torch.eye(len(widths), device=widths.device), torch.ones_like(errors)
        for _ in range(_IRLS_ITERATIONS):  # iteratively reweighted least squares
            weighted = jacobian * weights
            offsets = torch.linalg.solve(weighted @ jacobian.mT + prior, weighted @ errors.mT)
            weights = (_DEGREES + 1) / (_DEGREES + (errors - offsets.mT @ jacobian).square())
        return _LARGEST_OFFSET * (offsets[:, :, 0] / _LARGEST_OFFSET).tanh()
