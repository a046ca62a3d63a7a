"""Held-out error for a simulator whose state cannot be set.

A network learns the simulator's step from rollouts, and takes its place on the logged states. Its
own error is measured on rollouts that it never saw, and is the floor of every other.
"""

from dataclasses import dataclass

import numpy as np
import torch

from calib.datasets.episodes import Episodes
from calib.learning.batches import Transitions
from calib.policies.regression import regress
from calib.policies.stored import MlpPolicy
from calib.validation import Assessment, Validation, trimmed_error

_HIDDEN, _UPDATES = (128, 128, 128), 8000
_UNSEEN_SHARE = 0.05
_NEAR_FLOOR, _HIGHEST_FLOOR = 1.25, 0.3


@dataclass(frozen=True)
class StandIn:
    network: MlpPolicy  # from (s, a) to s' - s
    typical_change: np.ndarray
    floor: float = 0.0

    @classmethod
    def learn(cls, simulated: Transitions, real: Transitions) -> StandIn:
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

    def error(self, real: Episodes, applied: np.ndarray) -> float:
        changes = real.next_observations - real.observations
        return self._error(np.hstack([real.observations, applied]), changes)

    def _error(self, pairs: np.ndarray, changes: np.ndarray) -> float:
        errors = (self.network(pairs) - changes) / self.typical_change
        return trimmed_error(errors / np.sqrt(errors.shape[1]))

    def assess(self, nominal: float, calibrated: float, transitions: int) -> Assessment:
        validation = Validation(nominal, calibrated, transitions)
        method = f"by a learned stand-in for the simulator, whose own error is {self.floor:.2g}."
        if calibrated < _NEAR_FLOOR * self.floor < _HIGHEST_FLOOR:
            return Assessment(validation, "good", f"No gap remains that can be told {method}")
        if calibrated < nominal and calibrated - self.floor < 0.7 * (nominal - self.floor):
            return Assessment(validation, "approximate", f"The gap is smaller, judged {method}")
        return Assessment(validation, "poor", f"Most of the gap remains, judged {method}")
