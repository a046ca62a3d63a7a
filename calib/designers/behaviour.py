"""The policy that OTED rolls out, and the simulations that it runs in."""

import math
from functools import partial

import numpy as np

from calib.datasets.audit import is_clipped
from calib.datasets.problem import Problem
from calib.designers.config import OtedConfig
from calib.designers.rollouts import Rollouts
from calib.designers.space import DesignSpace
from calib.learning.batches import RandomBatches, Transitions
from calib.learning.trainer import Stage
from calib.policies.cloning import BehaviourCloning
from calib.policies.stored import MlpPolicy, load_policy
from calib.policies.valuedice import ValueDice

_UPDATES_IN_EPOCH = 200
_STEPS_FROM_A_STATE = 4  # longer rollouts drift from the data, through the policy's mistakes


def given_policy(problem: Problem, path: str | None) -> MlpPolicy | None:
    """The policy at `path`, or else the one that the dataset's file carries."""
    path = path or problem.training.episodes.origin.policy_file
    return load_policy(path).for_task(problem.world.task) if path else None


def learn_policy(data: Transitions, limit: float, settings: OtedConfig, stage: Stage) -> MlpPolicy:
    cloning = settings.behaviour == "bc"
    learner = BehaviourCloning(data, limit, beta=0.5) if cloning else ValueDice(data, limit)
    epochs = math.ceil(settings.behaviour_updates / _UPDATES_IN_EPOCH)
    batches = RandomBatches(data, settings.batch_size, settings.behaviour_updates // epochs)
    stage.train(learner, batches, epochs)
    return learner.export()


def make_rollouts(problem: Problem, policy: MlpPolicy, from_resets: bool) -> Rollouts:
    world, task, data = problem.world, problem.world.task, problem.training
    policy, columns = policy.for_task(task), task.observed_state_size
    space = DesignSpace(world.names, *world.bounds)

    def shows_state(observations: np.ndarray) -> np.ndarray:
        return np.asarray(~is_clipped(task.state(observations), task).any(axis=1))

    return Rollouts(
        make_simulator=partial(world.simulator, forces=bool(policy.hidden[0][0][columns:].any())),
        space=space,
        start=space.design(np.array(world.start)),
        policy=policy,
        columns=columns,
        longest_episode=int(data.episodes.lengths.max()) if from_resets else _STEPS_FROM_A_STATE,
        shows_state=shows_state,
        states=None if from_resets else data.states[data.settable],
    )
