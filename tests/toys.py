"""A user's own environments, which calib knows nothing about."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import calib


class Puck(gymnasium.Env):
    """A pushed puck with drag. It ends its own episodes, and refuses a step after that."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-1, 1, (1,), np.float32)

    def __init__(self, push=1.0):
        self.push = push

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state, self._age = self.np_random.uniform(-1, 1, 2), 0
        return self._state.copy(), {}

    def step(self, action):
        assert self._age < 25 and np.abs(action) <= 1
        position, speed = self._state
        speed = 0.9 * speed + 0.3 * self.push * float(action[0])
        self._state, self._age = np.array([position + 0.1 * speed, speed]), self._age + 1
        return self._state.copy(), -abs(position), False, self._age == 25, {}


gymnasium.register("Puck-v0", Puck)
gymnasium.register("WeakPuck-v0", Puck, kwargs={"push": 0.5})
gymnasium.register("TunablePuck-v0", Puck)
calib.register_parameters(
    "TunablePuck-v0", lambda env, values: vars(env).update(values), {"push": (1.0, 0.1, 2.0)}
)
