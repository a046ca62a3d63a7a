"""Errors of replays on a log, from its own states or under sensor noise from estimated ones."""

from dataclasses import dataclass, replace

import numpy as np

from calib.datasets.log import Log
from calib.estimation.assessment import Evidence, Remainder, Validation
from calib.estimation.estimators import CandidateFit
from calib.estimation.losses import Loss, StepLoss
from calib.estimation.metrics import metric_for
from calib.estimation.shooting import MultipleShooting
from calib.estimation.solver import solve
from calib.estimation.structure import (
    SMALL_ERROR,
    Structure,
    has_sensor_noise,
    is_at_noise_floor,
    is_white,
    noise_floor,
    structure_under_noise,
)
from calib.estimation.windows import Windows, is_rounding
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel

_SMOOTHED_STEPS = 600  # three stretches, which cost about a tenth of a fit
_LARGEST_MISFIT = 1.5  # the median square on this log, over that on the fitted rows
_MOSTLY_BROKEN = 0.6  # of the steps; the model then links hardly any two states
_PROCESS_NOISE_SHARE = 0.5  # of a gap; the states absorb the rest as if it were sensor noise
_NEGLIGIBLE = 0.03  # of the motion: what an error of about 1% in the values leaves


@dataclass(frozen=True)
class ReplayEvaluator:
    loss: Loss  # of the fit, which chooses the metric
    seed: int
    fit: CandidateFit | None = None  # with estimated states, whose noise is then assumed
    structure: Structure | None = None  # what the fitted rows showed, if they were examined
    searched: tuple[str, ...] = ()  # fixed values that came from a random search, and so are rough

    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence:
        assert isinstance(calibrated, MujocoModel)
        evidence = self.from_logged_states(nominal, calibrated, log)
        if evidence.remainder == "rounding":
            return evidence
        if self.fit:
            return self._under_noise(nominal, calibrated, log)
        if self.structure == "clear":
            return replace(evidence, remainder="structure")
        if evidence.remainder != "structure":
            return evidence
        if self.loss.averages_noise:
            smoothed = self._under_noise(nominal, calibrated, log)
            return smoothed if smoothed.remainder == "noise" else evidence
        if has_sensor_noise(calibrated, log, self._rng()):
            return self._under_noise(nominal, calibrated, log)
        return evidence

    def from_logged_states(self, nominal: Model, calibrated: MujocoModel, log: Log) -> Evidence:
        metric = metric_for(self.loss)
        windows = metric.windows(log, calibrated.task, self._rng())
        predicted = windows.predicted_by(calibrated)
        before, after = (
            metric.error(windows, p) for p in (windows.predicted_by(nominal), predicted)
        )
        unexplained, residuals = after / metric.motion(windows), windows.residuals_from(predicted)
        remainder: Remainder = "structure"
        if self.loss.averages_noise:
            remainder = "rounding" if unexplained < self.loss.exact else remainder
        elif is_rounding(residuals):
            remainder = "rounding"
        elif unexplained < SMALL_ERROR and is_white(windows, residuals):
            remainder = "noise"
        elif (
            unexplained < _NEGLIGIBLE
            and self.structure is None
            and _can_be_exact(calibrated.freeing(*self.searched), windows)
        ):
            remainder = "uncertainty"
        validation = Validation(before, after, windows.actions[..., 0].size, metric.unit)
        return Evidence(validation, remainder, unexplained)

    def _under_noise(self, nominal: Model, calibrated: MujocoModel, log: Log) -> Evidence:
        metric, rng, fitted = metric_for(self.loss), self._rng(), self.fit
        shooting = MultipleShooting(log, calibrated, _SMOOTHED_STEPS, rng)
        check = shooting.smooth(calibrated, fitted.smoothing if fitted else None)
        assert check.smoothing and check.steps
        windows, floor = noise_floor(check, metric, rng)
        before, after = (
            metric.error(windows, windows.predicted_by(m)) for m in (nominal, calibrated)
        )
        if fitted:
            misfit = (np.median(check.solution.errors) / np.median(fitted.solution.errors)) ** 2
            is_noise = (
                self.structure != "clear"
                and misfit < _LARGEST_MISFIT
                and is_at_noise_floor(check, metric)
            )
        else:
            is_noise = structure_under_noise(check, metric) != "clear"
        unexplained = check.smoothing.unexplained / _PROCESS_NOISE_SHARE
        return Evidence(
            Validation(before, after, windows.actions[..., 0].size, metric.unit),
            "noise" if is_noise else "structure",
            1.0 if check.smoothing.broken > _MOSTLY_BROKEN else unexplained,
            min(floor, after),
            smoothed=check.steps.log,
        )

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 2])


def _can_be_exact(model: MujocoModel, windows: Windows) -> bool:
    """Whether all that remains is an error in the fitted values, as OTED's random search leaves."""
    if not model.free or model.transformer:
        return False
    return is_rounding(solve(model, windows, StepLoss()).residuals)
