"""Putting a log's samples on an even grid of time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calib.core.errors import InputError

GAP = 5.0  # sample periods; a longer silence ends an episode
REGULAR = 0.02  # of a period: times this close to the grid are on it
_SLOWEST = 0.5  # s; no robot is controlled more slowly, so a longer period is in another unit
_ADVANCING = 0.25  # of the rows; a coarse clock repeats its time, but not in more than the rest
_DROPOUT = 1.75  # periods; a longer interval has lost a sample, and a shorter one is jitter
_ROUNDED = 0.1  # of a period; less jitter may be only the rounding of the timestamps
_DRIFT = 1e-3  # of a period; a clock this near to the model's timestep is taken to match it
_ROUND_RATE = 2e-4  # a rate this near to one with three digits is taken to be that one
_TOLERANCE = 1e-6  # of a period, so that rounding does not lose the last sample


class Timing(NamedTuple):
    period: float  # the median, s
    jitter: float  # the deviation of the intervals within episodes, as a share of the period
    dropouts: int  # samples that are missing, but bridged
    gaps: int
    repeats: int  # rows that repeat the time before them


def measure_timing(times: Sequence[np.ndarray], name: str) -> Timing:
    steps = np.concatenate([np.diff(part) for part in times])
    if (steps > 0).sum() <= _ADVANCING * len(steps):
        raise InputError(f"The time in {name} does not advance. Name its column, or give --rate.")
    period = float(np.median(steps[steps > 0]))
    if period > _SLOWEST:
        raise InputError(
            f"The samples of {name} are {period:g} s apart, so its time looks like ms, us or ns, "
            "or like a row number. Give --time_unit, or --rate."
        )
    within = steps[(steps > 0) & (steps <= GAP * period)] / period
    usual = within[within < _DROPOUT]
    # Rounded timestamps give a better period by their mean than by their median.
    period *= float(usual.mean()) if usual.std() < _ROUNDED else 1
    dropouts, gaps = (
        int((within[within >= _DROPOUT].round() - 1).sum()),
        int((steps > GAP * period).sum()),
    )
    return Timing(period, float(usual.std()), dropouts, gaps, int((steps == 0).sum()))


def grid_period(timing: Timing, timestep: float | None) -> float:
    """The log's own period, or a whole number of the model's timesteps where that loses nothing."""
    period = timing.period
    if timestep:
        whole = max(round(period / timestep), 1) * timestep
        if period < timestep or abs(whole / period - 1) < max(timing.jitter, _DRIFT):
            return whole
    rate = float(f"{1 / period:.3g}")
    return 1 / rate if abs(rate * period - 1) < _ROUND_RATE else period


def episodes_in(times: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each unbroken stretch. Of rows with one time, the first is kept."""
    if not (np.diff(times) > 0).any():
        return [np.arange(min(len(times), 1))]
    rows = np.flatnonzero(np.append(True, (np.diff(times) != 0) | (np.diff(labels) != 0)))
    steps = np.diff(times[rows])
    period = np.median(steps[steps > 0])  # this file's own
    breaks = (steps < 0) | (steps > GAP * period) | (np.diff(labels[rows]) != 0)
    return np.split(rows, np.flatnonzero(breaks) + 1)


def resample(
    times: np.ndarray, states: np.ndarray, commands: np.ndarray, period: float
) -> tuple[np.ndarray, np.ndarray]:
    """States at each time of the grid, and the mean of the held commands between those times."""
    times = times - times[0]
    nearest = np.round(times / period) * period
    if np.abs(times - nearest).max() < REGULAR * period and (np.diff(nearest) > 0).all():
        times = nearest
    grid = period * np.arange(int(times[-1] / period + _TOLERANCE) + 1)

    return _interpolated(grid, times, states), mean_commands(times, commands, grid)


def mean_commands(times: np.ndarray, commands: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Between each time of the grid and the next, of commands that are held until the next."""
    impulses = np.vstack(
        [0 * commands[:1], np.cumsum(commands[:-1] * np.diff(times)[:, None], axis=0)]
    )
    return np.diff(_interpolated(grid, times, impulses), axis=0) / np.diff(grid)[:, None]


def _interpolated(grid: np.ndarray, times: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(grid, times, column) for column in columns.T])
