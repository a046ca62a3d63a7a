"""The prediction-error method: each window is replayed from its logged state."""

import numpy as np

from calib.datasets.log import Log
from calib.estimation.estimators import CandidateFit
from calib.estimation.losses import Loss
from calib.estimation.solver import ROUNDING, Solution, evaluate, solve
from calib.estimation.windows import spread, start_rows
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.task import MujocoTask

_OVERLAP = 5  # windows that may share a row; more would mostly repeat one another


class PredictionError:
    """An Estimator."""

    def __init__(
        self, log: Log, task: MujocoTask, loss: Loss, count: int, rng: np.random.Generator
    ) -> None:
        self.loss, self.span = loss, int(log.settable.sum()) // loss.horizon
        count = min(count, _OVERLAP * (self.span + 1))
        self.windows = loss.cut(log, task, spread(start_rows(log, loss.horizon), count, rng))

    def solve(self, model: MujocoModel, near: CandidateFit | None = None) -> CandidateFit:
        return self._fit(model, solve(model, self.windows, self.loss))

    def extend(self, fit: CandidateFit) -> CandidateFit:
        return self.solve(fit.model)

    def check(self, fit: CandidateFit) -> CandidateFit:
        return self._fit(fit.model, evaluate(fit.model, self.windows))

    def _fit(self, model: MujocoModel, solution: Solution) -> CandidateFit:
        return CandidateFit(
            model.at(solution.values),
            solution,
            change_under=lambda other: self.windows.residuals_of(other) - solution.residuals,
            noise_floor=10 * ROUNDING,
            least_gain=self.loss.least_gain,
            windows=len(self.windows),
            exact=self.loss.exact,
            horizon=self.loss.horizon,
            span=self.span,
        )
