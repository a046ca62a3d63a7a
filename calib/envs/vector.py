"""Gymnasium's vector interface over a batched simulator."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from calib.core.errors import InputError
from calib.models.distribution import Distribution
from calib.models.grid.views import SYMBOLIC_SHAPE
from calib.models.task import Task
from calib.simulators.interface import Simulator

MOST_SIMULATIONS = 65_536


def spaces_of(task: Task) -> tuple[Box, Space]:
    """The observation space and the action space."""
    if task.action_choices:
        # Stable-Baselines3 would take symbolic codes up to 255 for colours, and rescale them.
        highest = 10 if task.observation_shape == SYMBOLIC_SHAPE else 255
        return Box(0, highest, task.observation_shape, np.uint8), Discrete(task.action_choices)
    bounds = task.action_bounds
    low, high = (np.full(task.action_shape, end, np.float32) for end in (bounds.low, bounds.high))
    actions = Box(low, high)
    return Box(-np.inf, np.inf, task.observation_shape, np.float64), actions


class BatchedEnv(VectorEnv):
    """With a distribution, each episode runs under parameters drawn from it."""

    def __init__(
        self,
        simulator: Simulator,
        task: Task,
        distribution: Distribution | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
    ) -> None:
        self.simulator, self.task, self.distribution = simulator, task, distribution
        self.num_envs, self.autoreset_mode = simulator.size, AutoresetMode(autoreset_mode)
        self.max_episode_steps = max_episode_steps or task.max_episode_steps
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.single_observation_space, self.single_action_space = spaces_of(task)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._observations = np.zeros(
            self.observation_space.shape or (), self.observation_space.dtype
        )
        self._ages = np.zeros(self.num_envs, int)
        self._ended = np.zeros(self.num_envs, bool)  # and not yet reset
        self._started = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"reset_mask": mask}` resets only some."""
        super().reset(seed=seed)
        self._begin((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        self._started = True
        return self._observations.copy(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions, waiting = np.asarray(actions), self._ended.copy()
        if actions.shape != self.action_space.shape:
            raise InputError(
                f"The actions have shape {actions.shape}, but {self.num_envs} simulations of "
                f"{self.task.id} take {self.action_space.shape}."
            )
        if not self._started or (self.autoreset_mode is AutoresetMode.DISABLED and waiting.any()):
            raise InputError("An episode has ended or has not begun. Call reset() before step().")
        self._observations, rewards, terminated, cut = self.simulator.step(actions)
        self._ages += 1
        truncated, infos = cut | (self._ages >= self.max_episode_steps), {}
        self._ended = terminated | truncated
        if waiting.any():  # their step is thrown away, which is cheaper than leaving them out
            rewards[waiting] = terminated[waiting] = truncated[waiting] = 0
            self._begin(waiting)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended, last = self._ended.copy(), np.full(self.num_envs, None, object)
            for index in np.flatnonzero(ended):
                last[index] = self._observations[index].copy()
            infos = {"final_obs": last, "_final_obs": ended, "final_info": {}, "_final_info": ended}
            self._begin(ended)
        return self._observations.copy(), rewards, terminated, truncated, infos

    def _begin(self, which: np.ndarray) -> None:
        if self.distribution:
            values = self.distribution.draw(self.np_random, int(which.sum()))
            self.simulator.set_parameters(values, which)
        self._observations[which] = self.simulator.reset(self.np_random, which)
        self._ages[which] = self._ended[which] = 0
