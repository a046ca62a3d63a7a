"""The method of simulated moments: the design at which a statistic has the dataset's mean.

For a statistic t of a transition, each round gives a linear equation in the design z:

    mean_real t - mean_centre t = S (z - centre) / widths

The sensitivity S is regressed on random perturbations of the design about the centre.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# The errors of consecutive real transitions are correlated, so the sampling error comes from the
# means of this many blocks, a usual number for the method of batch means.
_BLOCKS = 20
_LEAST_SENSITIVITY = 0.002  # a heuristic: less is taken for none, and its square is the ridge
_SIGN_CHANGES_TO_HALVE = 4  # the step size; a heuristic
_UNIDENTIFIED_STD = 0.5  # of a design, by convention; +-2 about 0 span 76% of a search range


class Comparison(NamedTuple):
    """One round's equation."""

    centre: Tensor  # (parameters,)
    widths: Tensor  # (parameters,) standard deviations of the perturbations
    difference: Tensor  # (parameters,) the real mean statistic less the simulated one at the centre
    sensitivity: Tensor  # (parameters, parameters) of the mean statistic to a perturbation
    real_covariance: Tensor  # of the real mean


def compare(
    real: tuple[Tensor, Tensor],
    simulated: tuple[Tensor, Tensor],
    centre: Tensor,
    widths: Tensor,
    perturbations: Tensor,
) -> Comparison:
    """`real` and `simulated` are statistics, (rows, parameters), and weights, (rows, 1).

    `perturbations` are the simulated designs' offsets in widths; some rows must be zero.
    """
    (real_statistics, real_weights), (statistics, weights) = real, simulated
    real_weights, central = real_weights / real_weights.sum(), (perturbations == 0).all(dim=1)
    real_mean = (real_weights * real_statistics).sum(dim=0)
    baseline = (weights * statistics)[central].sum(dim=0) / weights[central].sum()
    weighted = (weights * perturbations).T
    sensitivity = torch.linalg.solve(weighted @ perturbations, weighted @ (statistics - baseline)).T
    parts = (real_weights * (real_statistics - real_mean)).tensor_split(_BLOCKS)
    blocks = torch.stack([part.sum(dim=0) for part in parts])
    parts = centre, widths, real_mean - baseline, sensitivity, blocks.T @ blocks
    return Comparison(*(part.cpu() for part in parts))


class Match(NamedTuple):
    design: Tensor
    scatter: Tensor  # the covariance between the rounds' own answers
    covariance: Tensor  # of the design's error
    identifiable: Tensor  # (parameters,) bool


def match(rounds: Sequence[Comparison]) -> Match:
    """Solve the mean of the rounds' equations. What they leave open stays where it is.

    z = centre + widths (S^T S + ridge I)^-1 S^T (the mean residual at the centre)
    """
    columns = map(torch.stack, zip(*rounds, strict=True))
    centres, widths, differences, sensitivities, real_covariances = columns
    centre, width, jacobians = centres[-1], widths[-1], sensitivities / widths[:, None]

    def residuals(design: Tensor) -> Tensor:
        return differences - (jacobians @ (design - centres)[:, :, None])[:, :, 0]

    sensitivity = jacobians.mean(dim=0) * width
    ridge = _LEAST_SENSITIVITY**2 * torch.eye(len(centre))
    normal = sensitivity.T @ sensitivity + ridge
    inverse = width[:, None] * torch.linalg.solve(normal, sensitivity.T)
    design = centre + inverse @ residuals(centre).mean(dim=0)

    deviations = residuals(design) @ inverse.T
    scatter = deviations.T @ deviations / max(len(rounds) - 1, 1)
    sampling = inverse @ real_covariances.mean(dim=0) @ inverse.T
    unresolved = torch.linalg.solve(normal, ridge)
    # Rounds share the model's bias, so their scatter is not divided by their number.
    covariance = scatter + sampling + _UNIDENTIFIED_STD**2 * unresolved @ unresolved.T
    return Match(design, scatter, covariance, sensitivity.norm(dim=0) > _LEAST_SENSITIVITY)


def kesten_step(rounds: Sequence[Comparison]) -> Tensor:
    """The step toward the latest round's answer.

    It is at most half a width, to stay where the sensitivity was measured. It shrinks for a
    parameter only as its sign keeps changing (Kesten, 1958), so a weak but steady gradient, as
    friction's often is, is followed at full speed.
    """
    steps = torch.stack([match([round]).design - round.centre for round in rounds])
    sign_changes, limit = (steps[1:] * steps[:-1] < 0).sum(dim=0), rounds[-1].widths / 2
    return steps[-1].clamp(-limit, limit) / (1 + sign_changes / _SIGN_CHANGES_TO_HALVE)
