"""The OTED fit: a behaviour policy, a search for each seed, a choice, and a refinement."""

from pathlib import Path

import numpy as np
import torch

from calib.core.figures import Chart, Figure
from calib.core.jobs.pool import Pool
from calib.designers.behaviour import policy_shift, rollouts_and_data, takes_logged_actions
from calib.designers.config import OtedConfig, RefinementConfig
from calib.designers.estimates import estimates, weigh_allowed
from calib.designers.evaluation import make_evaluator
from calib.designers.logged import LoggedRollouts
from calib.designers.pictures import level_pictures
from calib.designers.refinements.base import Refinement
from calib.designers.refinements.noisy import NoisyRefinement
from calib.designers.refinements.paired import PairedRefinement
from calib.designers.refinements.policy import PolicyRefinement
from calib.designers.rollouts import Rollouts
from calib.designers.searches import run_searches
from calib.designers.selection import choose
from calib.designers.space import DesignSpace
from calib.estimation.estimates import Estimate
from calib.estimation.fit import Fit, bounds_advice, parameter_advice
from calib.estimation.problem import Problem
from calib.estimation.structure import has_sensor_noise
from calib.learning.batches import Transitions
from calib.learning.devices import torch_settings
from calib.learning.trainer import Stage
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.specs import control_period
from calib.policies.behaviour import Behaviour, learn_policy
from calib.policies.stored import StoredPolicy

_DRAWS = 20_000  # give the weight of an allowed value to within 1%
_LEVEL_ADVICE = "Check --env, and any --fix or --allowed."
_LARGEST_SHIFT = 1.0  # deviations; past this, the typical simulated state is unusual in the log
_POLICY_ADVICE = (
    "The behaviour policy does not move as the log does, even under the fitted values. Give the "
    "policy that recorded the log with --policy, or more episodes to clone."
)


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
        policy: StoredPolicy | None
        source: str = "bc" if settings.behaviour == "auto" else settings.behaviour
        is_given = behaviour and behaviour.source == "given"
        if takes_logged_actions(problem, settings) and not is_given:
            policy, source = None, "logged"
        elif behaviour:
            policy, source = behaviour
        else:
            cloning = source, settings.behaviour_updates, settings.batch_size
            policy = learn_policy(data, model.task, stage("policy", 0), *cloning)
        candidates = run_searches(problem, policy, settings, folder, pool)
        rollouts, data = rollouts_and_data(problem, policy, settings)
        chosen = choose(candidates, settings.selection)
        design, covariance = candidates[chosen].mean, candidates[chosen].covariance
        identifiable, rounds = np.ones(len(design), bool), 0
        path = list(candidates[chosen].path)

        if settings.refinement.rounds:
            refining = stage("refinement", 1)
            refinement = _refinement(problem, data, rollouts, design, settings.refinement)
            refining.train(refinement, refinement.batches, settings.refinement.rounds + 1)
            result, rounds = refinement.result(), len(refinement.comparisons)
            design, covariance = result.design.double().numpy(), result.covariance.double().numpy()
            identifiable = result.identifiable.numpy()
            path = [*path, *(comparison.centre.tolist() for comparison in refinement.comparisons)]
        evaluator = make_evaluator(problem, rollouts, design)
        shift = policy_shift(rollouts, data, design, settings.refinement.round_steps)

    space = rollouts.space
    details = {
        "starts": "reset" if rollouts.states is None else "dataset",
        "behaviour": source,
        "behaviour_shift": shift,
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
    rng = np.random.default_rng(seed)
    draws = space.draw(rng.multivariate_normal(design, covariance, _DRAWS, "ignore"), rng)
    parameters = estimates(model, space, design, covariance, identifiable)
    parameters, weights = weigh_allowed(parameters, space, draws)
    figures = level_pictures(problem, draws, seed) if model.task.action_choices else []
    return Fit(
        model=model.at(estimate.value for estimate in parameters.values()),
        parameters=parameters,
        covariance=covariance * np.outer(derivatives, derivatives),
        evaluator=evaluator,
        advice=_advice(model, parameters, shift),
        details=details,
        weights=weights,
        figures=[*figures, *_curves(space, path, settings.rounds)],
    )


def _advice(model: Model, parameters: dict[str, Estimate], shift: float | None) -> str:
    if model.task.action_choices:
        return _LEVEL_ADVICE
    usual = bounds_advice(parameters, parameters) or parameter_advice(tried_further=False)
    return f"{_POLICY_ADVICE} {usual}" if shift and shift > _LARGEST_SHIFT else usual


def _refinement(
    problem: Problem,
    data: Transitions,
    rollouts: Rollouts | LoggedRollouts,
    design: np.ndarray,
    settings: RefinementConfig,
) -> Refinement:
    start = torch.tensor(design, dtype=torch.float32)
    if isinstance(rollouts, Rollouts):
        return PolicyRefinement(data, rollouts, start, settings)
    model = problem.model.at(rollouts.space.values(design))
    assert isinstance(model, MujocoModel)
    if has_sensor_noise(model, problem.log, np.random.default_rng(problem.seed)):
        return NoisyRefinement(rollouts, start, settings, control_period(model.task))
    return PairedRefinement(rollouts, start, settings)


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
