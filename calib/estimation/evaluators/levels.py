"""Checking a level generator against logged episodes, by counting what they show."""

from dataclasses import dataclass

import numpy as np

from calib.datasets.log import Log
from calib.estimation.assessment import Evidence, Validation
from calib.learning.batches import Transitions
from calib.learning.prologues import is_prologue, with_prologues
from calib.models.grid.levels import EMPTY, LAVA, UNSEEN, WALL
from calib.models.grid.tasks import FORWARD, GridTask
from calib.models.grid.views import AHEAD, decode
from calib.models.model import Model

_STANDARD_ERRORS = 3.5  # three shares are compared, and steps of one episode are alike
_SMALL = 0.01  # a difference in a share that no agent would notice


def _shares(transitions: Transitions, task: GridTask) -> tuple[np.ndarray, np.ndarray]:
    """Of free moves that fail, and of wall and lava in first views; and their variances."""
    prologue = is_prologue(transitions).numpy()
    before = decode(transitions.observations.numpy()[~prologue], task.id)
    reached = decode(transitions.next_observations.numpy(), task.id)
    first, after = reached[prologue], reached[~prologue]
    free = (before[:, *AHEAD] == EMPTY) & (transitions.actions.numpy()[~prologue, 0] == FORWARD)
    samples = [(before[free] == after[free]).all(axis=(1, 2))]
    if task.has_obstacles:
        seen = (first != UNSEEN).sum(axis=(1, 2))
        samples += [(first == kind).sum(axis=(1, 2)) / seen for kind in (WALL, LAVA)]
    means, variances = np.array(
        [(s.mean(), s.var() / len(s)) if len(s) else (0, 1) for s in samples]
    ).T
    return means, variances


@dataclass(frozen=True)
class LevelEvaluator:
    before: Transitions  # rollouts at the nominal values
    after: Transitions  # and at the fitted ones

    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence:
        task = calibrated.task
        assert isinstance(task, GridTask)
        real, variances = _shares(with_prologues(log), task)
        (before, _), (after, own) = _shares(self.before, task), _shares(self.after, task)
        errors = [float(np.abs(shares - real).mean()) for shares in (before, after)]
        unit = "in the shares of failed moves, and of wall and lava in view"
        alike = np.abs(after - real) < _SMALL + _STANDARD_ERRORS * np.sqrt(variances + own)
        validation = Validation(errors[0], errors[1], len(log.episodes), unit)
        return Evidence(validation, "noise" if alike.all() else "structure", unexplained=errors[1])
