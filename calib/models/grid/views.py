"""What the agent sees: 7 x 7 cells, as MiniGrid's codes or as an image.

A view is indexed [x, y], with the agent at the bottom in the middle, looking up.
"""

from functools import cache
from typing import Any

import numpy as np

from calib.core.errors import InputError
from calib.models.grid.levels import EMPTY, HEADINGS, UNSEEN, WALL, Levels

SIDE, AGENT, AHEAD = 7, (3, 6), (3, 5)
SYMBOLIC_SHAPE, GREY_SHAPE = (SIDE, SIDE, 3), (4 * SIDE, 4 * SIDE)
# MiniGrid's object, colour and state for each kind of cell.
CODES = np.array([(0, 0, 0), (1, 0, 0), (2, 5, 0), (8, 1, 0), (9, 0, 0)], np.uint8)
_GREY = np.array([0.85, 0.15, 0.0])  # by the usual weights, wall, goal and lava look alike
_AGENT_TILE = len(CODES)
_WORST_MATCH = 25.0  # root mean square, of 255; JPEG leaves less than half of this
_CHUNK = 1000
_BITS = 1 << np.arange(SIDE)


def look(levels: Levels) -> np.ndarray:
    """(levels, 7, 7) kinds of cell."""
    cells, positions, directions = levels
    across, ahead = np.indices((SIDE, SIDE)) - np.reshape(AGENT, (2, 1, 1))
    forward, right = (HEADINGS[(directions + turn) % 4][:, :, None, None] for turn in (0, 1))
    spots = positions[:, :, None, None] + right * across - forward * ahead
    x, y = spots.clip(0, cells.shape[1] - 1).swapaxes(0, 1)  # beyond the edge lies wall
    view = cells[np.arange(len(cells))[:, None, None], x, y]
    clear, (lit_in_row, lit_above) = _BITS @ (view != WALL), _light_tables()
    light, lit = np.full(len(view), _BITS[AGENT[0]]), np.empty_like(clear)
    for row in reversed(range(SIDE)):
        lit[:, row], light = lit_in_row[light, clear[:, row]], lit_above[light, clear[:, row]]
    view[:, *AGENT] = EMPTY
    return np.where(lit[:, None] & _BITS[:, None], view, UNSEEN)


@cache
def _light_tables() -> tuple[np.ndarray, np.ndarray]:
    """By the bits of a row's lit and clear cells: what ends up lit in it, and in the row above.

    Light spreads along a row through clear cells, and from those straight and diagonally up.
    """

    def widened(bits: np.ndarray) -> np.ndarray:
        return (bits | bits << 1 | bits >> 1) % 2**SIDE

    lit, clear = np.indices((2**SIDE, 2**SIDE))
    for _ in range(SIDE):
        lit = lit | widened(lit & clear)
    return lit, widened(lit & clear)


def encode(views: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Views as observations of this shape: symbolic, or a grey or colour image."""
    if shape == SYMBOLIC_SHAPE:
        return CODES[views]
    tiles = views.copy()
    tiles[:, *AGENT] = _AGENT_TILE
    pixels = _tiles(shape[0] // SIDE, grey=len(shape) == 2)[tiles]  # [view, x, y, down, across]
    return np.moveaxis(pixels, 1, 3).reshape(len(views), *shape)


def decode(observations: np.ndarray, name: str) -> np.ndarray:
    """The views behind observations. Each tile of an image is matched, which undoes JPEG's blur."""
    shape, size = observations.shape[1:], observations.shape[1] // SIDE
    if shape == SYMBOLIC_SHAPE:
        matches = observations[..., :1] == CODES[:, 0]
        if not matches.any(axis=-1).all():
            raise InputError(
                f"{name} shows objects other than walls, lava and the goal, which the supported "
                "MiniGrid environments do not have."
            )
        return matches.argmax(axis=-1)
    if shape[0] % SIDE or shape[2:] not in ((), (3,)):
        raise _not_a_view(name, shape)
    known = _tiles(size, grey=len(shape) == 2).reshape(_AGENT_TILE + 1, -1).astype(np.float32)
    views = np.empty((len(observations), SIDE, SIDE), np.uint8)
    for first in range(0, len(views), _CHUNK):
        images = observations[first : first + _CHUNK].reshape(
            -1, SIDE, size, SIDE, size, *shape[2:]
        )
        tiles = np.moveaxis(images, 3, 1).reshape(len(images), SIDE, SIDE, -1).astype(np.float32)
        distances = np.square(known).sum(axis=1) - 2 * tiles @ known.T
        matched = distances.argmin(axis=-1)
        error = np.sqrt(np.square(tiles - known[matched]).mean())
        if error > _WORST_MATCH or (matched[:, *AGENT] != _AGENT_TILE).any():
            raise _not_a_view(name, shape)
        views[first : first + _CHUNK] = np.where(matched == _AGENT_TILE, EMPTY, matched)
    return views


def _not_a_view(name: str, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"The images in {name}, of shape {shape}, are not a MiniGrid agent's own 7 x 7 view. "
        "Record the symbolic view, or frames from RGBImgPartialObsWrapper."
    )


def objects() -> list[Any]:
    """MiniGrid's object for each kind of cell."""
    from minigrid.core.world_object import WorldObj  # slow to import

    return [WorldObj.decode(*code) for code in CODES.tolist()]


@cache
def _tiles(size: int, grey: bool) -> np.ndarray:
    """MiniGrid's drawing of each kind of cell, and of the agent looking up."""
    from minigrid.core.grid import Grid

    drawn = [Grid.render_tile(o, None, kind != UNSEEN, size) for kind, o in enumerate(objects())]
    tiles = np.array([*drawn, Grid.render_tile(None, 3, True, size)])
    return (tiles @ _GREY if grey else tiles).astype(np.uint8)


def draw_level(cells: np.ndarray, size: int = 8) -> np.ndarray:
    """A whole level from above, in colour."""
    pixels = _tiles(size, grey=False)[cells]
    return np.moveaxis(pixels, 0, 2).reshape(len(cells) * size, -1, 3)
