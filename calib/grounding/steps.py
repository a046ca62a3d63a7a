"""Logged steps, replayed under other actions: singly, or in a closed loop."""

from dataclasses import replace

import numpy as np

from calib.datasets.log import Log
from calib.estimation.differences import Colouring, jacobian
from calib.estimation.windows import Windows, open_loop_steps, spread, start_rows, trimmed_errors
from calib.models.mujoco.model import MujocoModel
from calib.models.task import Transform
from calib.policies.stored import StoredPolicy
from calib.simulators.factory import make_simulator
from calib.simulators.transformed import applied_actions

_DIFFERENCE_STEP = 0.01  # of half an action's range; wide enough to smooth over a contact's onset
_CLOSED_LOOP_SECONDS = 0.2  # about half a stride, in which an error in balance grows
_CLOSED_LOOP_WINDOWS = 48  # they cost as much as a thousand single steps


class LoggedSteps:
    def __init__(self, model: MujocoModel, log: Log, most: int) -> None:
        rows = spread(start_rows(log, 1), most, np.random.default_rng(0))
        self.observations = log.episodes.observations[rows, : model.task.observed_state_size]
        self.actions, self.bounds = log.episodes.actions[rows], model.task.action_bounds
        self._windows = Windows.cut(log, model.task, rows)
        self._simulator = make_simulator(model, len(rows), forces=False)
        self._task, self._values = model.task, np.array([model.point])

    def residuals(self, applied: np.ndarray) -> np.ndarray:
        """(steps, state)"""
        windows = replace(self._windows, actions=applied[:, None])
        return windows.residuals(self._simulator, self._values)[0]

    def error(self, transformer: Transform) -> float:
        applied = applied_actions(self._task, transformer, self.observations, self.actions)
        return float(trimmed_errors(self.residuals(applied)).mean())

    def linearise(self, applied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and their Jacobian by the action, (steps, state, action size)."""
        residuals = self.residuals(applied)
        inward = (
            np.where(applied > self.bounds.centre, -1, 1) * _DIFFERENCE_STEP * self.bounds.radius
        )
        matrix = jacobian(
            lambda shifts: [self.residuals(applied + shift) - residuals for shift in shifts],
            inward,
            Colouring.dense(applied.shape[1]),
        )
        return np.nan_to_num(residuals), np.nan_to_num(matrix)


class ClosedLoop:
    """Stretches of the log, in which the policy reacts to how the simulation departs from them.

        action = logged action + policy(simulated observation) - policy(logged observation)

    An exact simulator follows the log, whichever policy and noise recorded it.
    """

    def __init__(self, model: MujocoModel, log: Log, policy: StoredPolicy) -> None:
        self._task, self._policy = model.task, policy
        horizon = open_loop_steps(model.task, log, _CLOSED_LOOP_SECONDS)
        rows = spread(start_rows(log, horizon), _CLOSED_LOOP_WINDOWS, np.random.default_rng(0))
        self._windows = Windows.cut(log, model.task, rows, horizon)
        self._simulator = make_simulator(model, len(rows), forces=False)
        logged = log.episodes.observations[rows[:, None] + np.arange(horizon)]
        self._offsets = self._windows.actions - self._react(logged)

    def _react(self, observations: np.ndarray) -> np.ndarray:
        """A replay has no contact forces, so the policy sees none on either side."""
        seen = observations.copy()
        seen[..., self._task.observed_state_size :] = 0
        return self._policy(seen)

    def error(self, transformer: Transform) -> float:
        def act(observations: np.ndarray, offsets: np.ndarray) -> np.ndarray:
            actions = offsets + self._react(observations)
            return applied_actions(self._task, transformer, observations, actions)

        predicted = self._simulator.rollout(self._windows.starts, self._offsets, act)
        return float(trimmed_errors(self._windows.residuals_from(predicted)).mean())
