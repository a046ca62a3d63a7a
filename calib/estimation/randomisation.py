"""The covariance to draw parameters from, so that a draw replays the log about as well as the fit.

A fit's covariance describes it only near its values. Further out a draw meets a bound, or leaves
the curved set of values that the data allow. So each deviation is first limited, by conditioning
on a Gaussian of covariance D, and then all are shrunk until replays pass:

    C' = s^2 (C - C (C + D)^-1 C)
"""

import numpy as np

from calib.estimation.fit import Fit
from calib.estimation.losses import StepLoss
from calib.estimation.metrics import metric_for
from calib.estimation.problem import Problem
from calib.models.distribution import gaussian_shifts
from calib.models.mujoco.model import MujocoModel
from calib.simulators.factory import make_simulator

_DRAWS, _WINDOWS = 24, 100  # of single steps; together about one iteration of a fit
_FEWEST_WINDOWS = 12  # of trajectories
_LINEAR = 1e-4  # of a scale; single steps that are fitted this sharply leave only rounding to draw
_TO_BOUND = (
    2.5  # deviations from a value to its nearer bound, so that under 1% of draws are clipped
)
_WIDEST = 0.25  # a deviation, as a share of the parameter's scale; more is no longer the same body
# The worst draw's error over the fit's. It is below the promised 2, since the test data differ.
_LARGEST_RATIO = 1.5
_ROUNDING = 1e-8  # of a variance
_SHRINKINGS = 6  # each aims at that ratio, so two or three do


def draw_covariance(fit: Fit, problem: Problem, is_good: bool) -> np.ndarray | None:
    """None where the fit's own covariance serves."""
    model, variances = fit.model, np.diag(fit.covariance)
    if not isinstance(model, MujocoModel) or not variances.any():
        return None
    if (
        is_good
        and isinstance(problem.loss, StepLoss)
        and (np.sqrt(variances) < _LINEAR * model.scales).all()
    ):
        return None
    point, (low, high) = np.array(model.point), model.bounds
    limits = np.minimum(
        np.minimum(point - low, high - point) / _TO_BOUND,
        _WIDEST * np.maximum(model.scales, np.abs(point)),
    )
    covariance = fit.covariance
    if (too_wide := variances > limits**2).any():
        std = np.sqrt(variances[too_wide])
        across = covariance[:, too_wide] / std  # at unit scale, for the sake of the inverse
        within = across[too_wide] / std[:, None] + np.diag((limits[too_wide] / std) ** 2)
        covariance = covariance - across @ np.linalg.pinv(within, hermitian=True) @ across.T
        # A value on its bound is held. Rounding would leave it a variance of either sign.
        drawn = np.diag(covariance) > _ROUNDING * variances
        covariance = covariance * np.outer(drawn, drawn)

    rng, metric = np.random.default_rng([problem.seed, 4]), metric_for(problem.loss)
    windows = metric.windows(
        problem.log, model.task, rng, max(_WINDOWS // problem.loss.horizon, _FEWEST_WINDOWS)
    )
    simulator = make_simulator(model, _DRAWS * len(windows), forces=False)
    own = metric.error(windows, windows.predicted_by(model))
    shifts = gaussian_shifts(covariance, rng, _DRAWS)
    shrinkage = 1.0
    for _ in range(_SHRINKINGS):
        simulator.set_parameters(
            np.repeat((point + shrinkage * shifts).clip(low, high), len(windows), axis=0)
        )
        predictions = np.split(windows.rollout(simulator, _DRAWS), _DRAWS)
        worst = max(metric.error(windows, predicted) for predicted in predictions)
        if worst <= _LARGEST_RATIO * own:
            break
        # Errors add in squares. The factor leaves a margin, so that the next replay passes.
        shrinkage *= 0.9 * own * np.sqrt((_LARGEST_RATIO**2 - 1) / (worst**2 - own**2))
    return shrinkage**2 * covariance if too_wide.any() or shrinkage < 1 else None
