"""A solved fit that can be questioned, whichever estimator solved it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from calib.estimation.solver import Solution
from calib.estimation.windows import DIVERGED, EXACT
from calib.models.mujoco.model import MujocoModel

BLOCKS = 20  # of consecutive rows, whose errors are correlated; fewer would blur a variance


@dataclass(frozen=True)
class Smoothing:
    """Estimated states, and the noise that was estimated with them."""

    states: np.ndarray  # (nodes, channels)
    noise: np.ndarray  # (channels,) the measurements' deviation
    spread: np.ndarray  # (channels,) the deviation of the error of a step from a logged state
    process_noise: float  # as a share of `spread`
    broken: float = 0.0  # the share of steps at which the chain of states has a break
    unexplained: float = 0.0  # the process noise of velocities, in typical one-step changes


@dataclass(frozen=True)
class CandidateFit:
    model: MujocoModel  # at the solution's values
    solution: Solution
    change_under: Callable[[MujocoModel], np.ndarray]  # of the residuals, in another model
    noise_floor: float  # a row's error below this is not worth telling apart
    least_gain: float  # see Loss
    windows: int
    horizon: int = 1
    smoothing: Smoothing | None = None
    noise_bias: Callable[[], np.ndarray] | None = None  # measures it in the values, by another fit

    @property
    def is_exact(self) -> bool:
        """A tenth of the rows may differ: logs have glitches, and old engines rare contacts."""
        return self.smoothing is None and bool(np.quantile(self.solution.errors, 0.9) < EXACT)

    def at(self, values: np.ndarray) -> Self:
        """With other values, which are too close to change the residuals."""
        return replace(
            self, model=self.model.at(values), solution=replace(self.solution, values=values)
        )

    def gains(self, other: MujocoModel) -> np.ndarray:
        """How far each row's loss falls in the other model."""
        before = self.solution.residuals
        after = np.nan_to_num(before + self.change_under(other), nan=DIVERGED)
        squares = np.square([before, after]).sum(axis=-1) + self.noise_floor**2
        return np.log(squares[0] / squares[1])


class Estimator(Protocol):
    """One way of fitting, bound to some rows of a log."""

    def solve(self, model: MujocoModel, near: CandidateFit | None = None) -> CandidateFit:
        """From the model's values. `near` is a fit to the same rows, under similar physics."""

    def extend(self, fit: CandidateFit) -> CandidateFit:
        """Solve, from a fit that was made on other rows."""

    def check(self, fit: CandidateFit) -> CandidateFit:
        """A fit that was made on other rows, at its own values on these."""


def t_score(values: np.ndarray) -> float:
    """The mean of consecutive rows' values, in standard errors."""
    means = np.array([block.mean() for block in np.array_split(values, min(BLOCKS, len(values)))])
    return float(means.mean() * np.sqrt(len(means) - 1) / (means.std() + 1e-300))
