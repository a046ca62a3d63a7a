"""Finding the design at which simulated evidence has the same mean as the dataset's."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_BLOCKS = 20  # of consecutive real transitions, whose errors are correlated
_LEAST_RESPONSE = 0.002  # a response below this, in evidence for a probe width, is taken for none
_TURNS_TO_HALVE = 4
_UNKNOWN = 0.5  # the deviation of a design about which the evidence says nothing


class Comparison(NamedTuple):
    """One round's equation: gap = response @ (the true design - centre) / widths."""

    centre: Tensor  # (parameters,)
    widths: Tensor  # (parameters,) of the probes
    gap: Tensor  # (parameters,) the real mean evidence less the simulated one at the centre
    response: Tensor  # (parameters, parameters) of the mean evidence to a probe
    real_covariance: Tensor  # of the real mean


def compare(
    real: tuple[Tensor, Tensor],
    simulated: tuple[Tensor, Tensor],
    centre: Tensor,
    widths: Tensor,
    probes: Tensor,
) -> Comparison:
    """`real` and `simulated` are evidence, (rows, parameters), and weights, (rows, 1).

    `probes` are the simulated designs' offsets in widths; some rows must be zero.
    """
    (real_evidence, real_weights), (evidence, weights) = real, simulated
    real_weights, central = real_weights / real_weights.sum(), (probes == 0).all(dim=1)
    real_mean = (real_weights * real_evidence).sum(dim=0)
    baseline = (weights * evidence)[central].sum(dim=0) / weights[central].sum()
    weighted = (weights * probes).T
    response = torch.linalg.solve(weighted @ probes, weighted @ (evidence - baseline)).T
    parts = (real_weights * (real_evidence - real_mean)).tensor_split(_BLOCKS)
    blocks = torch.stack([part.sum(dim=0) for part in parts])
    parts = centre, widths, real_mean - baseline, response, blocks.T @ blocks
    return Comparison(*(part.cpu() for part in parts))


class Match(NamedTuple):
    design: Tensor
    scatter: Tensor  # the covariance between the rounds' own answers
    covariance: Tensor  # of the design's error
    responds: Tensor  # (parameters,) bool


def match(rounds: Sequence[Comparison]) -> Match:
    """Solve the mean of the rounds' equations. What they leave open stays where it is."""
    centres, widths, gaps, responses, real_covariances = map(torch.stack, zip(*rounds, strict=True))
    centre, width, slopes = centres[-1], widths[-1], responses / widths[:, None]

    def unexplained(design: Tensor) -> Tensor:
        return gaps - (slopes @ (design - centres)[:, :, None])[:, :, 0]

    response = slopes.mean(dim=0) * width
    ridge = _LEAST_RESPONSE**2 * torch.eye(len(centre))
    normal = response.T @ response + ridge
    inverse = width[:, None] * torch.linalg.solve(normal, response.T)
    design = centre + inverse @ unexplained(centre).mean(dim=0)

    deviations = unexplained(design) @ inverse.T
    scatter = deviations.T @ deviations / max(len(rounds) - 1, 1)
    sampling = inverse @ real_covariances.mean(dim=0) @ inverse.T
    left_open = torch.linalg.solve(normal, ridge)
    # Rounds share the model's bias, so their scatter is not divided by their number.
    covariance = scatter + sampling + _UNKNOWN**2 * left_open @ left_open.T
    return Match(design, scatter, covariance, response.norm(dim=0) > _LEAST_RESPONSE)


def approach(rounds: Sequence[Comparison]) -> Tensor:
    """The step toward the latest round's answer.

    It shrinks for a parameter only as that one's direction keeps changing (Kesten, 1958), so a
    weak but steady pull, as friction's often is, is followed at full speed.
    """
    steps = torch.stack([match([round]).design - round.centre for round in rounds])
    turns, reach = (steps[1:] * steps[:-1] < 0).sum(dim=0), rounds[-1].widths / 2
    return steps[-1].clamp(-reach, reach) / (1 + turns / _TURNS_TO_HALVE)
