"""Wrappers that carry a calibration into any single Gymnasium environment."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from calib.simulators.distribution import ClippedGaussian
from calib.simulators.interface import Task, Transform
from calib.simulators.transformed import Doubt, Grounding

Setter = Callable[[Any, dict[str, float]], None]  # given the unwrapped environment, and values


class TransformedActions(gymnasium.Wrapper, RecordConstructorArgs):
    def __init__(
        self, env: gymnasium.Env, task: Task, transform: Transform, doubt: Doubt | None
    ) -> None:
        RecordConstructorArgs.__init__(self, task=task, transform=transform, doubt=doubt)
        gymnasium.Wrapper.__init__(self, env)
        self._grounding = Grounding(task, transform, doubt, size=1)
        self._observation = np.zeros(task.observation_size)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = observation.copy()
        self._grounding.begin(self.np_random, np.array([0]))
        return observation, info

    def step(self, action: Any) -> Any:
        action = np.asarray(action)
        applied = self._grounding(self._observation[None], action[None])[0]
        space: Any = self.action_space
        observation, reward, *rest = self.env.step(applied.clip(space.low, space.high))
        self._observation = observation.copy()
        return observation, float(reward) + float(self._grounding.refund(action, applied)), *rest


class WithParameters(gymnasium.Wrapper, RecordConstructorArgs):
    """Holds parameters at `values`, but for those that each episode draws from a distribution."""

    def __init__(
        self,
        env: gymnasium.Env,
        setter: Setter,
        values: Mapping[str, float],
        distribution: ClippedGaussian | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, setter=setter, values=values, distribution=distribution
        )
        gymnasium.Wrapper.__init__(self, env)
        self._setter, self._values, self._distribution = setter, dict(values), distribution
        self._rng, self._built = np.random.default_rng(), False

    def assign(self, values: Mapping[str, float]) -> None:
        self._values |= values
        if self._built and self._values:
            self._setter(self.unwrapped, dict(self._values))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if not self._built:  # PyBullet has no bodies to change until its first reset
            self.env.reset(seed=seed, options=options)
            self._built = True
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])
        self.assign(self._distribution.draw_named(self._rng) if self._distribution else {})
        result = self.env.reset(seed=seed, options=options)
        self.assign({})  # a reset may have restored the environment's own values
        return result
