"""The policy that a backend rolls out: given, stored with the data, or learned from them."""

import math

from calib.datasets.problem import Problem
from calib.learning.batches import RandomBatches, Transitions
from calib.learning.trainer import Stage
from calib.policies.categorical import CategoricalCloning
from calib.policies.cloning import BehaviourCloning
from calib.policies.gaussian import GaussianActor
from calib.policies.stored import StoredPolicy, load_policy
from calib.policies.valuedice import ValueDice
from calib.simulators.interface import Task

_UPDATES_IN_EPOCH = 200


def given_policy(problem: Problem, path: str | None) -> StoredPolicy | None:
    """The policy at `path`, or else the one that the dataset's file carries."""
    path = path or problem.training.episodes.origin.policy_file
    return load_policy(path).for_task(problem.world.task) if path else None


def learn_policy(
    data: Transitions,
    task: Task,
    stage: Stage,
    method: str = "bc",
    updates: int = 8000,
    batch_size: int = 256,
) -> StoredPolicy:
    limit = task.action_limit
    learner: GaussianActor | CategoricalCloning
    if method == "valuedice":
        learner = ValueDice(data, limit)
    elif task.action_choices:
        learner = CategoricalCloning(data, task.action_choices)
    else:
        learner = BehaviourCloning(data, limit, beta=0.5)
    epochs = math.ceil(updates / _UPDATES_IN_EPOCH)
    stage.train(learner, RandomBatches(data, batch_size, updates // epochs), epochs)
    return learner.export().for_task(task)
