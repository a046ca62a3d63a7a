"""The score test: how well one change to a model would explain a fit's residuals, to first order.

    explained = (c'Wr)^2 / c'Wc

r holds the residuals, and c their change, less the part that the fitted parameters can absorb.
"""

from typing import NamedTuple

import numpy as np

from calib.estimation.estimators import CandidateFit, t_score
from calib.estimation.solver import Solution
from calib.models.mujoco.model import MujocoModel

NUDGE = 0.01  # of a scale: linear still, and wide enough to smooth over a contact's onset
_CLIPPED = 0.95  # a contact that switches within the change would otherwise speak for every row


class Score(NamedTuple):
    explained: float  # of the weighted sum of squares
    t_score: float


def score(fit: CandidateFit, other: MujocoModel) -> Score:
    solution = fit.solution
    roots = np.sqrt(solution.weights)[:, None]
    column = np.nan_to_num(fit.change_under(other)) * roots
    sizes = np.linalg.norm(column, axis=1, keepdims=True)
    if not sizes.any():
        return Score(0.0, 0.0)
    column = column * np.minimum(np.quantile(sizes[sizes > 0], _CLIPPED) / (sizes + 1e-300), 1)
    return score_of_columns(solution, column[:, :, None])


def score_of_columns(solution: Solution, columns: np.ndarray) -> Score:
    """For the best combination of some weighted changes, (rows, residuals, changes)."""
    roots = np.sqrt(solution.weights)[:, None]
    residuals = solution.residuals * roots
    known = (solution.jacobian * roots[:, :, None]).reshape(residuals.size, -1)
    own = columns.reshape(residuals.size, -1)
    own = own - known @ np.linalg.lstsq(known.T @ known, known.T @ own)[0]
    best = (own @ np.linalg.lstsq(own.T @ own, own.T @ residuals.ravel())[0]).reshape(
        residuals.shape
    )
    gradients = (best * residuals).sum(axis=1)
    return Score(float(gradients.sum()), t_score(gradients))


def nudged(model: MujocoModel, *names: str) -> MujocoModel:
    """The model with these further parameters free, and a little larger."""
    wider = model.freeing(*names)
    return wider.at(wider.point + NUDGE * wider.scales * np.isin(wider.names, names))
