"""A solved fit that can be questioned, whichever method solved it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.windows import EXACT, Windows, spread, start_rows
from calib.replay.solver import ROUNDING, Solution, evaluate, solve
from calib.simulators.mujoco_world import MujocoWorld

BLOCKS = 20  # of consecutive rows, whose errors are correlated


@dataclass(frozen=True)
class Attempt:
    world: MujocoWorld
    solution: Solution
    respond: Callable[[MujocoWorld], np.ndarray]  # the change in the residuals, in that world
    noise_floor: float  # a row's error below this is not worth telling apart
    least_gain: float  # in a row's mean loss, for a change of model to matter
    smoothing: Any = None  # the estimated states and noise, where there are any
    noise_bias: Callable[[], np.ndarray] | None = None  # measures it in the values, by another fit

    @property
    def fitted(self) -> MujocoWorld:
        return self.world.at(self.solution.values)

    @property
    def is_exact(self) -> bool:
        return self.smoothing is None and bool(np.quantile(self.solution.errors, 0.9) < EXACT)

    def gains(self, other: MujocoWorld) -> np.ndarray:
        """How far each row's loss falls in the other world."""
        before = self.solution.residuals
        after = np.nan_to_num(before + self.respond(other), nan=1e3)
        squares = np.square([before, after]).sum(axis=-1) + self.noise_floor**2
        return np.log(squares[0] / squares[1])


def t_score(values: np.ndarray) -> float:
    """The mean of consecutive rows' values, in standard errors."""
    means = np.array([block.mean() for block in np.array_split(values, min(BLOCKS, len(values)))])
    return float(means.mean() * np.sqrt(len(means) - 1) / (means.std() + 1e-300))


class Method(Protocol):
    """One way of fitting, bound to some rows of the data."""

    rows: int

    def solve(self, world: MujocoWorld, start: np.ndarray, near: Attempt | None = None) -> Attempt:
        """`near` is an attempt on the same rows, under similar physics."""

    def extend(self, attempt: Attempt) -> Attempt:
        """Solve, from an attempt that was made on other rows."""

    def check(self, attempt: Attempt) -> Attempt:
        """An attempt that was made on other rows, at its own values on these."""


class LoggedStarts:
    """Replay each window from its logged state."""

    def __init__(
        self,
        data: Audit,
        world: MujocoWorld,
        count: int,
        horizon: int,
        rng: np.random.Generator,
        tolerance: float = 1e-6,
    ) -> None:
        self._tolerance = tolerance
        rows = spread(start_rows(data, horizon), count, rng)
        self.windows, self.rows = Windows.cut(data, world.task, rows, horizon), len(rows)

    def solve(self, world: MujocoWorld, start: np.ndarray, near: Attempt | None = None) -> Attempt:
        return self._attempt(world, solve(world, self.windows, start, self._tolerance))

    def extend(self, attempt: Attempt) -> Attempt:
        return self.solve(attempt.world, attempt.solution.values)

    def check(self, attempt: Attempt) -> Attempt:
        values = attempt.solution.values
        return self._attempt(attempt.world, evaluate(attempt.world, self.windows, values))

    def _attempt(self, world: MujocoWorld, solution: Solution) -> Attempt:
        def respond(other: MujocoWorld) -> np.ndarray:
            return self.windows.residuals_at(other, np.array(other.start)) - solution.residuals

        return Attempt(world, solution, respond, noise_floor=10 * ROUNDING, least_gain=0.3)
