"""The search for a model: select one on a few rows, then fit it to as many rows as help."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from calib.datasets.log import MIN_ROWS, VELOCITY, Log
from calib.estimation.estimators import CandidateFit, Estimator
from calib.estimation.losses import WindowCounts
from calib.estimation.metrics import metric_for
from calib.estimation.prediction_error import PredictionError
from calib.estimation.problem import Problem, RoughFit
from calib.estimation.selection import is_clear, select_model
from calib.estimation.shooting import TIGHTEST_PROCESS_NOISE, MultipleShooting
from calib.estimation.structure import has_sensor_noise, is_at_noise_floor, structure_under_noise
from calib.estimation.uncertainty import QUANTILE, covariance
from calib.models.mujoco.model import MujocoModel

_WINDOWS_WHEN_EXACT = 200  # without noise there is nothing to average
_SHOOTING_STEPS = WindowCounts(first=1000, validation=600, most=4000)  # noise needs more rows
_FEWEST_TO_SELECT = 5 * MIN_ROWS  # usable rows; a fifth of fewer could validate nothing
_FEWEST_HORIZONS = 3  # in the validation data, for a gain to have a standard error
_WIDENINGS = 3  # of a search range, which take it to 64 times its size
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
        if self.loss.averages_noise and not fit.is_exact:
            return self._sharpen(fit) or self._refit(self._preferred(fit)), reasons
        return self._extend(fit), reasons

    @property
    def can_validate(self) -> bool:
        problem = self.problem
        if problem.log.settable.sum() < _FEWEST_TO_SELECT:
            return False
        windows = problem.validation.episodes.lengths // self.loss.horizon
        return bool(windows.sum() >= _FEWEST_HORIZONS)

    def _needs_shooting(self, model: MujocoModel) -> bool:
        """Whether a replay from the logged states would be biased."""
        log, task = self.problem.log, model.task
        if self.loss.averages_noise:
            return False
        if len(log.channels(task)[VELOCITY]) < task.nv:
            return True
        return self.loss.horizon == 1 and has_sensor_noise(model, log, self.rng)

    def _counts(self, shooting: bool) -> WindowCounts:
        if shooting:
            return _SHOOTING_STEPS._replace(most=math.inf)
        return self.loss.counts(self.model.task)

    def _estimator(
        self, log: Log, count: int, shooting: bool, model: MujocoModel | None = None
    ) -> Estimator:
        count = min(count, self.most_windows)
        if shooting:
            return MultipleShooting(log, model or self.model, count, self.rng)
        return PredictionError(log, self.model.task, self.loss, count, self.rng)

    def _select(self, start: MujocoModel, shooting: bool) -> tuple[CandidateFit, list[str]]:
        problem, counts, reasons = self.problem, self._counts(shooting), list[str]()
        selects = (problem.candidates or problem.variants) and self.can_validate
        estimator = self._estimator(
            problem.training if selects else problem.log, counts.first, shooting
        )
        fit = _switch_off(_widen(estimator.solve(start), estimator), estimator)
        if selects:
            validator = cache(
                lambda: self._estimator(problem.validation, counts.validation, shooting)
            )
            fit, reasons = select_model(
                fit, estimator, validator, problem.candidates, problem.variants
            )
        if reasons:
            off = [name for name in start.names if name in fit.model.fixed]
            if off and not fit.is_exact:  # the gap that is now closed may have hidden a delay
                fit = estimator.solve(fit.model.freeing(*off), fit)
            fit = _switch_off(fit, estimator)
            fit = _within_ranges(_widen(fit, estimator), estimator)
        return fit, reasons

    def _extend(self, fit: CandidateFit) -> CandidateFit:
        """Take more rows, if they would narrow the intervals."""
        log, counts = self.problem.log, self._counts(shooting := bool(fit.smoothing))
        widest = QUANTILE * np.sqrt(np.diag(covariance(fit.solution)).max())
        needed = fit.windows * (widest / _NARROW_ENOUGH) ** 2
        wanted = min(needed, counts.most, self.most_windows, len(log.episodes))
        if wanted > _WORTH_MORE * fit.windows or fit.windows < min(wanted, counts.first):
            return self._estimator(log, int(wanted), shooting).extend(fit)
        return fit

    def _refit(self, model: MujocoModel) -> CandidateFit:
        most = int(self._counts(shooting=False).most)
        return self._estimator(self.problem.log, most, shooting=False).solve(model)

    def _sharpen(self, fit: CandidateFit) -> CandidateFit | None:
        """Estimated states give sharper values, but only if little more than noise is left."""
        log, metric = self.problem.log, metric_for(self.loss)
        first = self._estimator(log, _SHOOTING_STEPS.first, True, fit.model)
        fit = first.solve(fit.model)
        assert fit.smoothing
        # With the process noise at its tightest, only the breaks in the chain are more than noise.
        is_tight = fit.smoothing.process_noise <= TIGHTEST_PROCESS_NOISE
        if not (is_tight or is_at_noise_floor(fit, metric)):
            return None
        if self.problem.preferred and structure_under_noise(fit, metric) == "clear":
            model = self._preferred(fit)
            fit = fit if model is fit.model else first.solve(model, fit)
        return self._estimator(log, int(_SHOOTING_STEPS.most), True, fit.model).extend(fit)

    def _preferred(self, fit: CandidateFit) -> MujocoModel:
        """Where no variant is exact, take the preferred one, unless it is surely worse."""
        if not (preferred := self.problem.preferred) or preferred.task == fit.model.task:
            return fit.model
        moved = fit.model.moved_to(preferred)
        losses = -fit.gains(moved, refit=True)
        return fit.model if is_clear(replace(fit, least_gain=0), losses) else moved


def _widen(fit: CandidateFit, estimator: Estimator) -> CandidateFit:
    """Refit beyond the default ranges that hold a value back, for as long as that clearly helps."""
    for _ in range(_WIDENINGS):
        wider = fit.model.widened()
        if np.array_equal(wider.bounds, fit.model.bounds):
            break
        trial = estimator.solve(wider, fit)
        if not is_clear(fit, fit.gains(trial.model)):
            break
        fit = trial
    return fit


def _within_ranges(fit: CandidateFit, estimator: Estimator) -> CandidateFit:
    """Put added parameters into the user's ranges.

    Selection ignores those, or it would add whatever else makes up for a value that is held back.
    """
    bounded = fit.model.within_ranges()
    if np.array_equal(bounded.bounds, fit.model.bounds):
        return fit
    return estimator.solve(bounded, fit)


def _switch_off(fit: CandidateFit, estimator: Estimator) -> CandidateFit:
    """MuJoCo has no delay between none and one timestep, so at that bound, try none."""
    model = fit.model
    for parameter, value in zip(model.free, model.point, strict=True):
        is_least = value <= _AT_LOW_END * parameter.low
        if parameter.may_switch_off and is_least and len(model.free) > 1:
            off = replace(model.without(parameter.name), fixed={**model.fixed, parameter.name: 0.0})
            simpler = estimator.solve(off, fit)
            return fit if is_clear(simpler, simpler.gains(model)) else simpler
    return fit
