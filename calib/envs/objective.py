"""The user's own reward and termination, for a task that has none."""

from collections.abc import Callable

import numpy as np

from calib.simulators.interface import Simulator, Step, chosen_rows

type Reward = Callable[[np.ndarray, np.ndarray, np.ndarray], float]  # given s, a and s'
type Termination = Callable[[np.ndarray], bool]  # given the next observation


class WithObjective:
    """A Simulator. The functions are called for one simulation at a time."""

    def __init__(
        self, simulator: Simulator, reward: Reward | None, terminated: Termination | None
    ) -> None:
        self.simulator, self.size = simulator, simulator.size
        self._reward, self._terminated = reward, terminated
        self._observations: dict[int, np.ndarray] = {}

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        self.simulator.set_parameters(values, which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        observations = self.simulator.reset(rng, which)
        self._observations |= zip(
            chosen_rows(self.size, which).tolist(), observations.copy(), strict=True
        )
        return observations

    def step(self, actions: np.ndarray) -> Step:
        step = self.simulator.step(actions)
        for index, after in enumerate(step.observations.copy()):
            if self._reward:
                step.rewards[index] = self._reward(self._observations[index], actions[index], after)
            if self._terminated:
                step.terminated[index] |= bool(self._terminated(after))
            self._observations[index] = after
        return step
