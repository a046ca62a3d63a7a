"""Simulating any registered Gymnasium environment, through reset and step only."""

import weakref
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from calib.models.black_box import BlackBoxModel
from calib.models.distribution import ClippedGaussian
from calib.models.task import Task
from calib.simulators.interface import Step, chosen_rows
from calib.simulators.wrappers import WithParameters


class EnvironmentBatch:
    """A Simulator that steps its environments one after another."""

    def __init__(self, envs: Sequence[Any], task: Task, names: Sequence[str] = ()) -> None:
        self.size, self._envs, self._names = len(envs), envs, names
        self._space = envs[0].action_space
        self._observations = np.zeros((self.size, task.observation_size))
        self._ended = np.zeros((2, self.size), bool)  # terminated, and truncated

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        if self._names:
            rows: list[int] = chosen_rows(self.size, which).tolist()
            for index, row in zip(rows, values.tolist(), strict=True):
                self._envs[index].assign(dict(zip(self._names, row, strict=True)))

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        rows = chosen_rows(self.size, which)
        for index in rows.tolist():
            self._observations[index] = self._envs[index].reset(seed=int(rng.integers(2**31)))[0]
        self._ended[:, rows] = False
        return self._observations[rows]

    def step(self, actions: np.ndarray) -> Step:
        """An environment whose episode has ended stands still until it is reset."""
        space, rewards = self._space, np.zeros(self.size)
        actions = actions.clip(space.low, space.high).astype(space.dtype)
        for index in np.flatnonzero(~self._ended.any(axis=0)).tolist():
            observation, rewards[index], *ended, _ = self._envs[index].step(actions[index])
            self._observations[index], self._ended[:, index] = observation, ended
        return Step(self._observations.copy(), rewards, *self._ended.copy())


def make_black_box_env(
    model: BlackBoxModel, distribution: ClippedGaussian | None, **kwargs: Any
) -> gymnasium.Env:
    env = gymnasium.make(model.task.id, **kwargs)
    if not model.values:
        return env
    return WithParameters(env, model.setter, model.fixed, distribution)


def make_batch(model: BlackBoxModel, size: int) -> EnvironmentBatch:
    options = {"max_episode_steps": -1, "disable_env_checker": True}  # -1 is no time limit
    envs = [make_black_box_env(model, None, **options) for _ in range(size)]
    batch = EnvironmentBatch(envs, model.task, model.names)
    batch.set_parameters(np.tile(model.point, (size, 1)))
    for env in envs:
        weakref.finalize(batch, env.close)
    return batch
