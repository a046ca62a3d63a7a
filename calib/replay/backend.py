"""The replay fit, from a rough answer to estimates with intervals."""

from dataclasses import replace

import numpy as np

from calib.config import FitConfig
from calib.datasets.windows import Windows, spread, start_rows
from calib.estimates import Fit
from calib.replay.detection import Trial
from calib.replay.solver import ROUNDING, Solution, solve
from calib.replay.uncertainty import estimates, has_no_effect
from calib.simulators.mujoco_world import MujocoWorld
from calib.validation import assess

_WINDOWS_WHEN_EXACT = 200  # without noise there is nothing to average


def fit_replay(trial: Trial, config: FitConfig) -> Fit:
    world, settings = trial.world, config.replay
    count = settings.windows
    if trial.is_exact:
        count = min(count, _WINDOWS_WHEN_EXACT)
    rng = np.random.default_rng([config.seed, 1])
    rows = spread(start_rows(trial.training, settings.horizon), count, rng)
    windows = Windows.cut(trial.training, world.task, rows, settings.horizon)
    solution = _restore_unused(world, windows, solve(world, windows, trial.solution.values))
    assessment = assess(world, solution.values, trial.held_out, config.seed)
    parameters, covariance = estimates(world, solution)
    details = {"windows": len(windows), "horizon": settings.horizon}
    return Fit(parameters, covariance, assessment, details)


def _restore_unused(world: MujocoWorld, windows: Windows, solution: Solution) -> Solution:
    """Put parameters that the data say nothing about back at the model's own values."""
    dead = has_no_effect(solution)
    if not dead.any():
        return solution
    values = np.where(dead, [parameter.nominal for parameter in world.free], solution.values)
    residuals = windows.residuals_at(world, values)
    # A value can be without effect here and matter there: a geom's friction below the floor's.
    unchanged = np.allclose(np.nan_to_num(residuals), solution.residuals, atol=ROUNDING)
    return replace(solution, values=values) if unchanged else solution
