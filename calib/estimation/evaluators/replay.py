"""Errors of replays from logged states."""

from dataclasses import dataclass

import numpy as np

from calib.datasets.log import Log
from calib.estimation.assessment import Evaluator, Evidence, Remainder, Validation
from calib.estimation.losses import TRAJECTORY_SECONDS, Loss
from calib.estimation.structure import SMALL_ERROR, is_white
from calib.estimation.windows import (
    EXACT,
    Windows,
    open_loop_steps,
    paired_steps,
    spread,
    start_rows,
    trimmed_errors,
)
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel

_WINDOWS = 200  # give an error to within about a tenth


def evaluator_for(loss: Loss, seed: int) -> Evaluator:
    """The measure that suits fits under this loss."""
    return TrajectoryEvaluator() if loss.averages_noise else StepEvaluator(seed)


@dataclass(frozen=True)
class StepEvaluator:
    """The error of single steps."""

    seed: int

    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence:
        assert isinstance(calibrated, MujocoModel)
        rng = np.random.default_rng([self.seed, 2])
        windows, pairs = paired_steps(log, calibrated.task, _WINDOWS, rng)
        residuals = windows.residuals_of(calibrated)
        before, after = map(trimmed_errors, (windows.residuals_of(nominal), residuals))
        error, unit = float(after.mean()), "1 is a typical step's change"
        remainder: Remainder = "structure"
        if after.max() < EXACT:
            remainder = "rounding"
        elif error < SMALL_ERROR and is_white(windows, residuals, pairs):
            remainder = "noise"
        return Evidence(
            Validation(float(before.mean()), error, len(windows), unit), remainder, error
        )


class TrajectoryEvaluator:
    """The position error of open-loop replays, for logs so fast that one step is mostly noise."""

    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence:
        assert isinstance(calibrated, MujocoModel)
        task = calibrated.task
        horizon = open_loop_steps(task, log, TRAJECTORY_SECONDS)
        rows = spread(start_rows(log, horizon)[::horizon], _WINDOWS, np.random.default_rng(0))
        windows = Windows.cut(log, task, rows, horizon)

        def rmse(states: np.ndarray) -> float:
            errors = states[..., : task.nq] - windows.targets[..., : task.nq]
            return float(np.sqrt(np.nan_to_num(errors**2, nan=1).mean()))

        before, after = (rmse(windows.predicted_by(model)) for model in (nominal, calibrated))
        unexplained = after / (rmse(windows.starts[:, None]) or 1)
        unit = f"position RMSE of open-loop replays of {TRAJECTORY_SECONDS} s, in rad or m"
        validation = Validation(before, after, len(rows) * horizon, unit)
        return Evidence(validation, "rounding" if unexplained < EXACT else "structure", unexplained)
