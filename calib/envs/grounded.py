"""An action transformer in front of any single Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from calib.models.model import ActionRandomisation
from calib.models.task import Task, Transform
from calib.simulators.transformed import Grounding


class TransformedActions(gymnasium.Wrapper, RecordConstructorArgs):
    def __init__(
        self,
        env: gymnasium.Env,
        task: Task,
        transform: Transform,
        randomisation: ActionRandomisation | None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, task=task, transform=transform, randomisation=randomisation
        )
        gymnasium.Wrapper.__init__(self, env)
        self._grounding = Grounding(task, transform, randomisation, size=1)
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
