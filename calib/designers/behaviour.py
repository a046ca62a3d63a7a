"""The simulations in which OTED rolls out its behaviour policy."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from calib.datasets.audit import is_clipped
from calib.designers.levels import Prologue, idle_in_prologue
from calib.designers.rollouts import Rollouts
from calib.designers.space import DesignSpace
from calib.estimation.problem import Problem
from calib.learning.batches import Transitions
from calib.learning.prologues import with_prologues
from calib.models.grid.tasks import GridTask
from calib.models.mujoco.task import MujocoTask
from calib.policies.stored import StoredPolicy
from calib.simulators.corrections import STEPS_FROM_A_STATE
from calib.simulators.factory import make_simulator

_STEPS_IN_A_LEVEL = 5  # short episodes try more levels, and a clone soon leaves the data
_GRID_SIMULATIONS = 1024  # a level is much cheaper to step than a body


def make_rollouts(problem: Problem, policy: StoredPolicy, from_resets: bool) -> Rollouts:
    model, task, data = problem.model, problem.model.task, problem.log
    policy, columns = policy.for_task(task), task.observed_state_size
    allowed = {column: p.allowed for column, p in enumerate(model.free) if p.allowed}
    space = DesignSpace(model.names, *model.bounds, allowed)
    states = None
    if not from_resets and isinstance(task, MujocoTask):
        states = data.starts(np.flatnonzero(data.settable), task)

    def shows_state(observations: np.ndarray) -> np.ndarray:
        assert isinstance(task, MujocoTask)
        return np.asarray(~is_clipped(task.state(observations), task).any(axis=1))

    rollouts = Rollouts(
        make_simulator=cache(partial(make_simulator, model, forces=policy.reads_past(columns))),
        space=space,
        start=space.design(np.array(model.point)),
        policy=policy,
        columns=columns,
        longest_episode=int(data.episodes.lengths.max()) if states is None else STEPS_FROM_A_STATE,
        shows_state=shows_state,
        states=states,
        most_simulations=min(model.most_simulations, Rollouts.most_simulations),
    )
    if not isinstance(task, GridTask):
        return rollouts
    return replace(
        rollouts,
        make_simulator=cache(lambda size: Prologue(make_simulator(model, size), task.shape)),
        policy=idle_in_prologue(policy),
        longest_episode=_STEPS_IN_A_LEVEL,
        most_simulations=_GRID_SIMULATIONS,
        acts_at_reset=tuple(parameter.acts_at_reset for parameter in model.free),
    )


def real_transitions(problem: Problem) -> Transitions:
    """The training data, in the form that rollouts have."""
    if isinstance(problem.model.task, GridTask):
        return with_prologues(problem.log)
    return Transitions.of(problem.log.episodes, problem.model.task.observed_state_size)
