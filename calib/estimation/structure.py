"""Whether what a fit leaves is noise, or has a structure."""

from dataclasses import replace
from typing import Literal

import numpy as np

from calib.datasets.log import Log
from calib.estimation.estimators import CandidateFit
from calib.estimation.metrics import Metric
from calib.estimation.patterns import dependence, strongest_disturbance
from calib.estimation.score_test import NUDGE, nudged, score
from calib.estimation.selection import (
    LEAST_CHI_SQUARED,
    MAIN_PARAMETERS,
    single_candidates,
    untried,
)
from calib.estimation.windows import EXACT, Windows, paired_steps, window_errors
from calib.models.mujoco.model import MujocoModel

type Structure = Literal["none", "weak", "clear"]

SMALL_ERROR = 0.15  # of a typical step's change; unlogged forces that are larger are a gap
_ABOVE_NOISE = 1.5  # times the noise's own error; errors of the estimated starts add less
_MOST_BROKEN = 0.4  # of the steps; contacts alone break the chain at fewer
_FEWEST_PAIRS = 60  # of consecutive steps; with fewer, structure could hide from these tests
_NOISE_TEST_PAIRS = 400
_TOWARD = 0.05  # the share of the way to a prediction: little enough to stay linear
_CLEAR = 3.0  # standard errors
_WEAK_SHARE = 0.01  # of the squared error; noise of 10 to 30% alone gave 0.002 to 0.004
_CORRELATED, _PREDICTABLE = 4.0, 6.0  # standard errors; high, since every channel is tested
_DEPENDENT = 45.0  # chi-squared of 8 degrees; chance passes it in under one fit in 1,000
_OFTEN = 0.2  # of the steps; noise on actions is cut off at their limits less often
_NOISE_RANGE = 100.0  # contacts spread the errors of slight noise, but over less than this
_DEAD_BAND_STEEPNESS = 8.0  # of a tanh that outlines a dead band or a saturation


def has_sensor_noise(model: MujocoModel, log: Log, rng: np.random.Generator) -> bool:
    """Whether a step replays better from a state that is moved toward the last step's prediction.

    A logged state that is exact gains nothing from that, however wrong the physics.
    """
    windows = paired_steps(log, model.task, _NOISE_TEST_PAIRS, rng)
    pairs = np.flatnonzero(windows.follows)
    if len(pairs) < _FEWEST_PAIRS:
        return False
    weights = windows.weights[:, 0]
    residuals = np.nan_to_num(windows.residuals_of(model))
    if is_often_exact(residuals):
        return False
    sizes = np.quantile(np.abs(residuals), 0.7, axis=0) + 1e-12
    misses = residuals.clip(-sizes, sizes) * np.sqrt(np.count_nonzero(weights, axis=1))[:, None]
    shifts = np.zeros_like(windows.starts)
    shifts[pairs + 1, : weights.shape[1]] = (
        _TOWARD * (misses / np.where(weights > 0, weights, np.inf))[pairs]
    )
    toward, away = (
        replace(windows, starts=windows.starts + sign * shifts).residuals_of(model) / sizes
        for sign in (1, -1)
    )
    gains = np.nan_to_num(np.log1p(away**2) - np.log1p(toward**2)).sum(axis=1)[pairs + 1]
    return bool(gains.mean() > _CLEAR * gains.std() / np.sqrt(len(gains)))


def is_often_exact(residuals: np.ndarray) -> bool:
    """Noise touches every step, so what the other steps leave is then a gap."""
    low, high = np.quantile(window_errors(residuals), [_OFTEN, 0.95])
    return bool(low < min(EXACT, high / _NOISE_RANGE))


def is_white(windows: Windows, residuals: np.ndarray) -> bool:
    """Whether single steps' residuals can be told neither from the last nor from the inputs."""
    pairs = np.flatnonzero(windows.follows)
    if len(pairs) < _FEWEST_PAIRS or is_often_exact(residuals):
        return False
    channels = _winsorised(residuals)
    correlations = (channels[pairs] * channels[pairs + 1]).mean(axis=0)
    uncorrelated = np.abs(correlations).max() < _CORRELATED / np.sqrt(len(pairs))
    return bool(uncorrelated) and not _predictable(channels, windows)


