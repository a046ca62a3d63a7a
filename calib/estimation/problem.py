"""What a backend is given. It holds no test data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calib.datasets.log import Log, split
from calib.estimation.evaluators.replay import ReplayEvaluator
from calib.estimation.losses import Loss
from calib.estimation.selection import CandidateStage
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel


class RoughFit(NamedTuple):
    """What detection found on a few rows, which saves the replay backend its first iterations."""

    values: np.ndarray
    error: float  # the median window's
    is_exact: bool


@dataclass(frozen=True)
class Problem:
    model: Model  # at the values where the search starts
    log: Log  # all that a backend may see: the training and the validation data
    seed: int
    loss: Loss
    candidates: Sequence[
        CandidateStage
    ] = ()  # further parameters to try, if the choice is the fit's
    variants: Sequence[MujocoModel] = ()  # the same body in other versions, or on other engines
    preferred: MujocoModel | None = None  # the variant to take if the data do not choose
    rough_fit: RoughFit | None = None

    @property
    def evaluator(self) -> ReplayEvaluator:
        """It serves unless the backend's fit brings its own."""
        return ReplayEvaluator(self.loss, self.seed)

    @cached_property
    def _parts(self) -> tuple[Log, Log]:
        return split(self.log, np.random.default_rng([self.seed, 3]))

    @property
    def training(self) -> Log:
        return self._parts[0]

    @property
    def validation(self) -> Log:
        """For choosing among candidates that were fitted to the training data."""
        return self._parts[1]
