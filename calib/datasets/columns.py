"""Flat columns with D4RL's or ValueDICE's keys, wherever they are stored, as episodes."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from calib.core.errors import InputError
from calib.datasets.episodes import Episodes, Origin

MAX_ROWS = 100_000_000
MAX_BYTES = 8 * 2**30  # held in memory at once
TIME_LIMIT = 1000  # the episode length that D4RL assumes where no timeouts are stored
SAMPLE_BLOCKS = 20  # few and long, since compressed files are read in chunks of many rows
_FLOAT32_ROUNDING = 1e-6  # relative; about ten times its precision
_NEARLY_ALL = 0.9  # of the rows; so many jumps are noise or shuffling, and not episodes' ends
_NOISE_REACH = 9  # median differences, which is six standard deviations
_BELOW_A_STEP = 0.97  # of a step's change; thinned rows differ by a whole step or more
_BELOW_SHUFFLING = 0.7  # of a column's deviation; shuffled rows differ by about 0.95

_MATRICES = ("observations", "actions", "next_observations", "infos/qpos", "infos/qvel")
_VECTORS = ("rewards", "terminals", "timeouts")
_OTHER_NAMES = {
    "observations": ("states",),
    "next_observations": ("next_states",),
    "terminals": ("dones", "terminations"),
    "timeouts": ("truncations",),
}
KEYS = (*_MATRICES, *_VECTORS, *(name for names in _OTHER_NAMES.values() for name in names))


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} would take {size / 2**30:.0f} GiB of memory, and the limit is "
            f"{MAX_BYTES // 2**30} GiB. Split it into smaller files."
        )


def from_columns(source: Mapping[str, Any], origin: Origin, max_rows: int | None) -> Episodes:
    """`source` maps keys to arrays, in memory or on disk.

    Of more than `max_rows` rows, blocks spread evenly from first to last are read.
    """
    columns = _find_columns(source, origin.name)
    stored_rows = len(columns["observations"])
    blocks = sample_blocks(stored_rows, max_rows)
    row_bytes = sum(math.prod(c.shape[1:]) * c.dtype.itemsize for c in columns.values())
    check_size(origin.name, row_bytes * sum(block.stop - block.start for block in blocks))

    def read(column: Any) -> np.ndarray:
        parts = [column[block] for block in blocks]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return (
            _as_pixels(values, origin.name)
            if _is_image(values)
            else values.reshape(len(values), -1)
        )

    terminals, ends = _flags(columns, stored_rows)
    ends[[block.stop - 1 for block in blocks]] = True
    terminals, ends = read(terminals)[:, 0], read(ends)[:, 0]
    arrays = {
        key: _as_float(read(columns[key])) for key in (*_MATRICES, "rewards") if key in columns
    }

    observations, successors = arrays["observations"], arrays.get("next_observations")
    jumps = np.zeros_like(ends) if successors is None else _jumps(observations, successors)
    infos = [arrays[key] for key in ("infos/qpos", "infos/qvel") if key in arrays]
    episodes = Episodes(
        observations=observations,
        actions=arrays["actions"],
        next_observations=np.roll(observations, -1, axis=0) if successors is None else successors,
        terminals=terminals,
        ends=ends | jumps,
        origin=replace(origin, stored_rows=stored_rows, sampled=len(blocks) > 1),
        rewards=arrays["rewards"][:, 0] if "rewards" in arrays else None,
        logged_states=np.hstack(infos) if len(infos) == 2 else None,
        unmarked_ends=int((jumps & ~ends).sum()),
        dropped_terminals=int(terminals.sum()) if successors is None else 0,
    )
    if successors is None:
        episodes = episodes.keep(~ends)  # what follows an episode's last row is a reset state
    if not len(episodes):
        raise InputError(
            f"{origin.name} holds no transition: every row ends an episode and there are no "
            "next_observations. Check its terminals and timeouts."
        )
    return episodes


def _find_columns(source: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The known columns under D4RL's names, checked for type and shape but not yet read."""
    columns = {}
    for key in (*_MATRICES, *_VECTORS):
        stored = next((k for k in (key, *_OTHER_NAMES.get(key, ())) if k in source), None)
        if stored is not None:
            columns[key] = _checked(source[stored], stored, key in _VECTORS, name)
    for key in ("observations", "actions"):
        if key not in columns:
            raise InputError(
                f"{name} has no {key!r} array; it has {', '.join(list(source)[:12]) or 'nothing'}. "
                "A dataset needs at least 'observations' and 'actions'."
            )
    rows = len(columns["observations"])
    if not 0 < rows <= MAX_ROWS:
        raise InputError(f"{name} has {rows:,} rows. Give a dataset of 1 to {MAX_ROWS:,} rows.")
    for key, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"{name} has arrays of unequal length: {rows:,} observations but {len(column):,} "
                f"{key}. Download or export it again, with one row per step in every array."
            )
    shape = columns["observations"].shape
    if columns.get("next_observations", columns["observations"]).shape != shape:
        raise InputError(
            f"{name} has observations of shape {shape} but next_observations of shape "
            f"{columns['next_observations'].shape}. Export both with the same columns."
        )
    return columns


