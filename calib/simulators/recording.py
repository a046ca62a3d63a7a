"""Recording a policy's episodes as D4RL's columns."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from calib.core.progress import progress_bar
from calib.models.mujoco.task import MujocoTask
from calib.models.task import Task
from calib.simulators.grid.batched import GridSimulator
from calib.simulators.grid.planner import Planner
from calib.simulators.rollouts import roll_out


def record(
    simulator: Any,
    task: Task,
    steps: int,
    policy: Callable[..., np.ndarray] | None,
    rng: np.random.Generator,
    trial: bool = False,
) -> dict[str, np.ndarray]:
    """The simulations run side by side and are stored one after another.

    With `trial`, the policy takes its most likely actions until the first episode ends.
    """
    size = simulator.size
    length = math.ceil(steps / size)
    if policy is None and isinstance(simulator, GridSimulator):
        policy = Planner(simulator)
    columns: dict[str, np.ndarray] = {}
    infos: dict[str, np.ndarray] = {}

    def act(observations: np.ndarray) -> np.ndarray:
        if isinstance(task, MujocoTask):
            infos["infos/qpos"], infos["infos/qvel"] = np.hsplit(simulator.states, [task.nq])
        if policy is None:
            actions = task.action_bounds.from_unit(rng.uniform(-1, 1, (size, task.action_size)))
        else:
            actions = policy(observations, None if trial else rng)
        if task.action_choices:
            return actions.astype(int)
        return task.action_bounds.clip(actions.astype(np.float32))  # what is logged is applied

    transitions = roll_out(simulator, act, partial(simulator.reset, rng), task.max_episode_steps)
    with progress_bar("Recording", size * length, " steps") as bar:
        for time, (observations, actions, step, cut_short) in enumerate(
            islice(transitions, length)
        ):
            row = {
                "observations": observations,
                "actions": actions,
                "next_observations": step.observations,
                "rewards": step.rewards,
                "terminals": step.terminated,
                "timeouts": (cut_short | (time == length - 1)) & ~step.terminated,
                **infos,
            }
            for key, value in row.items():
                if not time:
                    columns[key] = np.empty((size, length, *value.shape[1:]), value.dtype)
                columns[key][:, time] = value
            trial = trial and not (step.terminated | cut_short).any()
            bar.update(size)
    columns = {key: c.reshape(size * length, *c.shape[2:])[:steps] for key, c in columns.items()}
    columns["timeouts"][-1] = not columns["terminals"][-1]
    return columns
