"""How a design's error is measured where the simulator's state cannot be set."""

import numpy as np
import torch

from calib.designers.logged import LoggedRollouts
from calib.designers.rollouts import Rollouts
from calib.estimation.assessment import Evaluator
from calib.estimation.evaluators.levels import LevelEvaluator
from calib.estimation.evaluators.surrogate import Surrogate, SurrogateEvaluator
from calib.estimation.problem import Problem
from calib.learning.batches import Transitions
from calib.models.mujoco.model import MujocoModel

_STEPS = 40_000  # a surrogate gains little from more


def make_evaluator(
    problem: Problem, rollouts: Rollouts | LoggedRollouts, design: np.ndarray
) -> Evaluator | None:
    """None where the problem's own evaluator serves."""
    if isinstance(problem.model, MujocoModel) or isinstance(rollouts, LoggedRollouts):
        return None
    torch.manual_seed(problem.seed)
    simulated = (rollouts.at(each, _STEPS) for each in (rollouts.start, design))
    if problem.model.task.action_choices:
        return LevelEvaluator(*simulated)
    real = Transitions.of(problem.log.episodes)
    return SurrogateEvaluator(*(Surrogate.learn(each, real) for each in simulated))
