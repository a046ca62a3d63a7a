"""Stable-Baselines3's vector interface over Gymnasium's."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from calib.envs.vector import BatchedEnv


class Sb3Env(VecEnv):
    """`env` must reset an episode in the step that ends it, as Stable-Baselines3 expects."""

    def __init__(self, env: BatchedEnv) -> None:
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        observations, _ = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, extra = self.env.step(self._actions)
        ended, infos = terminated | truncated, [dict[str, Any]() for _ in rewards]
        for index in np.flatnonzero(ended):
            infos[index]["terminal_observation"] = extra["final_obs"][index]
            # The value of the last state then stands in for the rest of the episode.
            infos[index]["TimeLimit.truncated"] = not terminated[index]
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    # One object runs every simulation, so these answer for all of them alike.

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self.env, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
