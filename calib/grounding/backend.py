"""A grounding: train candidate transformers, and choose one by its validation error."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from calib.core.figures import Chart
from calib.datasets.log import split_evenly
from calib.estimation.assessment import Evaluator
from calib.estimation.evaluators.surrogate import Surrogate, SurrogateEvaluator
from calib.estimation.fit import RANDOMISATION_KEY, Fit
from calib.estimation.problem import Problem
from calib.estimation.windows import EXACT
from calib.grounding.candidates import Candidates
from calib.grounding.config import GaratConfig, GatConfig
from calib.grounding.environment import TrainingEnvironment
from calib.grounding.garat import train_garat
from calib.grounding.gat import train_gat
from calib.grounding.refinement import ROUNDS_PER_REPLAY, refine
from calib.grounding.steps import ClosedLoop, LoggedSteps
from calib.learning.batches import Transitions
from calib.learning.devices import own_random_state, torch_settings
from calib.learning.trainer import Stage
from calib.models.model import ActionRandomisation
from calib.models.mujoco.model import MujocoModel
from calib.policies.behaviour import Behaviour, learn_policy
from calib.policies.transformer import ActionTransformer
from calib.simulators.transformed import applied_actions

_REFINING_STEPS = 8000  # more than a log for grounding usually has
_VALIDATION_STEPS = 1000  # they are replayed for each of up to 60 candidates
_CLONING_SHARE = 0.5  # of the updates that OTED's clone gets; this one only proposes a few actions
# The action randomisation for each share of the error that remains, tuned on a heavy Hopper.
_RANDOM_SHARE, _RANDOM_SIZE, _LARGEST_RANDOM_SIZE = 1.4, 2.5, 0.1
_NONE_HELPED = (
    "No transformer lowered the validation error, so none is used. Record more data, or check that "
    "the actions can reach what the simulator gets wrong."
)


def fit_grounding(
    problem: Problem,
    settings: GaratConfig | GatConfig,
    behaviour: Behaviour | None,
    updates: int,
    folder: Path | None,
    device: str,
    physical: Fit | None = None,
) -> Fit:
    """Ground the problem's model, or that of a physical fit to the problem.

    With no behaviour policy, the log is cloned, for a share of `updates`.
    With a folder, it continues from the checkpoints that it finds there.
    """
    base = physical or Fit(problem.model, {}, np.zeros((0, 0)), {}, "")
    cloning = Stage("clone", (problem.seed, 0), folder, device)
    # Networks this small gain nothing from threads, which would spin while the physics runs.
    with torch_settings(device, threads=1), own_random_state():
        tried, evaluator = _candidates(problem, base, settings, behaviour, cloning, updates)
    errors, chosen = tried.errors, tried.chosen
    randomisation = _randomisation(problem, tried.transformers[chosen], tried.remaining[chosen])
    details = {
        "behaviour": behaviour.source if behaviour else "bc",
        "errors": errors,
        "closed_loop_errors": tried.closed_loop_errors,
        "chosen": chosen,
        RANDOMISATION_KEY: randomisation._asdict(),
        "physical": physical.details if physical else None,
    }
    lines = {
        "grounded": list(enumerate(errors)),
        "ungrounded": [(0, errors[0]), (len(errors) - 1, errors[0])],
    }
    chart = Chart(
        "Grounding error", "round" if isinstance(settings, GaratConfig) else "candidate", lines
    )
    return replace(
        base,
        model=replace(base.model, transformer=tried.transformers[chosen] if chosen else None),
        details=details,
        advice="Record more data, and ground again." if chosen else _NONE_HELPED,
        evaluator=evaluator,
        figures=[*base.figures, *[chart] * (len(errors) > 1)],
    )


def _candidates(
    problem: Problem,
    base: Fit,
    settings: GaratConfig | GatConfig,
    behaviour: Behaviour | None,
    cloning: Stage,
    updates: int,
) -> tuple[Candidates, Evaluator | None]:
    """The transformers that training gave, and a black box's evaluator."""
    model, task = base.model, base.model.task
    training, validation = split_evenly(problem.log, np.random.default_rng([problem.seed, 3]))
    if isinstance(model, MujocoModel):
        steps = LoggedSteps(model, validation, _VALIDATION_STEPS)
        if (candidates := Candidates(steps.error)).errors[0] < EXACT:
            return candidates, None

    cloning.seed_torch()
    data = Transitions.of(training.episodes, task.observed_state_size)
    policy = (
        behaviour.policy
        if behaviour
        else learn_policy(data, task, cloning, updates=math.ceil(_CLONING_SHARE * updates))
    )
    setup = TrainingEnvironment(
        model, training, policy, problem.seed, replace(cloning, name="grounding")
    )
    trained, simulated = (
        train_garat(setup, settings)
        if isinstance(settings, GaratConfig)
        else train_gat(setup, settings)
    )

    if not isinstance(model, MujocoModel):
        assert simulated
        surrogate, real = Surrogate.learn(simulated, data), validation.episodes
        candidates = Candidates(lambda t: surrogate.error(replace(model, transformer=t), real))
        candidates.add(trained)
        before = (
            base.evaluator.before if isinstance(base.evaluator, SurrogateEvaluator) else surrogate
        )
        return candidates, SurrogateEvaluator(before, surrogate)
    candidates = Candidates(steps.error, ClosedLoop(model, validation, policy).error)
    candidates.add(trained)
    if isinstance(settings, GaratConfig) and settings.refinement_rounds:
        start = trained[np.argmin(candidates.errors[1:])]
        steps = LoggedSteps(model, training, _REFINING_STEPS)
        candidates.add(refine(start, steps, settings.refinement_rounds))
        if (chosen := candidates.chosen) > len(trained):
            # The validation data have made their choice, and can now be learned from too.
            steps = LoggedSteps(model, problem.log, _REFINING_STEPS)
            *_, last = refine(candidates.transformers[chosen], steps, ROUNDS_PER_REPLAY)
            candidates.transformers[chosen] = last
    return candidates, None


def _randomisation(
    problem: Problem, transformer: ActionTransformer, remaining: float
) -> ActionRandomisation:
    """In proportion to the share of the error that the transformer leaves."""
    task, data = problem.model.task, problem.log.episodes
    corrections = applied_actions(task, transformer, data.observations, data.actions) - data.actions
    size = float(np.sqrt(np.square(corrections / task.action_bounds.radius).mean()))
    return ActionRandomisation(
        share=min(_RANDOM_SHARE * remaining, 1),
        size=min(_RANDOM_SIZE * remaining * size, _LARGEST_RANDOM_SIZE),
    )
