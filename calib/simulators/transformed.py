"""A simulator whose actions pass through a function first."""

from typing import Any

import numpy as np

from calib.models.model import ActionRandomisation
from calib.models.task import Task, Transform
from calib.simulators.interface import Step, chosen_rows


def applied_actions(
    task: Task, transform: Transform, observations: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """The transform sees what a log holds: no contact forces, and actions within their bounds."""
    bounds, seen = task.action_bounds, observations[..., : task.observed_state_size]
    return bounds.clip(transform(seen, bounds.clip(actions)))


class Grounding:
    """A transform for `size` simulations. With randomisation, each episode gets its own version."""

    def __init__(
        self, task: Task, transform: Transform, randomisation: ActionRandomisation | None, size: int
    ) -> None:
        self.task, self.transform, self._randomisation = task, transform, randomisation
        self._shares = np.ones((size, 1))
        self._gains, self._offsets = np.zeros((2, size, task.action_size))

    def begin(self, rng: np.random.Generator, rows: np.ndarray) -> None:
        if self._randomisation:
            self._rng, shape = rng, (2, len(rows), self.task.action_size)
            self._shares[rows] = 1 + self._randomisation.share * rng.uniform(-1, 1, (len(rows), 1))
            self._gains[rows], self._offsets[rows] = rng.normal(0, self._randomisation.size, shape)

    def __call__(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        applied = applied_actions(self.task, self.transform, observations, actions)
        if not self._randomisation:
            return applied
        bounds = self.task.action_bounds
        actions = bounds.clip(actions)
        applied = actions + self._shares * (applied - actions)
        unit = (applied - bounds.centre) / bounds.radius * (1 + self._gains)
        return bounds.from_unit(unit + self._rng.normal(self._offsets, self._randomisation.size))

    def refund(self, actions: np.ndarray, applied: np.ndarray) -> np.ndarray:
        """What to add to a reward, so that the agent pays for its own effort."""
        return self.task.control_cost(applied) - self.task.control_cost(actions)


class TransformedSimulator:
    """It is settable if `simulator` is."""

    def __init__(
        self,
        simulator: Any,
        task: Task,
        transform: Transform,
        randomisation: ActionRandomisation | None = None,
    ) -> None:
        self.simulator, self.grounding = (
            simulator,
            Grounding(task, transform, randomisation, simulator.size),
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

    def rollout(self, starts: np.ndarray, commands: np.ndarray) -> np.ndarray:
        return self.simulator.rollout(starts, commands, self.grounding)

    def _remember(self, observations: np.ndarray, which: np.ndarray | None) -> np.ndarray:
        self._observations[chosen_rows(self.size, which)] = observations
        return observations
