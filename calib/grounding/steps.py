"""Logged steps, replayed under other actions."""

from dataclasses import replace

import numpy as np

from calib.datasets.log import Log
from calib.estimation.differences import Colouring, jacobian
from calib.estimation.windows import Windows, spread, start_rows, trimmed_errors
from calib.models.mujoco.model import MujocoModel
from calib.models.task import Transform
from calib.simulators.factory import make_simulator
from calib.simulators.transformed import applied_actions

_DIFFERENCE_STEP = 0.01  # of half an action's range; wide enough to smooth over a contact's onset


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
