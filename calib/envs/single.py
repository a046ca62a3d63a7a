"""One simulation as an ordinary Gymnasium environment."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from calib.envs.grounded import TransformedActions
from calib.envs.vector import BatchedEnv
from calib.models.black_box import BlackBoxModel
from calib.models.distribution import ClippedGaussian
from calib.models.grid.model import GridModel
from calib.models.grid.tasks import GridTask
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel
from calib.models.task import Task
from calib.simulators.black_box import make_black_box_env
from calib.simulators.environment import make_gymnasium_env
from calib.simulators.wrappers import WithParameters

_GRID_ENVIRONMENTS = "calib.simulators.grid.environments"  # slow to import; it registers them


def make_registered_env(
    model: Model, distribution: ClippedGaussian | None = None, **kwargs: Any
) -> gymnasium.Env:
    """The task's own environment, at the model's values. `kwargs` go to `gymnasium.make`.

    With a distribution, each episode runs under parameters drawn from it.
    """
    match model:
        case MujocoModel():
            env = make_gymnasium_env(model, distribution, **kwargs)
        case GridModel():
            env = _make_grid_env(model, distribution, **kwargs)
        case BlackBoxModel():
            env = make_black_box_env(model, distribution, **kwargs)
    if not model.transformer:
        return env
    return TransformedActions(env, model.task, model.transformer, model.action_randomisation)


def spec_of(task: Task) -> EnvSpec:
    if isinstance(task, GridTask):
        import_module(_GRID_ENVIRONMENTS)
    return gymnasium.spec(task.id)


def _make_grid_env(
    model: GridModel, distribution: ClippedGaussian | None, **kwargs: Any
) -> gymnasium.Env:
    """It observes the image alone, as the vector environment does."""
    from minigrid.wrappers import ImgObsWrapper

    spec = spec_of(model.task)
    if not model.task.has_obstacles:
        spec = replace(spec, entry_point=f"{_GRID_ENVIRONMENTS}:SlipperyFourRooms")
    env = ImgObsWrapper(gymnasium.make(spec, **kwargs))
    return WithParameters(env, _set_attributes, model.fixed, distribution)


def _set_attributes(env: gymnasium.Env, values: dict[str, float]) -> None:
    vars(env).update(values)


class SingleEnv(gymnasium.Env):
    """A batch of one, which must not reset by itself, as an ordinary environment."""

    def __init__(self, batch: BatchedEnv) -> None:
        self._batch = batch
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return self._batch.reset()[0][0], {}

    def step(self, action: np.ndarray) -> Any:
        observations, rewards, terminated, truncated, _ = self._batch.step(np.asarray(action)[None])
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}
