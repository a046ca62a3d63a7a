"""The covariance of a fit's errors, by the sandwich estimator.

    covariance = (H + P)^-1 (S + P) (H + P)^-1

H is the Hessian of the loss, S the covariance of its gradient, and P the prior's precision.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from calib.estimation.estimators import BLOCKS, CandidateFit
from calib.estimation.solver import Solution, prior_weights
from calib.estimation.structure import Structure

QUANTILE = float(stdtrit(BLOCKS - 1, 0.975))
# Contacts make the fit nonlinear, which adds error that its Jacobian does not show.
_WIDENING = 1.25
# Missing physics biases a fit, and so does heavy noise, but less. More rows do not remove bias, so
# the allowance for it is the scatter that a fit to this many rows would have.
_ROWS_FOR_BIAS = {"none": math.inf, "weak": 100, "clear": 8}
_SEGMENTS = (
    5  # of the data, between which a wrong model's values move; each still holds much motion
)
_NO_EFFECT = 1e-6  # change in error for a change of one scale; less is rounding
_NEAR_LIMIT, _NUDGE = 0.85, 0.01  # of the action limit; noise of 5% seldom reaches it from lower


def has_no_effect(solution: Solution) -> np.ndarray:
    return np.sqrt(np.diag(solution.curvature) / len(solution.errors)) < _NO_EFFECT


def covariance(
    solution: Solution, structure: Structure = "none", prior: np.ndarray | float = 0.0
) -> np.ndarray:
    """The sandwich covariance over blocks of consecutive rows, in units of the scales."""
    scores, hessian = solution.scores, solution.hessian
    squares, blocks = np.einsum("wp,wq->pq", scores, scores), min(BLOCKS, len(scores))
    totals = np.array([block.sum(axis=0) for block in np.array_split(scores, blocks)])
    scatter = blocks * np.atleast_2d(np.cov(totals, rowvar=False))
    if not solution.robust:
        # The noise alone would cause the Hessian. Counting it again allows for the slight bias
        # that uncertain states give a contact.
        scatter = scatter + hessian
    scatter = scatter + squares * len(scores) / _ROWS_FOR_BIAS[structure]
    if structure == "clear":
        # A fit to one segment alone would move by its gradient over its share of the Hessian.
        parts = np.array([part.sum(axis=0) for part in np.array_split(scores, _SEGMENTS)])
        scatter = scatter + _SEGMENTS**2 * np.atleast_2d(np.cov(parts, rowvar=False))
    held = prior * np.eye(len(hessian))
    inverse = np.linalg.pinv(hessian + held, 1e-13, hermitian=True)
    return _WIDENING**2 * inverse @ (scatter + prior * held) @ inverse


def allowing_for_saturation(
    fit: CandidateFit, structure: Structure
) -> tuple[np.ndarray, np.ndarray]:
    """The values and their covariance, if actions near the limit may act as smaller ones.

    Unlogged noise on such an action is cut off on one side, which would pass for a lower gain.
    """
    model, solution = fit.model, fit.solution
    bounds, count = model.task.action_bounds, len(model.free)
    if fit.is_exact or structure != "none" or not model.task.clips_actions:
        return solution.values, covariance(solution, structure, prior_weights(model, solution))

    def shrink(_: np.ndarray, actions: np.ndarray) -> np.ndarray:
        nearness = (
            (np.abs(actions - bounds.centre) / bounds.radius - _NEAR_LIMIT) / (1 - _NEAR_LIMIT)
        ).clip(0, 1)
        return actions * (1 - _NUDGE * nearness**2)

    base, shrunk = (fit.change_under(replace(fit.model, transformer=t)) for t in (None, shrink))
    column = np.nan_to_num(shrunk - base)
    sizes = np.abs(column).max(axis=1)
    if np.count_nonzero(sizes) < 0.1 * len(sizes):
        return solution.values, covariance(solution)
    column[sizes > 10 * np.quantile(sizes[sizes > 0], 0.9)] = 0  # a contact switched
    wider = replace(solution, jacobian=np.dstack([solution.jacobian, column / _NUDGE]))
    # The values are fitted already, so only the new column's own pull is left to follow.
    fitted = np.linalg.lstsq(solution.curvature, solution.scores.sum(axis=0))[0]
    pull = wider.scores[:, -1].sum() - wider.curvature[-1, :count] @ fitted
    step = -np.linalg.pinv(wider.hessian, 1e-13, hermitian=True)[:count, -1] * pull
    values = np.clip(solution.values + step * model.scales, *model.bounds)
    return values, covariance(wider)[:count, :count]
