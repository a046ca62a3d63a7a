"""The error that a result reports: of single steps, or of open-loop trajectories."""

from typing import Protocol

import numpy as np

from calib.datasets.log import Log
from calib.estimation.losses import TRAJECTORY_SECONDS, Loss
from calib.estimation.windows import (
    Windows,
    open_loop_steps,
    paired_steps,
    spread,
    start_rows,
    trimmed_errors,
)
from calib.models.mujoco.task import MujocoTask

_WINDOWS = 200  # give an error to within about a tenth


class Metric(Protocol):
    unit: str

    def windows(
        self, log: Log, task: MujocoTask, rng: np.random.Generator, count: int = _WINDOWS
    ) -> Windows: ...

    def error(self, windows: Windows, predicted: np.ndarray) -> float:
        """Of (windows, steps, state) predictions."""

    def motion(self, windows: Windows) -> float:
        """The size of what there is to predict."""


class StepMetric:
    """Every channel, in typical one-step changes, averaged without the worst steps."""

    unit = "1 is a typical step's change"

    def windows(
        self, log: Log, task: MujocoTask, rng: np.random.Generator, count: int = _WINDOWS
    ) -> Windows:
        return paired_steps(log, task, count, rng)

    def error(self, windows: Windows, predicted: np.ndarray) -> float:
        return float(trimmed_errors(windows.residuals_from(predicted)).mean())

    def motion(self, windows: Windows) -> float:
        return 1.0


class TrajectoryMetric:
    """The positions' RMSE, for logs so fast that one step shows mostly noise."""

    unit = f"position RMSE of open-loop replays of {TRAJECTORY_SECONDS} s, in rad or m"

    def windows(
        self, log: Log, task: MujocoTask, rng: np.random.Generator, count: int = _WINDOWS
    ) -> Windows:
        horizon = open_loop_steps(task, log, TRAJECTORY_SECONDS)
        return Windows.cut(
            log, task, spread(start_rows(log, horizon)[::horizon], count, rng), horizon
        )

    def error(self, windows: Windows, predicted: np.ndarray) -> float:
        errors = (predicted - windows.targets)[..., : windows.nq]
        return float(np.sqrt(np.nan_to_num(errors**2, nan=1).mean()))

    def motion(self, windows: Windows) -> float:
        return self.error(windows, windows.starts[:, None, : windows.targets.shape[2]]) or 1.0


def metric_for(loss: Loss) -> Metric:
    return TrajectoryMetric() if loss.averages_noise else StepMetric()
