"""The replay fit, from a rough answer to estimates with intervals and a verdict."""

from dataclasses import replace
from functools import cache

import numpy as np

from calib.config import FitConfig
from calib.datasets.audit import Audit
from calib.datasets.problem import Problem
from calib.datasets.windows import MIN_ROWS, split
from calib.estimates import Fit
from calib.replay.attempts import Attempt, LoggedStarts, Method
from calib.replay.detection import Trial
from calib.replay.diagnosis import diagnose
from calib.replay.identifiability import estimates
from calib.replay.noisy import assess_noisy, noise_details
from calib.replay.shooting import EstimatedStarts
from calib.replay.solver import ROUNDING
from calib.replay.uncertainty import QUANTILE, allowing_for_saturation, covariance, has_no_effect
from calib.simulators.mujoco_world import MujocoWorld
from calib.validation import assess, has_sensor_noise

_ROWS_WHEN_EXACT = 200  # without noise there is nothing to average
_FIRST_ROWS = {False: 500, True: 1000}  # by whether the starts are estimated
_CHECKING_ROWS = 600
_NARROW_ENOUGH = 0.003  # half an interval's width, as a share of the parameter's scale
_WORTH_MORE = 1.5  # times as many rows; fewer would narrow an interval by less than a fifth
_ROUGH = 0.3  # a trial with this much error is no better a start than the user's


def fit_replay(trial: Trial, config: FitConfig) -> tuple[Problem, Fit]:
    """Also returns the problem, whose world may have gained parameters or changed its engine."""
    rng = np.random.default_rng([config.seed, 1])
    reasons: list[str]
    if trial.is_exact:
        count = min(config.replay.windows, _ROWS_WHEN_EXACT)
        method = LoggedStarts(trial.training, trial.world, count, config.replay.horizon, rng)
        attempt, reasons, rows = method.solve(trial.world, trial.solution.values), [], method.rows
    else:
        attempt, reasons, rows = _investigate(trial, config, rng)
    return conclude(trial, _restore_unused(attempt), reasons, rows, config)


def conclude(
    problem: Problem, attempt: Attempt, reasons: list[str], rows: int, config: FitConfig
) -> tuple[Problem, Fit]:
    world, held_out = attempt.world, problem.held_out
    # An added parameter was at the model's own value before the fit.
    starts = dict(zip(problem.world.names, problem.world.start, strict=True))
    world = world.at(starts.get(p.name, p.nominal) for p in world.free)
    attempt = replace(attempt, world=world)
    if attempt.smoothing:
        assessment, held_out, biased = assess_noisy(attempt, held_out, config)
    else:
        assessment = assess(
            world, attempt.solution.values, held_out, config.seed, config.chooses_parameters
        )
        biased = assessment.verdict != "good"
    values, spread = allowing_for_saturation(attempt, biased)
    if attempt.noise_bias and biased and assessment.verdict == "good":
        values = np.clip(values - attempt.noise_bias(), *world.bounds)
    parameters, spread = estimates(
        replace(attempt, solution=replace(attempt.solution, values=values)), spread
    )
    details = {"windows": rows, "horizon": config.replay.horizon, "added": reasons}
    fit = Fit(parameters, spread, assessment, details | noise_details(attempt), shown=held_out)
    return Problem(world, problem.training, problem.held_out), fit


def _investigate(
    trial: Trial, config: FitConfig, rng: np.random.Generator
) -> tuple[Attempt, list[str], int]:
    """Fit a few rows, find what else is wrong, and then take as many rows as are useful."""
    settings, data = config.replay, trial.training
    can_check = data.settable.sum() >= 10 * MIN_ROWS
    fitting, checking = split(data, rng) if can_check else (data, data)

    def method_on(part: Audit, count: int, estimated: bool) -> Method:
        count = min(count, settings.windows)
        if estimated:
            return EstimatedStarts(part, trial.world, count, rng)
        return LoggedStarts(part, trial.world, count, settings.horizon, rng)

    def study(start: np.ndarray, estimated: bool) -> tuple[Attempt, list[str], int]:
        method = method_on(fitting, _FIRST_ROWS[estimated], estimated)
        attempt = method.solve(trial.world, start)
        if not can_check:
            return attempt, [], method.rows
        checker = cache(lambda: method_on(checking, _CHECKING_ROWS, estimated))
        adds = config.chooses_parameters
        return *diagnose(attempt, method, checker, trial.rivals, adds), method.rows

    def is_noisy(fitted: MujocoWorld) -> bool:
        return settings.horizon == 1 and has_sensor_noise(fitted, data, rng)

    start = trial.solution.values
    estimated = bool(data.episodes.origin.unlogged) or is_noisy(trial.world.at(start))
    if not estimated:
        attempt, reasons, rows = study(start, estimated=False)
        # A large gap can hide the noise.
        estimated = bool(reasons) and not attempt.is_exact and is_noisy(attempt.fitted)
    if estimated:
        start = np.array(trial.world.start) if np.median(trial.errors) > _ROUGH else start
        attempt, reasons, rows = study(start, estimated=True)

    widest = QUANTILE * np.sqrt(np.diag(covariance(attempt.solution)).max())
    wanted = min(rows * (widest / _NARROW_ENOUGH) ** 2, settings.windows, len(data.episodes))
    if wanted > _WORTH_MORE * rows or (wanted > rows and rows < _FIRST_ROWS[estimated]):
        method = method_on(data, int(wanted), estimated)
        attempt, rows = method.extend(attempt), method.rows
    return attempt, reasons, rows


def _restore_unused(attempt: Attempt) -> Attempt:
    """Put parameters that the data say nothing about back at the model's own values."""
    solution, dead = attempt.solution, has_no_effect(attempt.solution)
    if not dead.any():
        return attempt
    values = np.where(dead, [p.nominal for p in attempt.world.free], solution.values)
    # A value can be without effect here and matter there: a geom's friction below the floor's.
    before, after = (attempt.respond(attempt.world.at(at)) for at in (solution.values, values))
    unchanged = np.allclose(np.nan_to_num(before), np.nan_to_num(after), atol=ROUNDING)
    return replace(attempt, solution=replace(solution, values=values)) if unchanged else attempt
