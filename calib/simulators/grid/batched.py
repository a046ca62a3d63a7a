"""Many MiniGrid levels as arrays. The tests step it beside the library's own environment."""

from collections.abc import Mapping, Sequence

import numpy as np

from calib.models.grid.levels import GOAL, HEADINGS, LAVA, WALL, Levels
from calib.models.grid.tasks import FORWARD, LEFT, RIGHT, GridTask
from calib.models.grid.views import encode, look
from calib.simulators.interface import Step, chosen_rows


class GridSimulator:
    def __init__(
        self, task: GridTask, size: int, names: Sequence[str], fixed: Mapping[str, float]
    ) -> None:
        self.task, self.size, self._names = task, size, names
        self._values = {
            p.name: np.full(size, fixed.get(p.name, p.nominal)) for p in task.parameters
        }
        self._rng = np.random.default_rng(0)  # until a reset gives the caller's
        self.levels, self.ages = task.draw(self._rng, self._values), np.zeros(size, int)

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        for name, column in zip(self._names, values.T, strict=True):
            self._values[name][chosen_rows(self.size, which)] = column

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        rows, self._rng = chosen_rows(self.size, which), rng
        drawn = self.task.draw(rng, {name: column[rows] for name, column in self._values.items()})
        for held, new in zip(self.levels, drawn, strict=True):
            held[rows] = new
        self.ages[rows] = 0
        return self._observe(drawn)

    def step(self, actions: np.ndarray) -> Step:
        (cells, positions, directions), actions = self.levels, np.ravel(actions)
        ahead = positions + HEADINGS[directions]
        met = cells[np.arange(self.size), *ahead.T]
        holds = self._rng.random(self.size) >= self._values["slip"]
        moves = (actions == FORWARD) & holds & (met != WALL)
        positions[moves] = ahead[moves]
        directions[:] = (directions + (actions == RIGHT) - (actions == LEFT)) % 4
        self.ages += 1
        arrives = moves & (met == GOAL)
        rewards = arrives * (1 - 0.9 * self.ages / self.task.max_episode_steps)
        return Step(self._observe(self.levels), rewards, arrives | (moves & (met == LAVA)))

    def _observe(self, levels: Levels) -> np.ndarray:
        return encode(look(levels), self.task.shape)
