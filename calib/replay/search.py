"""The search for a model: select one on a few rows, then fit it to as many rows as help."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from calib.datasets.log import MIN_ROWS, VELOCITY, Log
from calib.estimation.estimators import CandidateFit, Estimator
from calib.estimation.losses import WindowCounts
from calib.estimation.prediction_error import PredictionError
from calib.estimation.problem import Problem, RoughFit
from calib.estimation.selection import is_clear, select_model
from calib.estimation.shooting import MultipleShooting
from calib.estimation.structure import has_sensor_noise, structure_under_noise
from calib.estimation.uncertainty import QUANTILE, covariance
from calib.models.mujoco.model import MujocoModel

_WINDOWS_WHEN_EXACT = 200  # without noise there is nothing to average
_SHOOTING_STEPS = WindowCounts(first=1000, validation=600, most=4000)  # noise needs more rows
_FEWEST_TO_SELECT = 10 * MIN_ROWS  # usable rows; a fifth of fewer could validate nothing
_FEWEST_HORIZONS = 20  # likewise, in windows
_NARROW_ENOUGH = 0.003  # half an interval's width, as a share of the parameter's scale
_WORTH_MORE = 1.5  # times as many rows; fewer would narrow an interval by less than a fifth
_ROUGH = 0.3  # a rough fit with this much error is no better a start than the user's
_AT_LOW_END = 1.01  # times the lower bound


class Search:
    """Chooses between the two estimators, and how many rows to give them."""

    def __init__(self, problem: Problem, most_windows: int) -> None:
        assert isinstance(problem.model, MujocoModel)
        self.problem, self.model, self.loss = problem, problem.model, problem.loss
        self.most_windows, self.rng = most_windows, np.random.default_rng([problem.seed, 1])

    def run(self) -> tuple[CandidateFit, list[str]]:
        """The fit, and the reason for each addition to its model."""
        rough = self.problem.rough_fit or RoughFit(np.array(self.model.point), math.inf, False)
        start = self.model.at(rough.values)
        if rough.is_exact:
            return self._estimator(self.problem.log, _WINDOWS_WHEN_EXACT, False).solve(start), []

        shooting = self._needs_shooting(start)
        if not shooting:
            fit, reasons = self._select(start, shooting=False)
            # A large gap can hide the noise.
            shooting = bool(reasons) and not fit.is_exact and self._needs_shooting(fit.model)
        if shooting:
            fit, reasons = self._select(self.model if rough.error > _ROUGH else start, True)
        fit = self._extend(fit)
        if self.loss.averages_noise and not fit.is_exact:
            fit = self._sharpen(fit)
        return fit, reasons

    def _needs_shooting(self, model: MujocoModel) -> bool:
        """Whether a replay from the logged states would be biased."""
        log, task = self.problem.log, model.task
        if self.loss.averages_noise:
            return False
        if len(log.channels(task)[VELOCITY]) < task.nv:
            return True
        return self.loss.horizon == 1 and has_sensor_noise(model, log, self.rng)

    def _counts(self, shooting: bool) -> WindowCounts:
        return (
            _SHOOTING_STEPS._replace(most=math.inf)
            if shooting
            else self.loss.counts(self.model.task)
        )

    def _estimator(self, log: Log, count: int, shooting: bool) -> Estimator:
        count = min(count, self.most_windows)
        if shooting:
            return MultipleShooting(log, self.model, count, self.rng)
        return PredictionError(log, self.model.task, self.loss, count, self.rng)

    def _select(self, start: MujocoModel, shooting: bool) -> tuple[CandidateFit, list[str]]:
        problem, counts, reasons = self.problem, self._counts(shooting), list[str]()
        fewest = max(_FEWEST_TO_SELECT, _FEWEST_HORIZONS * self.loss.horizon)
        selects = (problem.candidates or problem.variants) and problem.log.settable.sum() >= fewest
        estimator = self._estimator(
            problem.training if selects else problem.log, counts.first, shooting
        )
        fit = estimator.solve(start)
        if selects:
            validator = cache(
                lambda: self._estimator(problem.validation, counts.validation, shooting)
            )
            fit, reasons = select_model(
                fit, estimator, validator, problem.candidates, problem.variants
            )
        return _switch_off(fit, estimator), reasons

    def _extend(self, fit: CandidateFit) -> CandidateFit:
        """Take more rows, if they would narrow the intervals."""
        log, counts = self.problem.log, self._counts(shooting := bool(fit.smoothing))
        widest = QUANTILE * np.sqrt(np.diag(covariance(fit.solution)).max())
        needed = fit.windows * (widest / _NARROW_ENOUGH) ** 2
        wanted = min(needed, counts.most, self.most_windows, len(log.episodes))
        if wanted > _WORTH_MORE * fit.windows or fit.windows < min(wanted, counts.first):
            return self._estimator(log, int(wanted), shooting).extend(fit)
        return fit

    def _sharpen(self, fit: CandidateFit) -> CandidateFit:
        """Estimated states give sharper values, but only if noise explains all that is left."""
        first, more = (
            MultipleShooting(self.problem.log, fit.model, int(steps), self.rng)
            for steps in (_SHOOTING_STEPS.first, _SHOOTING_STEPS.most)
        )
        smoothed = first.solve(fit.model)
        return fit if structure_under_noise(smoothed) == "clear" else more.extend(smoothed)


def _switch_off(fit: CandidateFit, estimator: Estimator) -> CandidateFit:
    """MuJoCo has no delay between none and one timestep, so at that bound, try none."""
    model = fit.model
    for parameter, value in zip(model.free, model.point, strict=True):
        if parameter.can_be_off and value <= _AT_LOW_END * parameter.low and len(model.free) > 1:
            off = replace(model.without(parameter.name), fixed={**model.fixed, parameter.name: 0.0})
            simpler = estimator.solve(off, fit)
            return fit if is_clear(simpler, simpler.gains(model)) else simpler
    return fit
