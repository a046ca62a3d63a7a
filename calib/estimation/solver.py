"""Robust, bounded Levenberg-Marquardt over windows.

    minimise  sum_w c^2 log(1 + |r_w(x)|^2 / c^2)  +  sum_i p_i 4 log(1 + d_i^2 / 4)
    step      (J'WJ + damping diag(J'WJ) + P) dx = -(J'Wr + P d)
    weights   W = 1 / (1 + |r|^2 / c^2),  P = p / (1 + d^2 / 4),  d = x - nominal

The loss scale c follows a quantile of the norms: far from the answer the fit is close to plain
least squares, and near it only the windows that really disagree are discounted. All steps and
tolerances are in units of each parameter's scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from calib.core.progress import progress_bar
from calib.estimation.differences import jacobian, narrow_steps, parameter_colouring
from calib.estimation.losses import Loss
from calib.estimation.windows import Windows, window_errors
from calib.models.mujoco.model import MujocoModel
from calib.simulators.factory import make_simulator

MAX_ITERATIONS = 50  # a fit that converges takes 5 to 20
ROUNDING = 1e-6  # errors below this come from float32 storage
_SCALE_QUANTILE = 0.75  # so up to a quarter of the windows can be outliers
_PRIOR_TAIL = 2.0  # scales from the nominal value, at which a prior has half its weight
_LARGEST_STEP = 2.0  # scales, or times a larger value; beyond this the Jacobian says little
_NEAR_BOUND = 0.02  # from this close, a step may reach a bound
_SCAN_POINTS = 7  # across a parameter's range, which is enough to find another basin
_ESCAPE_GAIN = 0.01  # in the mean loss; less is no other minimum
_STEEPEST_SLOPE = 1e3  # beyond this a contact switched within the difference step
_FIRST_DAMPING, _RETRY_DAMPING = 1e-4, 0.3  # nearly Gauss-Newton, and the least after a bad step
_MANY_PARAMETERS = 6  # from here on, a Jacobian costs enough to try a step before taking one there
_STALLED = 40  # tolerances: a relative change of the loss below this ends the search


@dataclass(frozen=True)
class Solution:
    values: np.ndarray  # (parameters,)
    residuals: np.ndarray  # (windows, residuals)
    jacobian: np.ndarray  # (windows, residuals, parameters), per unit of each parameter's scale
    errors: np.ndarray  # (windows,)
    robust: bool = True  # else the residuals are weighted already
    relative_scale: float = 1.0  # see Loss.scale

    @cached_property
    def loss_scale(self) -> float:
        return max(self.relative_scale * float(np.quantile(self.errors, _SCALE_QUANTILE)), ROUNDING)

    def loss(self, scale: float) -> float:
        return float(_cauchy(self.errors, scale))

    @cached_property
    def weights(self) -> np.ndarray:
        return 1 / (1 + self.robust * (self.errors / self.loss_scale) ** 2)

    @cached_property
    def scores(self) -> np.ndarray:
        """Each window's part of the gradient, (windows, parameters)."""
        return self.weights[:, None] * np.einsum("wrp,wr->wp", self.jacobian, self.residuals)

    @cached_property
    def curvature(self) -> np.ndarray:
        rows = (np.sqrt(self.weights)[:, None, None] * self.jacobian).reshape(
            self.residuals.size, -1
        )
        return rows.T @ rows

    @property
    def hessian(self) -> np.ndarray:
        """The curvature, with that of the Cauchy loss itself."""
        squares = np.einsum("wp,wq->pq", self.scores, self.scores)
        return self.curvature - self.robust * 2 * squares / self.loss_scale**2


def prior_weights(model: MujocoModel, at: Solution) -> np.ndarray:
    """P: each prior's precision, times the variance of the residuals as the parameters feel it.

    A prior therefore counts only in directions that the data leave open. Its tails are heavy,
    so it lets go of a value that is really far from the nominal one.
    """
    variance = np.square(at.scores).sum() / (np.trace(at.curvature) + 1e-300) if at.robust else 1
    return (
        variance
        * model.prior_precisions
        / (1 + np.square(_departures(model, at.values) / _PRIOR_TAIL))
    )


def _departures(model: MujocoModel, values: np.ndarray) -> np.ndarray:
    return (values - np.clip([p.nominal for p in model.free], *model.bounds)) / model.scales


def solve(
    model: MujocoModel, windows: Windows, loss: Loss, tolerance: float | None = None
) -> Solution:
    """Fit the model's free parameters to the windows, from its present values."""
    linearise, tolerance = _lineariser(model, windows, loss), tolerance or loss.tolerance
    current, damping = linearise(np.array(model.point)), _FIRST_DAMPING
    tries_first = len(model.free) >= _MANY_PARAMETERS
    with progress_bar("Fitting", MAX_ITERATIONS, " iterations") as bar:
        for _ in range(MAX_ITERATIONS):
            step = bounded_step(model, current, damping)
            values = np.clip(current.values + step * model.scales, *model.bounds)
            if np.abs(step).max() < tolerance and not _nears_exact(current, step, loss):
                return replace(current, values=values)  # too small a step to need checking
            trial = evaluate(model.at(values), windows) if tries_first else linearise(values)
            gain = _gain(model, current, trial)
            stalled = abs(gain) < _STALLED * tolerance * current.loss(current.loss_scale)
            if gain <= 0:
                damping = max(10 * damping, _RETRY_DAMPING)
            elif tries_first and stalled:  # so slight a step leaves the Jacobian as it was
                current = replace(
                    current, values=values, residuals=trial.residuals, errors=trial.errors
                )
            else:
                current, damping = linearise(values) if tries_first else trial, damping / 10
            if stalled:
                break
            bar.update()
    return current


