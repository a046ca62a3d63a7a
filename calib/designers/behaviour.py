"""The simulations in which OTED rolls out its behaviour policy."""

from functools import cache, partial

import numpy as np

from calib.datasets.audit import is_clipped
from calib.datasets.problem import Problem
from calib.designers.rollouts import Rollouts
from calib.designers.space import DesignSpace
from calib.policies.stored import MlpPolicy
from calib.simulators.corrections import STEPS_FROM_A_STATE
from calib.simulators.tasks import MujocoTask


def make_rollouts(problem: Problem, policy: MlpPolicy, from_resets: bool) -> Rollouts:
    world, task, data = problem.world, problem.world.task, problem.training
    policy, columns = policy.for_task(task), task.observed_state_size
    space = DesignSpace(world.names, *world.bounds)
    from_resets = from_resets or not isinstance(task, MujocoTask)

    def shows_state(observations: np.ndarray) -> np.ndarray:
        assert isinstance(task, MujocoTask)
        return np.asarray(~is_clipped(task.state(observations), task).any(axis=1))

    return Rollouts(
        make_simulator=cache(partial(world.simulator, forces=policy.reads_past(columns))),
        space=space,
        start=space.design(np.array(world.start)),
        policy=policy,
        columns=columns,
        longest_episode=int(data.episodes.lengths.max()) if from_resets else STEPS_FROM_A_STATE,
        shows_state=shows_state,
        states=None if from_resets else data.states[data.settable],
        most_simulations=min(world.most_simulations, Rollouts.most_simulations),
    )
