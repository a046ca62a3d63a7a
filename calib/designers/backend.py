"""The OTED fit: a behaviour policy, a search for each seed, a choice, and a refinement."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from calib.core.figures import Chart, Figure
from calib.core.jobs.pool import Pool
from calib.designers.behaviour import make_rollouts, real_transitions
from calib.designers.config import OtedConfig
from calib.designers.evaluation import make_evaluator
from calib.designers.pictures import level_pictures
from calib.designers.refinement import OVERLAP_ROWS, Refinement
from calib.designers.searches import run_searches
from calib.designers.selection import choose
from calib.designers.space import DesignSpace
from calib.estimation.estimates import Estimate
from calib.estimation.fit import Fit, bounds_advice, parameter_advice
from calib.estimation.problem import Problem
from calib.learning.batches import RandomBatches, Transitions
from calib.learning.devices import torch_settings
from calib.learning.trainer import Stage
from calib.models.model import Model
from calib.policies.behaviour import Behaviour, learn_policy

_NORMAL_95 = 1.96  # standard deviations that hold 95% of a Gaussian
_QUANTILES_95 = (0.025, 0.975)
_DRAWS = 20_000  # give the weight of an allowed value to within 1%
_LEVEL_ADVICE = "Check --env, and any --fix or --allowed."


def fit_oted(
    problem: Problem,
    settings: OtedConfig,
    behaviour: Behaviour | None,
    folder: Path | None,
    pool: Pool,
) -> Fit:
    """With a folder, each stage continues from the checkpoint that it finds there."""
    model, seed = problem.model, problem.seed
    data = Transitions.of(problem.log.episodes, model.task.observed_state_size)

    def stage(name: str, number: int) -> Stage:
        made = Stage(name, (seed, number), folder, pool.device)
        made.seed_torch()
        return made

    with torch_settings(pool.device, pool.threads):
        cloning = settings.behaviour, settings.behaviour_updates, settings.batch_size
        policy = (
            behaviour.policy
            if behaviour
            else learn_policy(data, model.task, stage("policy", 0), *cloning)
        )
        candidates = run_searches(problem, policy, settings, folder, pool)
        rollouts = make_rollouts(problem, policy, settings.starts == "reset")
        data = rollouts.comparable(real_transitions(problem))
        chosen = choose(candidates, settings.selection)
        design, covariance = candidates[chosen].mean, candidates[chosen].covariance
        identifiable, rounds = np.ones(len(design), bool), 0
        path = list(candidates[chosen].path)

        if settings.refinement.rounds:
            refining = stage("refinement", 1)
            start = torch.tensor(design, dtype=torch.float32)
            refinement = Refinement(data, rollouts, start, settings.refinement)
            batches = RandomBatches(refinement.real, OVERLAP_ROWS, settings.refinement.updates)
            refining.train(refinement, batches, settings.refinement.rounds + 1)
            result, rounds = refinement.result(), len(refinement.comparisons)
            design, covariance = result.design.double().numpy(), result.covariance.double().numpy()
            identifiable = result.identifiable.numpy()
            path = [*path, *(comparison.centre.tolist() for comparison in refinement.comparisons)]
        evaluator = make_evaluator(problem, rollouts, design)

    space = rollouts.space
    details = {
        "starts": "reset" if rollouts.states is None else "dataset",
        "behaviour": behaviour.source if behaviour else settings.behaviour,
        "searches": [
            {"values": space.named(c.mean), "log_ratio": c.log_ratio, "deviation": c.deviation}
            for c in candidates
        ],
        "chosen": chosen,
        "refinement_rounds": rounds,
        "distribution": {
            "mean": design.tolist(),
            "covariance": covariance.tolist(),
            "low": space.low.tolist(),
            "high": space.high.tolist(),
        },
    }
    derivatives = space.derivatives(design) * identifiable
    parameters = _estimates(model, space, design, covariance, identifiable)
    rng = np.random.default_rng(seed)
    draws = space.draw(rng.multivariate_normal(design, covariance, _DRAWS, "ignore"), rng)
    weights = {}
    for column, allowed in space.allowed.items():
        shares, name = (draws[:, [column]] == allowed).mean(axis=0), model.names[column]
        weights[name] = np.column_stack([allowed, shares]).tolist()
        low, high = np.quantile(draws[:, column], _QUANTILES_95, method="nearest").tolist()
        parameters[name] = replace(
            parameters[name], value=allowed[int(shares.argmax())], low=low, high=high
        )
    figures = level_pictures(problem, draws, seed) if model.task.action_choices else []
    return Fit(
        model=model.at(estimate.value for estimate in parameters.values()),
        parameters=parameters,
        covariance=covariance * np.outer(derivatives, derivatives),
        evaluator=evaluator,
        advice=_LEVEL_ADVICE
        if model.task.action_choices
        else bounds_advice(parameters, parameters) or parameter_advice(tried_further=False),
        details=details,
        weights=weights,
        figures=[*figures, *_curves(space, path, settings.rounds)],
    )


def _curves(space: DesignSpace, path: list[list[float]], searched: int) -> list[Figure]:
    """Each parameter's value after each round."""
    charts: list[Figure] = []
    for name, values in zip(
        space.names, space.values(np.reshape(path, (-1, len(space.names)))).T.tolist(), strict=False
    ):
        points = list(enumerate(values, 1))
        lines = {"search": points[:searched], "refinement": points[searched - 1 :]}
        charts.append(Chart(name, "round", lines))
    return charts


def _estimates(
    model: Model,
    space: DesignSpace,
    design: np.ndarray,
    covariance: np.ndarray,
    identifiable: np.ndarray,
) -> dict[str, Estimate]:
    margin = _NORMAL_95 * np.sqrt(np.diag(covariance))
    rows = space.values(np.array([design, design - margin, design + margin])).T.tolist()
    return {
        parameter.name: Estimate.within(parameter, *row)
        if is_identifiable
        else Estimate.without_effect(parameter, row[0])
        for parameter, row, is_identifiable in zip(model.free, rows, identifiable, strict=True)
    }
