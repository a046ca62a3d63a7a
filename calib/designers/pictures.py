"""Levels of a fitted generator beside those in the data, for the report."""

import numpy as np

from calib.core.figures import Figure, Pictures
from calib.estimation.problem import Problem
from calib.models.grid.views import SIDE, decode, draw_level, encode, look
from calib.simulators.factory import make_simulator

_SHOWN = 6  # one row of the page
_TILE_PIXELS = 8  # as in MiniGrid's own partial views


def level_pictures(problem: Problem, values: np.ndarray, seed: int) -> list[Figure]:
    """`values` has a row for each level to draw."""
    simulator, data = make_simulator(problem.model, _SHOWN), problem.log.episodes
    simulator.set_parameters(values[:_SHOWN])
    simulator.reset(np.random.default_rng(seed))
    logged = decode(data.observations[data.firsts][:_SHOWN], data.origin.name)
    shape = (_TILE_PIXELS * SIDE, _TILE_PIXELS * SIDE, 3)
    return [
        Pictures("First frames in the data", list(encode(logged, shape))),
        Pictures(
            "First frames of the fitted generator", list(encode(look(simulator.levels), shape))
        ),
        Pictures(
            "Those levels from above", [draw_level(cells) for cells in simulator.levels.cells]
        ),
    ]
