"""The replay fit: search for a model, then give its estimates."""

from typing import Any

import numpy as np

from calib.estimation.estimators import CandidateFit
from calib.estimation.evaluators.smoothing import SmoothingEvaluator
from calib.estimation.fit import Fit, parameter_advice
from calib.estimation.identifiability import estimates
from calib.estimation.problem import Problem
from calib.estimation.solver import ROUNDING
from calib.estimation.structure import Structure, structure_under_noise
from calib.estimation.uncertainty import allowing_for_saturation, has_no_effect
from calib.replay.config import ReplayConfig
from calib.replay.search import Search


def fit_replay(problem: Problem, settings: ReplayConfig) -> Fit:
    fit, reasons = Search(problem, settings.windows).run()
    fit, evaluator = _restore_unused(fit), None
    details: dict[str, Any] = {"windows": fit.windows, "horizon": fit.horizon, "added": reasons}
    structure: Structure = "none"
    if smoothing := fit.smoothing:
        structure = structure_under_noise(fit)
        evaluator = SmoothingEvaluator(problem.evaluator, fit, structure, problem.seed)
        share = np.median(smoothing.noise / (smoothing.states.std(axis=0) + 1e-12))
        details |= {"noise": smoothing.noise.tolist(), "noise_share": float(share)}
        details |= {"process_noise": smoothing.process_noise}
    elif not fit.is_exact:
        evidence = problem.evaluator.measure(fit.model, fit.model, problem.log)
        structure = "clear" if evidence.remainder == "structure" else "none"

    values, spread = allowing_for_saturation(fit, biased=structure != "none")
    if fit.noise_bias and structure == "weak":
        values = np.clip(values - fit.noise_bias(), *fit.model.bounds)
    parameters, spread = estimates(fit.at(values), spread)
    model = fit.model.at(estimate.value for estimate in parameters.values())
    return Fit(
        model, parameters, spread, details, parameter_advice(bool(problem.candidates)), evaluator
    )


def _restore_unused(fit: CandidateFit) -> CandidateFit:
    """Put parameters that the data say nothing about back at the model's own values."""
    dead = has_no_effect(fit.solution)
    if not dead.any():
        return fit
    values = np.where(dead, [p.nominal for p in fit.model.free], fit.solution.values)
    # A value can be without effect here and matter there: a geom's friction below the floor's.
    before, after = (fit.change_under(model) for model in (fit.model, fit.model.at(values)))
    unchanged = np.allclose(np.nan_to_num(before), np.nan_to_num(after), atol=ROUNDING)
    return fit.at(values) if unchanged else fit
