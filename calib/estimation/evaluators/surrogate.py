"""Errors of a simulator whose state cannot be set.

A network learns the simulator's step from rollouts, and takes its place on the logged states. Its
own error is measured on rollouts that it never saw, and is the floor of every other.
"""

from dataclasses import dataclass

import numpy as np
import torch

from calib.datasets.episodes import Episodes
from calib.datasets.log import Log
from calib.estimation.assessment import Evidence, Remainder, Validation
from calib.estimation.windows import trimmed_errors
from calib.learning.batches import Transitions
from calib.models.model import Model
from calib.policies.regression import regress
from calib.policies.stored import MlpPolicy
from calib.simulators.transformed import applied_actions

_HIDDEN, _UPDATES = (128, 128, 128), 8000  # about ten seconds of training
_UNSEEN_SHARE = 0.05  # of the rollouts, which is some thousands of steps
_NEAR_FLOOR = 1.25  # logged states are a little less familiar to it than its own rollouts
_HIGHEST_FLOOR = 0.3  # of a typical step's change; a real gap could hide below a higher one
_BLIND = 1.0  # its error is then that of predicting no motion


@dataclass(frozen=True)
class Surrogate:
    network: MlpPolicy  # from (s, a) to s' - s
    typical_change: np.ndarray
    floor: float = 0.0

    @classmethod
    def learn(cls, simulated: Transitions, real: Transitions) -> Surrogate:
        """`simulated` holds the actions that the simulator was given. `real` sets the units."""
        rows = torch.randperm(simulated.rows)
        cut = int(_UNSEEN_SHARE * len(rows))
        unseen, seen = simulated.take(rows[:cut]), simulated.take(rows[cut:])
        *_, network = regress(seen.pairs, seen.changes, _HIDDEN, _UPDATES, "relu")
        changes = real.changes.abs().numpy()
        # A flag, such as a foot's contact, seldom changes, so the quantile alone can be zero.
        typical = np.maximum(np.quantile(changes, 0.8, axis=0), changes.std(axis=0)) + 1e-6
        floor = cls(network, typical)._error(unseen.pairs.numpy(), unseen.changes.numpy())
        return cls(network, typical, floor)

    def error(self, model: Model, real: Episodes) -> float:
        """With the model's transformer, if it has one."""
        applied = real.actions
        if model.transformer:
            applied = applied_actions(model.task, model.transformer, real.observations, applied)
        changes = real.next_observations - real.observations
        return self._error(np.hstack([real.observations, applied]), changes)

    def _error(self, pairs: np.ndarray, changes: np.ndarray) -> float:
        errors = (self.network(pairs) - changes) / self.typical_change
        return float(trimmed_errors(errors / np.sqrt(errors.shape[1])).mean())


@dataclass(frozen=True)
class SurrogateEvaluator:
    before: Surrogate  # of the simulator at its nominal values
    after: Surrogate  # and at the fitted ones

    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence:
        real, floor = log.episodes, self.after.floor
        before, after = self.before.error(nominal, real), self.after.error(calibrated, real)
        can_tell = floor < _BLIND and max(before, after) > _NEAR_FLOOR * floor
        remainder: Remainder = "structure" if can_tell else "unknown"
        if after < _NEAR_FLOOR * floor < _HIGHEST_FLOOR:
            remainder = "noise"
        validation = Validation(before, after, len(real), "1 is a typical step's change")
        caveat = f"It was judged by a surrogate of the simulator, whose own error is {floor:.2g}."
        return Evidence(validation, remainder, max(after - floor, 0), floor, caveat)