def _winsorised(residuals: np.ndarray) -> np.ndarray:
    """The channels that vary, with outliers clipped, at unit root mean square."""
    residuals = np.nan_to_num(residuals)
    limits = np.quantile(np.abs(residuals), 0.9, axis=0)
    channels = residuals.clip(-limits, limits)[:, limits > 0]
    return channels / np.sqrt(np.square(channels).mean(axis=0))


def _predictable(channels: np.ndarray, windows: Windows) -> bool:
    """Whether state and action explain more of any channel than chance would."""
    states, actions = windows.starts[:, : windows.targets.shape[2]], windows.actions[:, 0]
    signs = np.tanh(_DEAD_BAND_STEEPNESS * actions / (np.abs(actions).max() or 1))
    inputs = np.column_stack([states, actions, signs, np.ones(len(windows))])
    coefficients, _, rank, _ = np.linalg.lstsq(inputs, channels)
    explained = np.square(inputs @ coefficients).sum(axis=0)  # chi-squared under the null
    linear = explained.max() > rank + _PREDICTABLE * np.sqrt(2 * rank)
    return bool(linear or dependence(channels, np.hstack([states, actions])).max() > _DEPENDENT)


def noise_floor(
    fit: CandidateFit, metric: Metric, rng: np.random.Generator
) -> tuple[Windows, float]:
    """Windows from the fit's estimated states, and the error that its noise alone gives them."""
    assert fit.smoothing and fit.steps
    task, found = fit.model.task, fit.smoothing
    windows = metric.windows(fit.steps.log, task, rng)
    # Noise hides that a velocity was clipped, so the estimator's own list says which ones were.
    known = np.pad(fit.steps.known, ((0, 0), (task.root_size, 0)))
    steps = windows.rows[:, None] + np.arange(windows.actions.shape[1])
    windows = replace(windows, weights=windows.weights * known[steps])
    deviations = np.hypot(found.noise, found.process_noise * found.spread)
    return windows, metric.error(
        windows, rng.normal(windows.targets, np.pad(deviations, (task.root_size, 0)))
    )


def is_at_noise_floor(fit: CandidateFit, metric: Metric) -> bool:
    """Whether replays from the estimated states err by hardly more than the noise."""
    assert fit.smoothing
    windows, floor = noise_floor(fit, metric, np.random.default_rng(0))
    return (
        fit.smoothing.unexplained < SMALL_ERROR
        and fit.smoothing.broken < _MOST_BROKEN
        and metric.error(windows, windows.predicted_by(fit.model)) < _ABOVE_NOISE * floor
    )


def structure_under_noise(fit: CandidateFit, metric: Metric) -> Structure:
    """How strongly the residuals under estimated states ask for a change that was not made.

    Heavy noise biases the estimated states a little, which alone gives candidates weak scores.
    """
    if not is_at_noise_floor(fit, metric):
        return "clear"
    model, bounds = fit.model, fit.model.task.action_bounds
    total, disturbance = float(np.square(fit.solution.errors).sum()), strongest_disturbance(fit)
    if disturbance.explained > max(_DEPENDENT, _WEAK_SHARE * total):
        return "clear"

    def share_explained(other: MujocoModel) -> float:
        found = score(fit, other)
        significant = found.explained > 2 * LEAST_CHI_SQUARED and found.t_score > _CLEAR
        return significant * found.explained / total

    def dead_band(_: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return actions - NUDGE * bounds.radius * np.tanh(
            _DEAD_BAND_STEEPNESS * actions / bounds.radius
        )

    names = [*(name for name in MAIN_PARAMETERS if name not in model.values), *model.fixed]
    suspects = [*(nudged(model, name) for name in names), replace(model, transformer=dead_band)]
    if any(map(share_explained, suspects)):
        return "clear"
    others = (
        nudged(model, *candidate.names) for candidate in untried(single_candidates(model), model)
    )
    share = max(map(share_explained, others), default=0)
    if share > _WEAK_SHARE:
        return "clear"
    return "weak" if share or disturbance.explained > _DEPENDENT else "none"
