"""Checking a level generator against held-out episodes, by counting what they show."""

import numpy as np

from calib.datasets.problem import Problem
from calib.designers.levels import is_prologue, with_prologues
from calib.figures import Figure, Pictures
from calib.learning.batches import Transitions
from calib.simulators.grid.levels import EMPTY, LAVA, UNSEEN, WALL
from calib.simulators.grid.tasks import FORWARD, GridTask
from calib.simulators.grid.views import AHEAD, SIDE, decode, draw_level, encode, look
from calib.validation import Assessment, Validation

_STANDARD_ERRORS, _SMALL = 3.5, 0.01
_SHOWN = 6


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


def assess_levels(problem: Problem, nominal: Transitions, calibrated: Transitions) -> Assessment:
    task = problem.world.task
    assert isinstance(task, GridTask)
    real, variances = _shares(with_prologues(problem.held_out), task)
    (before, _), (after, own) = _shares(nominal, task), _shares(calibrated, task)
    errors = [float(np.abs(shares - real).mean()) for shares in (before, after)]
    validation = Validation(errors[0], errors[1], len(problem.held_out.episodes))
    if (np.abs(after - real) < _SMALL + _STANDARD_ERRORS * np.sqrt(variances + own)).all():
        return Assessment(validation, "good", "Held-out episodes look like the generator's own.")
    remedy = "Check --env, and any --fix or --allowed."
    if errors[1] < errors[0] / 2:
        return Assessment(validation, "approximate", f"The levels are closer, but differ. {remedy}")
    return Assessment(validation, "poor", f"The generator does not explain the data. {remedy}")


def level_pictures(problem: Problem, values: np.ndarray, seed: int) -> list[Figure]:
    """`values` has a row for each level to draw."""
    simulator, data = problem.world.simulator(_SHOWN), problem.held_out.episodes
    simulator.set_parameters(values[:_SHOWN])
    simulator.reset(np.random.default_rng(seed))
    logged = decode(data.observations[data.firsts][:_SHOWN], data.origin.name)
    shape = (8 * SIDE, 8 * SIDE, 3)
    return [
        Pictures("First frames in the data", list(encode(logged, shape))),
        Pictures(
            "First frames of the fitted generator", list(encode(look(simulator.levels), shape))
        ),
        Pictures(
            "Those levels from above", [draw_level(cells) for cells in simulator.levels.cells]
        ),
    ]
