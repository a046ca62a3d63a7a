"""The simulations in which OTED rolls out its behaviour policy."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from calib.datasets.audit import is_clipped
from calib.designers.config import OtedConfig
from calib.designers.levels import Prologue, idle_in_prologue
from calib.designers.logged import LoggedRollouts
from calib.designers.rollouts import Rollouts
from calib.designers.space import DesignSpace
from calib.estimation.problem import Problem
from calib.learning.batches import Transitions
from calib.learning.networks import Standardise
from calib.learning.prologues import with_prologues
from calib.models.grid.tasks import GridTask
from calib.models.model import Model
from calib.models.mujoco.task import MujocoTask
from calib.policies.stored import StoredPolicy
from calib.simulators.corrections import STEPS_FROM_A_STATE
from calib.simulators.factory import make_simulator

_STEPS_IN_A_LEVEL = 5  # short episodes try more levels, and a clone soon leaves the data
_GRID_SIMULATIONS = 1024  # a level is much cheaper to step than a body


def takes_logged_actions(problem: Problem, settings: OtedConfig) -> bool:
    """Unless a policy is given. They need the states in which they were taken, and their effect."""
    wanted = settings.behaviour == "auto" and settings.starts == "dataset"
    visible = settings.search.discriminator.sees_successor
    return wanted and visible and isinstance(problem.model.task, MujocoTask)


def rollouts_and_data(
    problem: Problem, policy: StoredPolicy | None, settings: OtedConfig
) -> tuple[Rollouts | LoggedRollouts, Transitions]:
    """With no policy, the logged actions are taken. The data are those that rollouts resemble."""
    if policy is None:
        logged = logged_rollouts(problem)
        return logged, logged.data
    rollouts = make_rollouts(problem, policy, settings.starts == "reset")
    return rollouts, rollouts.comparable(real_transitions(problem))


def design_space(model: Model) -> DesignSpace:
    allowed = {column: p.allowed for column, p in enumerate(model.free) if p.allowed}
    return DesignSpace(model.names, *model.bounds, allowed)


def logged_rollouts(problem: Problem) -> LoggedRollouts:
    model, log, space = problem.model, problem.log, design_space(problem.model)
    assert isinstance(model.task, MujocoTask)
    rows, ends = np.arange(len(log.episodes)), np.cumsum(log.episodes.lengths)
    return LoggedRollouts(
        make_simulator=cache(partial(make_simulator, model, forces=False)),
        space=space,
        start=space.design(np.array(model.point)),
        steps=real_transitions(problem),
        states=log.starts(rows, model.task),
        reach=(ends[log.episodes.episode_ids] - rows) * log.settable,
    )


def make_rollouts(problem: Problem, policy: StoredPolicy, from_resets: bool) -> Rollouts:
    model, task, data = problem.model, problem.model.task, problem.log
    policy, columns, space = policy.for_task(task), task.observed_state_size, design_space(model)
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


def policy_shift(
    rollouts: Rollouts | LoggedRollouts, data: Transitions, design: np.ndarray, steps: int
) -> float | None:
    """How far whole episodes of the policy stray from the data, where the fit relied on them.

    It is the largest difference in the mean of an observation column, in the data's deviations.
    A clone can match single actions well, and still fall or slow down.
    """
    if isinstance(rollouts, LoggedRollouts) or rollouts.states is not None or data.has_images:
        return None
    observations = Standardise(data.observations)(rollouts.at(design, steps).observations)
    return float(observations.mean(dim=0).abs().max())


def real_transitions(problem: Problem) -> Transitions:
    """The training data, in the form that rollouts have."""
    if isinstance(problem.model.task, GridTask):
        return with_prologues(problem.log)
    return Transitions.of(problem.log.episodes, problem.model.task.observed_state_size)
