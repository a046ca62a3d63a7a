"""A simulator as it looks to a learner that adds corrections to another policy's actions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from calib.models.actions import ActionBounds
from calib.models.task import PlainTask, Task
from calib.simulators.interface import Policy, Step, chosen_rows

STEPS_FROM_A_STATE = 4  # longer rollouts drift from the data, through the policy's mistakes


class CorrectedStep(NamedTuple):
    """One step of every simulation. Observations hold the state's columns only."""

    observations: np.ndarray
    actions: np.ndarray  # the policy's own
    applied: np.ndarray  # with the correction
    next_observations: np.ndarray
    step: Step


class CorrectionSimulator:
    """A Simulator that observes (s, a), applies clip(a + correction), and is rewarded by `reward`.

    GARAT's transformer and RARL's adversary both learn in it. With `states`, episodes are a few
    steps from one of those.
    """

    def __init__(
        self,
        simulator: Any,
        task: Task,
        policy: Policy,
        reward: Callable[[CorrectedStep], np.ndarray],
        largest_correction: np.ndarray,  # for each action
        states: np.ndarray | None = None,
    ) -> None:
        self.simulator, self.policy, self.reward, self.states = simulator, policy, reward, states
        self.size: int = simulator.size
        self._columns, self._bounds = task.observed_state_size, task.action_bounds
        self.task = PlainTask(
            name=task.id,
            shape=(self._columns + task.action_size,),
            action_size=task.action_size,
            action_bounds=ActionBounds.around_zero(largest_correction),
            max_episode_steps=task.max_episode_steps,
        )
        self._pairs = np.zeros((self.size, self.task.observation_size))
        self._ages = np.zeros(self.size, int)

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        self.simulator.set_parameters(values, which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        rows, self._rng = chosen_rows(self.size, which), rng
        if self.states is None:
            observations = self.simulator.reset(rng, which)
        else:
            observations = self.simulator.set_state(rng.choice(self.states, len(rows)), which)
        self._pairs[rows], self._ages[rows] = self._propose(observations), 0
        return self._pairs[rows]

    def step(self, actions: np.ndarray) -> Step:
        before, proposed = np.hsplit(self._pairs, [self._columns])
        applied = self._bounds.clip(proposed + actions)
        step = self.simulator.step(applied)
        after = step.observations[:, : self._columns]
        rewards = self.reward(CorrectedStep(before, proposed, applied, after, step))
        self._pairs, self._ages = self._propose(step.observations), self._ages + 1
        over = (self._ages == STEPS_FROM_A_STATE) & (self.states is not None)
        return Step(self._pairs.copy(), rewards, step.terminated | over, step.truncated)

    def _propose(self, observations: np.ndarray) -> np.ndarray:
        actions = self._bounds.clip(self.policy(observations, self._rng))
        return np.hstack([observations[:, : self._columns], actions])
