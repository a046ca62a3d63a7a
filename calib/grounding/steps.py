"""Logged steps, replayed under other actions."""

from dataclasses import replace

import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.windows import Windows, spread, start_rows
from calib.simulators.mujoco_world import MujocoWorld
from calib.validation import trimmed_error

_DIFFERENCE_STEP = 0.01  # of the action limit; wide enough to smooth over a contact's onset


class LoggedSteps:
    def __init__(self, world: MujocoWorld, data: Audit, most: int) -> None:
        rows = spread(start_rows(data, 1), most, np.random.default_rng(0))
        self.observations = data.episodes.observations[rows, : world.task.observed_state_size]
        self.actions, self.limit = data.episodes.actions[rows], world.task.action_limit
        self._windows = Windows.cut(data, world.task, rows, 1)
        self._simulator = world.simulator(len(rows), forces=False)
        self._values = np.array([world.start])

    def residuals(self, applied: np.ndarray) -> np.ndarray:
        """(steps, state)"""
        windows = replace(self._windows, actions=applied[:, None])
        return windows.residuals(self._simulator, self._values)[0]

    def error(self, applied: np.ndarray) -> float:
        return trimmed_error(self.residuals(applied))

    def linearise(self, applied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and their slopes by the action, (steps, state, action size)."""
        residuals, slopes = self.residuals(applied), []
        inward = np.where(applied > 0, -1, 1) * _DIFFERENCE_STEP * self.limit
        for column, unit in enumerate(np.eye(applied.shape[1])):
            slopes.append(
                (self.residuals(applied + inward * unit) - residuals) / inward[:, [column]]
            )
        return np.nan_to_num(residuals), np.nan_to_num(np.stack(slopes, axis=-1))
