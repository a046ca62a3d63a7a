"""The replay fit: search for a model, then give its estimates."""

from dataclasses import replace
from typing import Any

import numpy as np

from calib.estimation.estimators import CandidateFit
from calib.estimation.fit import Fit, bounds_advice, parameter_advice
from calib.estimation.identifiability import estimates
from calib.estimation.metrics import metric_for
from calib.estimation.problem import Problem
from calib.estimation.scale import with_assumed_scale
from calib.estimation.solver import ROUNDING
from calib.estimation.structure import Structure, structure_under_noise
from calib.estimation.uncertainty import allowing_for_saturation, has_no_effect
from calib.replay.config import ReplayConfig
from calib.replay.search import Search


def fit_replay(problem: Problem, settings: ReplayConfig) -> Fit:
    search = Search(problem, settings.windows)
    fit, reasons = search.run()
    fit = _restore_unused(fit)
    details: dict[str, Any] = {"windows": fit.windows, "horizon": fit.horizon, "added": reasons}
    structure: Structure = "none"
    if smoothing := fit.smoothing:
        structure = structure_under_noise(fit, metric_for(problem.loss))
        share = np.median(smoothing.noise / (smoothing.states.std(axis=0) + 1e-12))
        details |= {"noise": smoothing.noise.tolist(), "noise_share": float(share)}
        details |= {"process_noise": smoothing.process_noise}
    elif not fit.is_exact:
        evidence = problem.evaluator.from_logged_states(fit.model, fit.model, problem.log)
        structure = "clear" if evidence.remainder == "structure" else "none"

    values, spread = allowing_for_saturation(fit, structure)
    if fit.noise_bias and structure == "weak":
        values = np.clip(values - fit.noise_bias(), *fit.model.bounds)
    parameters, spread = estimates(fit.at(values), spread)
    parameters = with_assumed_scale(fit, parameters, measures=structure != "clear")
    model = fit.model.at(estimate.value for estimate in parameters.values())
    advice = parameter_advice(bool(problem.candidates))
    if problem.candidates and problem.log.conditions:  # which a grounding does not take
        advice = "No further parameter explains the rest. Check the table of conditions."
    if problem.candidates and not search.can_validate:
        advice = (
            "The log is too short to try further parameters. Record more, or name them in --params."
        )
    # Default ranges were widened, so only the user's can hold a value back.
    bounded = [p.name for p in model.free if model.ranges.keys() & p.members]
    advice = bounds_advice(parameters, bounded) or advice
    evaluator = replace(problem.evaluator, fit=fit if smoothing else None, structure=structure)
    return Fit(model, parameters, spread, details, advice, evaluator)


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
