"""The policy that a backend rolls out: given, stored with the data, or learned from them."""

import math
from typing import Any, Literal, NamedTuple

from calib.datasets.log import Log
from calib.learning.batches import RandomBatches, Transitions
from calib.learning.trainer import Stage
from calib.models.task import Task
from calib.policies.categorical import CategoricalCloning
from calib.policies.cloning import BehaviourCloning
from calib.policies.gaussian import GaussianActor
from calib.policies.stored import StoredPolicy, load_policy
from calib.policies.valuedice import ValueDice

_UPDATES_IN_EPOCH = 200  # checkpoints and progress come only between epochs
# Chosen by rolling out clones of 6,000 rows of Hopper, HalfCheetah and Walker2d.
_CLONING: dict[str, Any] = {"beta": 0.5, "margin": 0.05, "lr": 5e-3, "weight_decay": 0.2}


class Behaviour(NamedTuple):
    policy: StoredPolicy
    source: Literal["given", "stored"]


def known_behaviour(log: Log, task: Task, path: str | None) -> Behaviour | None:
    """The policy at `path`, or else the one that the dataset's file carries."""
    if not (file := path or log.episodes.origin.policy_file):
        return None
    return Behaviour(load_policy(file).for_task(task), "given" if path else "stored")


def learn_policy(
    data: Transitions,
    task: Task,
    stage: Stage,
    method: str = "bc",
    updates: int = 8000,
    batch_size: int = 256,
) -> StoredPolicy:
    limit = task.action_bounds.to_limit()
    learner: GaussianActor | CategoricalCloning
    if method == "valuedice":
        learner = ValueDice(data, limit)
    elif task.action_choices:
        learner = CategoricalCloning(data, task.action_choices)
    else:
        learner = BehaviourCloning(data, limit, **_CLONING)
    epochs = math.ceil(updates / _UPDATES_IN_EPOCH)
    stage.train(learner, RandomBatches(data, batch_size, updates // epochs), epochs)
    return learner.export().for_task(task)
