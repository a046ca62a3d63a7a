"""Level generators. They draw many levels at once, and cells are indexed [level, x, y]."""

from typing import NamedTuple

import numpy as np

UNSEEN, EMPTY, WALL, GOAL, LAVA = range(5)
HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # MiniGrid's directions
OBSTACLES_SIDE, ROOMS_SIDE = 13, 19  # with the outer wall


class Levels(NamedTuple):
    cells: np.ndarray  # (levels, side, side)
    positions: np.ndarray  # (levels, 2) of the agent
    directions: np.ndarray  # (levels,)


def obstacle_levels(rng: np.random.Generator, obstacles: np.ndarray, lava: np.ndarray) -> Levels:
    """`obstacles` is each level's share of inner cells, and `lava` its share of the obstacles.

    The lowest cells of a smooth random landscape make blobs of random shape.
    """
    count, side = len(obstacles), OBSTACLES_SIDE - 2
    blocked = _lowest(_landscape(rng, count, side), obstacles * side**2, rng)
    heat = np.where(blocked, _landscape(rng, count, side), np.inf)
    burning = _lowest(heat, lava * blocked.sum(axis=(1, 2)), rng)
    return _populate(rng, np.select([burning, blocked], [LAVA, WALL], EMPTY))


def four_rooms(rng: np.random.Generator, count: int) -> Levels:
    """As MiniGrid-FourRooms-v0: a cross of walls, with a gap at random in each arm."""
    side = ROOMS_SIDE - 2
    inner, middle, levels = np.full((count, side, side), EMPTY), side // 2, np.arange(count)
    inner[:, middle] = inner[:, :, middle] = WALL
    for first in (0, middle + 1):
        inner[levels, middle, first + rng.integers(middle, size=count)] = EMPTY
        inner[levels, first + rng.integers(middle, size=count), middle] = EMPTY
    return _populate(rng, inner)


def _landscape(rng: np.random.Generator, count: int, side: int) -> np.ndarray:
    noise = rng.standard_normal((count, side + 1, side + 1))
    return noise[:, 1:, 1:] + noise[:, :-1, 1:] + noise[:, 1:, :-1] + noise[:, :-1, :-1]


def _lowest(heights: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of so many cells. Counts are rounded at random, so that their mean is kept."""
    ranks = heights.reshape(len(heights), -1).argsort(axis=1).argsort(axis=1)
    whole = np.floor(counts + rng.random(len(counts)))
    return (ranks < whole[:, None]).reshape(heights.shape)


def _populate(rng: np.random.Generator, inner: np.ndarray) -> Levels:
    """Add the outer wall, the agent in an empty cell, and the goal in one that it can reach."""
    cells = np.full((len(inner), *np.add(inner.shape[1:], 2)), WALL, np.uint8)
    cells[:, 1:-1, 1:-1] = inner
    levels, empty = np.arange(len(cells)), cells == EMPTY
    positions = _pick(rng, empty & _neighbours(empty))
    reached = np.zeros_like(empty)
    reached[levels, *positions.T] = True
    while (fresh := _neighbours(reached) & empty & ~reached).any():
        reached |= fresh
    reached[levels, *positions.T] = False
    cells[levels, *_pick(rng, reached).T] = GOAL
    return Levels(cells, positions, rng.integers(4, size=len(cells)))


def _neighbours(mask: np.ndarray) -> np.ndarray:
    beside = np.zeros_like(mask)
    beside[:, 1:-1, 1:-1] = (
        mask[:, 2:, 1:-1] | mask[:, :-2, 1:-1] | mask[:, 1:-1, 2:] | mask[:, 1:-1, :-2]
    )
    return beside


def _pick(rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
    """One of each level's true cells."""
    chosen = (mask * rng.random(mask.shape)).reshape(len(mask), -1).argmax(axis=1)
    return np.column_stack(np.divmod(chosen, mask.shape[2]))
