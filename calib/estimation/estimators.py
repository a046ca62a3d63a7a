"""A solved fit that can be questioned, whichever estimator solved it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from calib.datasets.log import Log
from calib.estimation.solver import Solution
from calib.estimation.windows import DIVERGED, EXACT_SHARE
from calib.models.mujoco.model import MujocoModel

_WELL_POSED = 1e-6  # of the largest curvature; along flatter directions a linear step goes astray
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


class Steps(NamedTuple):
    """How a fit with estimated states would respond to a disturbance of its steps' outcomes."""

    log: Log  # the steps, each with its estimated state
    known: np.ndarray  # (steps, channels) bool: the measurement after each can be believed
    gradients: np.ndarray  # (steps, nv) of the loss, by the velocities after each
    change_under: Callable[[np.ndarray], np.ndarray]  # (steps, nv, k) to (rows, residuals, k)


@dataclass(frozen=True)
class CandidateFit:
    model: MujocoModel  # at the solution's values
    solution: Solution
    change_under: Callable[[MujocoModel], np.ndarray]  # of the residuals, in another model
    noise_floor: float  # a row's error below this is not worth telling apart
    least_gain: float  # see Loss
    windows: int
    exact: float = 0.0  # see Loss
    horizon: int = 1
    span: int = BLOCKS  # how many of the windows would fit in the log without overlap
    smoothing: Smoothing | None = None
    steps: Steps | None = None
    noise_bias: Callable[[], np.ndarray] | None = None  # measures it in the values, by another fit

    @property
    def is_exact(self) -> bool:
        return bool(np.quantile(self.solution.errors, EXACT_SHARE) < self.exact)

    def at(self, values: np.ndarray) -> Self:
        """With other values, which are too close to change the residuals."""
        return replace(
            self, model=self.model.at(values), solution=replace(self.solution, values=values)
        )

    def gains(self, other: MujocoModel, refit: bool = False) -> np.ndarray:
        """How far each row's loss falls in the other model, with a linear `refit` if asked."""
        before = self.solution.residuals
        after = np.nan_to_num(before + self.change_under(other), nan=DIVERGED)
        if refit:
            weighted = self.solution.jacobian * self.solution.weights[:, None, None]
            gradient = np.einsum("wrp,wr->p", weighted, after - before)
            after -= (
                self.solution.jacobian
                @ np.linalg.lstsq(self.solution.curvature, gradient, _WELL_POSED)[0]
            )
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


def t_score(values: np.ndarray, blocks: int = BLOCKS) -> float:
    """The mean of consecutive rows' values, in standard errors."""
    means = np.array([block.mean() for block in np.array_split(values, min(blocks, len(values)))])
    return float(means.mean() * np.sqrt(len(means) - 1) / (means.std() + 1e-300))
