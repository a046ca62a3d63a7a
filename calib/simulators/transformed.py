"""A simulator whose actions pass through a function first."""

from typing import Any, NamedTuple

import numpy as np

from calib.simulators.interface import Step, Task, Transform, chosen_rows


def applied_actions(
    task: Task, transform: Transform, observations: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """The transform sees what a log holds: no contact forces, and actions within their limit."""
    limit, seen = task.action_limit, observations[..., : task.observed_state_size]
    return transform(seen, np.clip(actions, -limit, limit)).clip(-limit, limit)


class Doubt(NamedTuple):
    """How wrong a grounding may still be. An agent would learn to exploit exactly that."""

    share: float = 0.0  # of the correction
    size: float = 0.0  # of any further error in an action, as a share of the action limit


class Grounding:
    """A transform for `size` simulations. With a doubt, each episode gets its own version."""

    def __init__(self, task: Task, transform: Transform, doubt: Doubt | None, size: int) -> None:
        self.task, self.transform, self._doubt = task, transform, doubt
        self._shares = np.ones((size, 1))
        self._gains, self._offsets = np.zeros((2, size, task.action_size))

    def begin(self, rng: np.random.Generator, rows: np.ndarray) -> None:
        if self._doubt:
            self._rng, shape = rng, (2, len(rows), self.task.action_size)
            self._shares[rows] = 1 + self._doubt.share * rng.uniform(-1, 1, (len(rows), 1))
            self._gains[rows], self._offsets[rows] = rng.normal(0, self._doubt.size, shape)

    def __call__(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        applied = applied_actions(self.task, self.transform, observations, actions)
        if not self._doubt:
            return applied
        limit = self.task.action_limit
        actions = np.clip(actions, -limit, limit)
        applied = (actions + self._shares * (applied - actions)) * (1 + self._gains)
        return (applied + limit * self._rng.normal(self._offsets, self._doubt.size)).clip(
            -limit, limit
        )

    def refund(self, actions: np.ndarray, applied: np.ndarray) -> np.ndarray:
        """What to add to a reward, so that the agent pays for its own effort."""
        return self.task.control_cost(applied) - self.task.control_cost(actions)


class TransformedSimulator:
    """It is settable if `simulator` is."""

    def __init__(
        self, simulator: Any, task: Task, transform: Transform, doubt: Doubt | None = None
    ) -> None:
        self.simulator, self.grounding = (
            simulator,
            Grounding(task, transform, doubt, simulator.size),
        )
        self.size: int = simulator.size
        self._observations = np.zeros((self.size, task.observation_size))

    @property
    def states(self) -> np.ndarray:
        return self.simulator.states

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        self.simulator.set_parameters(values, which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        self.grounding.begin(rng, chosen_rows(self.size, which))
        return self._remember(self.simulator.reset(rng, which), which)

    def set_state(self, states: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        return self._remember(self.simulator.set_state(states, which), which)

    def step(self, actions: np.ndarray) -> Step:
        applied = self.grounding(self._observations, actions)
        step = self.simulator.step(applied)
        self._remember(step.observations, None)
        return step._replace(rewards=step.rewards + self.grounding.refund(actions, applied))

    def replay(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.simulator.replay(states, actions, self.grounding)

    def _remember(self, observations: np.ndarray, which: np.ndarray | None) -> np.ndarray:
        self._observations[chosen_rows(self.size, which)] = observations
        return observations
