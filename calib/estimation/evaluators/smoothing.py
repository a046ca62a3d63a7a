"""Errors under sensor noise, of replays from estimated states."""

import math
from dataclasses import dataclass, replace

import numpy as np

from calib.datasets.log import Log
from calib.estimation.assessment import Evaluator, Evidence
from calib.estimation.estimators import CandidateFit
from calib.estimation.shooting import MultipleShooting
from calib.estimation.structure import MOST_BROKEN, Structure
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel

_STEPS = 600  # three stretches, which cost about a tenth of the fit
_LARGEST_MISFIT = 1.5  # the test rows' median square, over the fitted rows'; chance gives less
_MOSTLY_BROKEN = 0.6  # of the steps; the model then links hardly any two states
_PROCESS_NOISE_SHARE = 0.5  # of a gap; the states absorb the rest as if it were sensor noise


@dataclass(frozen=True)
class SmoothingEvaluator:
    errors: Evaluator  # given the estimated states
    fit: CandidateFit  # whose noise is assumed
    structure: Structure  # that the fitted rows show
    seed: int

    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence:
        fitted = self.fit.smoothing
        assert isinstance(calibrated, MujocoModel) and fitted
        shooting = MultipleShooting(log, calibrated, _STEPS, np.random.default_rng([self.seed, 2]))
        check, segments = shooting.smooth(calibrated, fitted), shooting.segments
        found = check.smoothing or fitted
        states = segments.full_states(found.states)
        steps = replace(segments.log, states=states, settable=np.ones(len(states), bool))
        validation = self.errors.measure(nominal, calibrated, steps).validation

        misfit = (np.median(check.solution.errors) / np.median(self.fit.solution.errors)) ** 2
        is_noise = (
            self.structure != "clear" and misfit < _LARGEST_MISFIT and found.broken < MOST_BROKEN
        )
        unexplained = (
            1.0 if found.broken > _MOSTLY_BROKEN else fitted.unexplained / _PROCESS_NOISE_SHARE
        )
        # The estimated states follow the calibrated model, so its error is mostly the noise.
        floor = math.sqrt(max(validation.calibrated_error**2 - unexplained**2, 0))
        return Evidence(
            validation, "noise" if is_noise else "structure", unexplained, floor, smoothed=steps
        )