def _checked(column: Any, key: str, is_vector: bool, name: str) -> Any:
    if not hasattr(column, "dtype") or column.dtype.kind not in "biuf" or not column.shape:
        raise InputError(f"In {name}, {key!r} is not an array of numbers. Store it as one.")
    width = math.prod(column.shape[1:])
    if _is_image(column) and key.endswith(("observations", "states")):
        return column
    if len(column.shape) > 2 or width == 0 or (is_vector and width > 1):
        expected = "(rows,)" if is_vector else "(rows, columns)"
        raise InputError(f"In {name}, {key!r} has shape {column.shape}. Store it as {expected}.")
    return column


def sample_blocks(rows: int, max_rows: int | None) -> list[slice]:
    if max_rows is None or rows <= max_rows:
        return [slice(0, rows)]
    length = max(max_rows // SAMPLE_BLOCKS, 2)
    starts = np.linspace(0, rows - length, max(max_rows // length, 2)).astype(int)
    return [slice(int(start), int(start) + length) for start in starts]


def _flags(columns: Mapping[str, Any], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """For the whole source: which rows terminate, and which end an episode."""
    terminals, timeouts = (
        columns[key][:].reshape(-1) > 0 if key in columns else np.zeros(rows, bool)
        for key in ("terminals", "timeouts")
    )
    ends = terminals | timeouts
    if "timeouts" not in columns:
        index = np.arange(rows)
        first_rows = np.maximum.accumulate(np.where(np.roll(ends, 1), index, 0))
        at_limit = (index - first_rows + 1) % TIME_LIMIT == 0
        terminals &= ~at_limit  # ValueDICE's `dones` marks time limits too
        if "next_observations" not in columns:  # otherwise jumps show the true boundaries
            ends |= at_limit
    return terminals, ends


def _jumps(observations: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """Rows whose stored successor is not the next row."""
    jumps = np.zeros(len(observations), bool)
    observations, successors = (o.reshape(len(o), -1) for o in (observations, successors))
    unequal = np.flatnonzero((successors[:-1] != observations[1:]).any(axis=1))
    with np.errstate(invalid="ignore"):
        difference = np.abs(successors[unequal] - observations[unequal + 1])
    # The two arrays may be stored at different precisions.
    allowed = _FLOAT32_ROUNDING * (1 + np.abs(successors[unequal]))
    if len(unequal) > _NEARLY_ALL * len(jumps) and observations.dtype.kind == "f":
        allowed = allowed + _noise_allowance(observations[unequal], successors[unequal], difference)
    jumps[unequal] = (difference > allowed).any(axis=1)
    return jumps


def _noise_allowance(before: np.ndarray, after: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """Each array may have its own sensor noise. Shuffled or thinned rows differ by more."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns of NaN
        noise, step = (np.nanmedian(np.abs(d), axis=0) for d in (difference, after - before))
        spread = np.nanstd(before, axis=0)
    is_noise = noise.sum() < min(_BELOW_A_STEP * step.sum(), _BELOW_SHUFFLING * spread.sum())
    return _NOISE_REACH * noise * is_noise


def _is_image(column: Any) -> bool:
    return len(column.shape) in (3, 4) and column.shape[1] == column.shape[2] > 1


def _as_pixels(values: np.ndarray, name: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        pixels = values.astype(np.uint8, copy=False)
    if not np.array_equal(pixels, values):
        raise InputError(f"The images in {name} must hold whole numbers from 0 to 255.")
    return pixels


def _as_float(values: np.ndarray) -> np.ndarray:
    if _is_image(values):
        return values
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)
