"""A simulator whose actions pass through a function first."""

from typing import Any

import numpy as np

from calib.simulators.interface import Step, Task, Transform, chosen_rows


def applied_actions(
    task: Task, transform: Transform, observations: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """The transform sees what a log holds: no contact forces, and actions within their limit."""
    limit, seen = task.action_limit, observations[..., : task.observed_state_size]
    return transform(seen, np.clip(actions, -limit, limit)).clip(-limit, limit)


def refund(task: Task, actions: np.ndarray, applied: np.ndarray) -> np.ndarray:
    """What to add to a reward, so that the agent pays for its own effort and not the applied."""
    return task.control_cost(applied) - task.control_cost(np.asarray(actions))


class TransformedSimulator:
    """It is settable if `simulator` is."""

    def __init__(self, simulator: Any, task: Task, transform: Transform) -> None:
        self.simulator, self.task, self.transform = simulator, task, transform
        self.size: int = simulator.size
        self._observations = np.zeros((self.size, task.observation_size))

    @property
    def states(self) -> np.ndarray:
        return self.simulator.states

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        self.simulator.set_parameters(values, which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        return self._remember(self.simulator.reset(rng, which), which)

    def set_state(self, states: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        return self._remember(self.simulator.set_state(states, which), which)

    def step(self, actions: np.ndarray) -> Step:
        applied = self._applied(self._observations, actions)
        step = self.simulator.step(applied)
        self._remember(step.observations, None)
        return step._replace(rewards=step.rewards + refund(self.task, actions, applied))

    def replay(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.simulator.replay(states, actions, self._applied)

    def _applied(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return applied_actions(self.task, self.transform, observations, actions)

    def _remember(self, observations: np.ndarray, which: np.ndarray | None) -> np.ndarray:
        self._observations[chosen_rows(self.size, which)] = observations
        return observations
