"""The policy that records MiniGrid data: shortest paths, with occasional mistakes."""

import numpy as np

from calib.models.grid.levels import EMPTY, GOAL, HEADINGS
from calib.simulators.grid.batched import GridSimulator

MISTAKES = 0.1  # the chance of a random action
_FAR = 10_000


class Planner:
    """It sees the whole level, and so must be asked at every step of its simulator."""

    def __init__(self, simulator: GridSimulator) -> None:
        self._simulator = simulator
        self._steps = np.zeros((simulator.size, 4, *simulator.levels.cells.shape[1:]), np.int16)

    def probabilities(self) -> np.ndarray:
        """Of left, right and forward, in each simulation's present state."""
        (cells, positions, directions), fresh = self._simulator.levels, self._simulator.ages == 0
        if fresh.any():
            self._steps[fresh] = _steps_to_goal(cells[fresh])
        poses = [(-1, positions), (1, positions), (0, positions + HEADINGS[directions])]
        levels = np.arange(len(cells))
        remaining = np.column_stack(
            [self._steps[levels, (directions + turn) % 4, *spots.T] for turn, spots in poses]
        )
        best = remaining == remaining.min(axis=1, keepdims=True)
        return MISTAKES / 3 + (1 - MISTAKES) * best / best.sum(axis=1, keepdims=True)

    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.multinomial(1, self.probabilities()).argmax(axis=1)


def _steps_to_goal(cells: np.ndarray) -> np.ndarray:
    """(levels, direction, x, y), turns included."""
    steps = np.where(cells == GOAL, 0, _FAR).astype(np.int16)[:, None].repeat(4, axis=1)
    while True:
        ahead = [np.roll(steps[:, d], -heading, axis=(1, 2)) for d, heading in enumerate(HEADINGS)]
        turned = np.minimum(np.roll(steps, 1, axis=1), np.roll(steps, -1, axis=1))
        onward = 1 + np.minimum(turned, np.stack(ahead, axis=1))
        shorter = (cells == EMPTY)[:, None] & (onward < steps)
        if not shorter.any():
            return steps
        steps[shorter] = onward[shorter]
