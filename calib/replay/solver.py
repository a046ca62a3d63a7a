"""Robust, bounded Levenberg-Marquardt over windows.

It minimises sum_w log(1 + (|r_w| / c)^2), the Cauchy loss on each window's residual norm. The
scale c follows a quantile of the norms: far from the answer the fit is close to plain least
squares, and near it only the windows that really disagree are discounted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calib.datasets.windows import Windows, window_errors
from calib.progress import progress_bar
from calib.simulators.limbs import parameter_probes
from calib.simulators.mujoco_world import MujocoWorld

MAX_ITERATIONS = 50
ROUNDING = 1e-6  # errors below this come from float32 storage
_DIFFERENCE_STEP = 1e-6  # all steps and tolerances are in units of each parameter's scale
_SCALE_QUANTILE = 0.75
_ROBOT_LENIENCY = 12.0  # its fastest motion has the largest errors, and is no outlier
_LARGEST_STEP = 2.0
_NEAR_BOUND = 0.02
_SCAN_POINTS = 7
_ESCAPE_GAIN = 0.01
_STEEPEST_SLOPE = 1e3  # beyond this a contact switched within the difference step


@dataclass(frozen=True)
class Solution:
    values: np.ndarray  # (parameters,)
    residuals: np.ndarray  # (windows, residuals)
    jacobian: np.ndarray  # (windows, residuals, parameters), per unit of each parameter's scale
    errors: np.ndarray  # (windows,)
    robust: bool = True  # else the residuals are weighted already
    leniency: float = 1.0  # widens the loss toward plain least squares

    @cached_property
    def loss_scale(self) -> float:
        return max(self.leniency * float(np.quantile(self.errors, _SCALE_QUANTILE)), ROUNDING)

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
            -1, self.jacobian.shape[-1]
        )
        return rows.T @ rows

    @property
    def hessian(self) -> np.ndarray:
        """The curvature, with that of the Cauchy loss itself."""
        squares = np.einsum("wp,wq->pq", self.scores, self.scores)
        return self.curvature - self.robust * 2 * squares / self.loss_scale**2


def anchor(world: MujocoWorld, at: Solution) -> float:
    """For a robot, the weight of a prior that holds each value within a scale of the model's.

    It is the variance of the residuals as the parameters feel it, so it counts only in directions
    that the data leave open.
    """
    if not world.task.is_robot:
        return 0.0
    return (
        float(np.square(at.scores).sum() / (np.trace(at.curvature) + 1e-300)) if at.robust else 1.0
    )


def _departures(world: MujocoWorld, values: np.ndarray) -> np.ndarray:
    return (values - np.clip([p.nominal for p in world.free], *world.bounds)) / world.scales


def solve(
    world: MujocoWorld, windows: Windows, start: np.ndarray, tolerance: float = 1e-6
) -> Solution:
    """Fit the world's free parameters to the windows, until steps fall below `tolerance`."""
    linearise = _lineariser(world, windows)
    current, damping = linearise(start), 1e-4
    with progress_bar("Fitting", MAX_ITERATIONS, " iterations") as bar:
        for _ in range(MAX_ITERATIONS):
            step = bounded_step(world, current, damping)
            values = np.clip(current.values + step * world.scales, *world.bounds)
            if np.abs(step).max() < tolerance:
                return replace(current, values=values)  # too small a step to need checking
            trial = linearise(values)
            gain = current.loss(current.loss_scale) - trial.loss(current.loss_scale)
            before, after = (
                np.square(_departures(world, at.values)).sum() for at in (current, trial)
            )
            gain += anchor(world, current) * (before - after) / current.loss_scale**2 / len(windows)
            if gain > 0:
                current, damping = trial, damping / 10
            else:
                damping = max(10 * damping, 0.3)
            if abs(gain) < 40 * tolerance * current.loss(current.loss_scale):
                break
            bar.update()
    return current


def evaluate(world: MujocoWorld, windows: Windows, values: np.ndarray) -> Solution:
    """The residuals at these values, with no slopes."""
    residuals = windows.residuals_at(world, values)
    slopes = np.zeros((*residuals.shape, 0))
    return Solution(values, np.nan_to_num(residuals), slopes, window_errors(residuals))


def escape(world: MujocoWorld, windows: Windows, at: Solution) -> np.ndarray | None:
    """A better point than a local minimum, if moving one parameter across its range finds one.

    Friction makes such minima: near zero, and wherever nothing slips.
    """
    simulator = world.simulator(_SCAN_POINTS * len(windows), forces=False)
    best, least = None, at.loss(at.loss_scale) - _ESCAPE_GAIN
    for index, parameter in enumerate(world.free):
        spacing = np.geomspace if parameter.low > 0 else np.linspace
        probes = np.tile(at.values, (_SCAN_POINTS, 1))
        probes[:, index] = spacing(parameter.low, parameter.high, _SCAN_POINTS + 2)[1:-1]
        losses = _cauchy(window_errors(windows.residuals(simulator, probes)), at.loss_scale)
        if losses.min() < least:
            best, least = probes[losses.argmin()], losses.min()
    return best


def _cauchy(errors: np.ndarray, scale: float) -> np.ndarray:
    return np.log1p((errors / scale) ** 2).mean(axis=-1)


def _lineariser(world: MujocoWorld, windows: Windows) -> Callable[[np.ndarray], Solution]:
    """Residuals and every finite-difference column come from one batch."""
    by_value, (scales, high) = (
        parameter_probes(world.stock, world.free),
        (world.scales, world.bounds[1]),
    )
    simulator = world.simulator((len(by_value.members) + 1) * len(windows), forces=False)
    reach = np.tile(by_value.reach, windows.actions.shape[1]).T[windows.scored]

    leniency = _ROBOT_LENIENCY if world.task.is_robot else 1.0

    def linearise(values: np.ndarray) -> Solution:
        steps = _DIFFERENCE_STEP * np.where(values + _DIFFERENCE_STEP * scales > high, -1, 1)
        probes = np.vstack([values, values + by_value.members * steps * scales])
        residuals = windows.residuals(simulator, probes)
        jacobian = np.moveaxis(residuals[1:] - residuals[0], 0, -1)[..., by_value.groups] * (
            reach / steps
        )
        jacobian[~(np.abs(jacobian).max(axis=(1, 2)) < _STEEPEST_SLOPE)] = 0  # NaN too
        return Solution(
            values,
            np.nan_to_num(residuals[0]),
            jacobian,
            window_errors(residuals[0]),
            leniency=leniency,
        )

    return linearise


def bounded_step(
    world: MujocoWorld, at: Solution, damping: float, largest: float = _LARGEST_STEP
) -> np.ndarray:
    """The damped Gauss-Newton step, among the parameters that no bound is holding back."""
    prior, (low, high) = anchor(world, at), world.bounds
    gradient = at.scores.sum(axis=0) + prior * _departures(world, at.values)
    moving = ~np.where(gradient > 0, at.values <= low + 1e-12, at.values >= high - 1e-12)
    curvature = at.curvature[np.ix_(moving, moving)]
    floor = 1e-12 * (np.trace(curvature) + 1)  # holds parameters that have no effect in place
    hessian = curvature + np.diag(damping * np.diag(curvature) + floor + prior)
    step = np.zeros(len(at.values))
    step[moving] = -np.linalg.solve(hessian, gradient[moving])
    # Stop short of a bound on first meeting it: at zero friction or mass the slopes mislead.
    room = np.where(step < 0, at.values - low, high - at.values) / world.scales
    reach = np.minimum(np.where(room > _NEAR_BOUND, 0.8 * room, room), largest)
    return np.clip(step, -reach, reach)
