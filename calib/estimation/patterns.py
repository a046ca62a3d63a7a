"""Whether residuals depend on a step's inputs in any way, whatever parameters the model has.

Each input, a state or a command, gets a piecewise-linear basis. A gap such as a dead band, a joint
limit or cogging shows as a dependence of one channel's residual on one input's basis.
"""

import numpy as np

from calib.estimation.estimators import CandidateFit
from calib.estimation.score_test import Score, score_of_columns

_KNOTS = 8  # at quantiles of the input: enough for a kink or a ripple, with rows to spare for each
_TESTED = 8  # pairs of a channel and an input, the likeliest; each costs a pass over the chain


def _basis(values: np.ndarray) -> np.ndarray:
    """(rows, knots): hat functions, which add up to 1."""
    knots = np.unique(np.quantile(values, np.linspace(0.01, 0.99, _KNOTS)))
    return np.column_stack([np.interp(values, knots, unit) for unit in np.eye(len(knots))])


def dependence(channels: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """(channels, inputs), each chi-squared with _KNOTS degrees if the rows are independent."""
    statistics = np.zeros((channels.shape[1], inputs.shape[1]))
    for index, basis in enumerate(map(_basis, inputs.T)):
        # Each channel's own variance at each row, since noise may grow with an input.
        totals = channels.T @ basis
        covariances = np.einsum("rc,ra,rb->cab", np.square(channels), basis, basis, optimize=True)
        statistics[:, index] = np.einsum(
            "ca,cab,cb->c", totals, np.linalg.pinv(covariances), totals
        )
    return statistics


def strongest_disturbance(fit: CandidateFit) -> Score:
    """Under estimated states: the score of the best kick to one velocity, by one input."""
    assert fit.steps
    log, _, gradients, change_under = fit.steps
    inputs = np.hstack([log.states[:, fit.model.task.root_size :], log.episodes.actions])
    # These gradients are correlated in time, so their statistic can only rank the pairs.
    ranking = dependence(gradients, inputs)
    scores = []
    for pair in np.argsort(-ranking, axis=None)[:_TESTED]:
        channel, index = np.unravel_index(pair, ranking.shape)
        basis = _basis(inputs[:, index])
        kicks = np.zeros((*gradients.shape, basis.shape[1]))
        kicks[:, channel] = basis
        scores.append(score_of_columns(fit.solution, change_under(kicks)))
    return max(scores)
