"""A grounding: train candidate transformers, choose one by held-out error, and validate it."""

import numpy as np

from calib.config import FitConfig
from calib.datasets.problem import Problem
from calib.datasets.windows import EXACT, split
from calib.estimates import Fit
from calib.figures import Chart
from calib.grounding.arena import Arena
from calib.grounding.garat import train_garat
from calib.grounding.gat import train_gat
from calib.grounding.judges import ReplayJudge, StandInJudge
from calib.grounding.refinement import refine
from calib.grounding.steps import LoggedSteps
from calib.learning.batches import Transitions
from calib.learning.devices import own_random_state, torch_settings
from calib.learning.trainer import Stage
from calib.policies.behaviour import learn_policy
from calib.policies.stand_in import StandIn
from calib.policies.stored import StoredPolicy
from calib.policies.transformer import ActionTransformer
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.transformed import Doubt, applied_actions
from calib.validation import Assessment

_REFINING_STEPS = 8000
_CLONING_UPDATES = 4000
_WORTH_KEEPING = 0.95  # the most error that a transformer may leave, as a share of the ungrounded
_DOUBTED_SHARE, _DOUBTED_SIZE, _LARGEST_DOUBT = 1.4, 2.5, 0.15  # tuned on a heavy Hopper
_IDENTITY = ActionTransformer((), share=0.0)

Judge = ReplayJudge | StandInJudge


def fit_grounding(
    backend: str,
    problem: Problem,
    physical: Fit | None,
    policy: StoredPolicy | None,
    config: FitConfig,
) -> Fit:
    """Ground the problem's world, at the values of the physical fit if there was one."""
    # Networks this small gain nothing from threads, which would spin while the physics runs.
    with torch_settings(config.device, threads=1), own_random_state():
        judge, tried, errors = _search(backend, problem, physical, policy, config)
    chosen = int(np.argmin(errors))
    before, after = judge.assess(_IDENTITY), judge.assess(tried[chosen])
    ungrounded = before.validation.calibrated_error
    helps = after.validation.calibrated_error < _WORTH_KEEPING * ungrounded
    details = {
        "behaviour": "given" if config.policy else "stored" if policy else "bc",
        "ungrounded_error": ungrounded,
        "errors": errors,
        "chosen": chosen if helps else 0,
        "doubt": _doubt(problem, tried[chosen], errors[chosen] / (errors[0] or 1))._asdict(),
        "physical": physical.details if physical else None,
    }
    figures = list(physical.figures) if physical else []
    if len(errors) > 1:
        lines = {
            "grounded": list(enumerate(errors)),
            "ungrounded": [(0, errors[0]), (len(errors) - 1, errors[0])],
        }
        figures.append(
            Chart("Grounding error", "round" if backend == "garat" else "candidate", lines)
        )
    return Fit(
        parameters=physical.parameters if physical else {},
        covariance=physical.covariance if physical else np.zeros((0, 0)),
        assessment=after if helps else _without_grounding(before, stacked=bool(physical)),
        details=details,
        transformer=tried[chosen] if helps else None,
        figures=figures,
    )


def _search(
    backend: str,
    problem: Problem,
    physical: Fit | None,
    policy: StoredPolicy | None,
    config: FitConfig,
) -> tuple[Judge, list[ActionTransformer], list[float]]:
    """The transformers that were tried, the identity first, and their errors."""
    world, held_out, task = problem.world, problem.held_out, problem.world.task
    values = np.array([e.value for e in physical.parameters.values()] if physical else [])
    training, choosing = split(problem.training, np.random.default_rng([config.seed, 3]))
    judge: Judge
    if isinstance(world, MujocoWorld):
        judge = ReplayJudge(world, values, choosing, held_out, config.seed)
        if (error := judge.error(_IDENTITY)) < EXACT:
            return judge, [_IDENTITY], [error]

    stage = Stage("policy", (config.seed, 0), device=config.device)
    stage.seed_torch()
    data = Transitions.of(training.episodes, task.observed_state_size)
    policy = policy or learn_policy(data, task, stage, updates=_CLONING_UPDATES)
    arena = Arena(world.at(values), training, policy, config.seed, config.device)
    trained, simulated = (
        train_gat(arena, config.gat) if backend == "gat" else train_garat(arena, config.garat)
    )
    if not isinstance(world, MujocoWorld):
        nominal = physical.assessment.validation.nominal_error if physical else None
        judge = StandInJudge(task, StandIn.learn(simulated, data), choosing, held_out, nominal)
    tried = [_IDENTITY, *trained]
    errors = [judge.error(transformer) for transformer in tried]

    if backend == "garat" and isinstance(world, MujocoWorld):
        steps = LoggedSteps(world.at(values), training, _REFINING_STEPS)
        for transformer in refine(
            trained[np.argmin(errors[1:])], steps, config.garat.refinement_rounds
        ):
            tried.append(transformer)
            errors.append(judge.error(transformer))
    return judge, tried, errors


def _doubt(problem: Problem, transformer: ActionTransformer, remaining: float) -> Doubt:
    """In proportion to the share of the error that the transformer leaves."""
    task, data = problem.world.task, problem.training.episodes
    corrections = applied_actions(task, transformer, data.observations, data.actions) - data.actions
    size = float(np.sqrt(np.square(corrections).mean())) / task.action_limit
    return Doubt(
        share=min(_DOUBTED_SHARE * remaining, 1),
        size=min(_DOUBTED_SIZE * remaining * size, _LARGEST_DOUBT),
    )


def _without_grounding(assessment: Assessment, stacked: bool) -> Assessment:
    if assessment.verdict == "good":
        return assessment._replace(reason=f"{assessment.reason} It needs no grounding.")
    return assessment._replace(
        verdict=assessment.verdict if stacked else "poor",
        reason="No transformer lowered the held-out error, so none is used. Record more data, or "
        "check that the actions can reach what the simulator gets wrong.",
    )