def _gain(model: MujocoModel, current: Solution, trial: Solution) -> float:
    """The fall in a window's mean loss, with the prior's part."""
    scale = current.loss_scale
    before, after = (np.square(_departures(model, at.values)) for at in (current, trial))
    prior = prior_weights(model, current) @ (before - after) / scale**2 / len(current.errors)
    return current.loss(scale) - trial.loss(scale) + float(prior)


def _nears_exact(at: Solution, step: np.ndarray, loss: Loss) -> bool:
    """Whether the step removes most of an error that is not yet rounding, and needs checking."""
    squares = (at.weights * at.errors**2).sum()
    return bool(at.errors.mean() > loss.exact / 2 and step @ at.curvature @ step > squares / 2)


def evaluate(model: MujocoModel, windows: Windows) -> Solution:
    """The residuals at the model's values, with no Jacobian."""
    residuals = windows.residuals_of(model)
    no_columns = np.zeros((*residuals.shape, 0))
    return Solution(
        np.array(model.point), np.nan_to_num(residuals), no_columns, window_errors(residuals)
    )


def escape(model: MujocoModel, windows: Windows, at: Solution) -> np.ndarray | None:
    """A better point than a local minimum, if moving one parameter across its range finds one.

    Friction makes such minima: near zero, and wherever nothing slips.
    """
    simulator = make_simulator(model, _SCAN_POINTS * len(windows), forces=False)
    best, least = None, at.loss(at.loss_scale) - _ESCAPE_GAIN
    for index, parameter in enumerate(model.free):
        spacing: Any = np.geomspace if parameter.low > 0 else np.linspace
        points = np.tile(at.values, (_SCAN_POINTS, 1))
        points[:, index] = spacing(parameter.low, parameter.high, _SCAN_POINTS + 2)[1:-1]
        losses = _cauchy(window_errors(windows.residuals(simulator, points)), at.loss_scale)
        if losses.min() < least:
            best, least = points[losses.argmin()], losses.min()
    return best


def _cauchy(errors: np.ndarray, scale: float) -> np.ndarray:
    return np.log1p((errors / scale) ** 2).mean(axis=-1)


def _lineariser(
    model: MujocoModel, windows: Windows, loss: Loss
) -> Callable[[np.ndarray], Solution]:
    """The residuals and every column of the Jacobian come from one batch."""
    colouring, scales = parameter_colouring(model.stock, model.free), model.scales
    entries = np.tile(np.arange(len(colouring.sparsity)), windows.actions.shape[1])
    colouring = colouring.of_outputs(entries[windows.scored])
    simulator = make_simulator(model, (colouring.size + 1) * len(windows), forces=False)

    def linearise(values: np.ndarray) -> Solution:
        residuals = np.empty((len(windows), len(colouring.sparsity)))

        def changes(shifts: np.ndarray) -> np.ndarray:
            batch = windows.residuals(simulator, np.vstack([values, values + shifts * scales]))
            residuals[:] = batch[0]
            return batch[1:] - batch[0]

        steps = narrow_steps(model)
        matrix = jacobian(
            changes, np.where(values + steps * scales > model.bounds[1], -steps, steps), colouring
        )
        matrix[~(np.abs(matrix).max(axis=(1, 2)) < _STEEPEST_SLOPE)] = 0  # NaN too
        errors = window_errors(residuals)
        return Solution(values, np.nan_to_num(residuals), matrix, errors, relative_scale=loss.scale)

    return linearise


def bounded_step(
    model: MujocoModel, at: Solution, damping: float, largest: float = _LARGEST_STEP
) -> np.ndarray:
    """The damped Gauss-Newton step, among the parameters that no bound is holding back."""
    prior, (low, high) = prior_weights(model, at), model.bounds
    gradient = at.scores.sum(axis=0) + prior * _departures(model, at.values)
    moving = ~np.where(gradient > 0, at.values <= low + 1e-12, at.values >= high - 1e-12)
    curvature = at.curvature[np.ix_(moving, moving)]
    floor = 1e-12 * (np.trace(curvature) + 1)  # holds parameters that have no effect in place
    hessian = curvature + np.diag(damping * np.diag(curvature) + floor + prior[moving])
    step = np.zeros(len(at.values))
    step[moving] = -np.linalg.solve(hessian, gradient[moving])
    # Stop short of a bound on first meeting it: at zero friction or mass the Jacobian misleads.
    room = np.where(step < 0, at.values - low, high - at.values) / model.scales
    reach = np.minimum(
        np.where(room > _NEAR_BOUND, 0.8 * room, room),
        largest * np.maximum(np.abs(at.values) / model.scales, 1),
    )
    return np.clip(step, -reach, reach)
