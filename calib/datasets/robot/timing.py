"""Putting a log's samples on an even grid of time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calib.core.errors import InputError

GAP = 5.0  # sample periods; a longer silence ends an episode
_REGULAR = 0.02  # of a period: times this close to the grid are on it
_SLOWEST = 0.5  # s


class Timing(NamedTuple):
    period: float  # the median, s
    jitter: float  # the deviation of the intervals within episodes, as a share of the period
    dropouts: int  # samples that are missing, but bridged
    gaps: int
    repeats: int  # rows that repeat the time before them


def measure_timing(times: Sequence[np.ndarray], name: str) -> Timing:
    steps = np.concatenate([np.diff(part) for part in times])
    if (steps > 0).sum() <= len(steps) / 4:
        raise InputError(f"The time in {name} does not advance. Name its column, or give --rate.")
    period = float(np.median(steps[steps > 0]))
    if period > _SLOWEST:
        raise InputError(
            f"The samples of {name} are {period:g} s apart, so its time looks like ms, us or ns, "
            "or like a row number. Give --time_unit, or --rate."
        )
    within = steps[(steps > 0) & (steps <= GAP * period)] / period
    usual = within[within < 1.75]
    # Rounded timestamps give a better period by their mean than by their median.
    period *= float(usual.mean()) if usual.std() < 5 * _REGULAR else 1
    dropouts, gaps = (
        int((within[within >= 1.75].round() - 1).sum()),
        int((steps > GAP * period).sum()),
    )
    return Timing(period, float(usual.std()), dropouts, gaps, int((steps == 0).sum()))


def grid_period(timing: Timing, timestep: float | None) -> float:
    """The log's own period, or a whole number of the model's timesteps where that loses nothing."""
    period = timing.period
    if timestep:
        whole = max(round(period / timestep), 1) * timestep
        if period < timestep or abs(whole / period - 1) < max(timing.jitter, 1e-3):
            return whole
    rate = float(f"{1 / period:.3g}")
    return 1 / rate if abs(rate * period - 1) < 2e-4 else period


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
    if np.abs(times - nearest).max() < _REGULAR * period and (np.diff(nearest) > 0).all():
        times = nearest
    grid = period * np.arange(int(times[-1] / period + 1e-6) + 1)

    def on_grid(columns: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(grid, times, column) for column in columns.T])

    impulses = np.vstack(
        [0 * commands[:1], np.cumsum(commands[:-1] * np.diff(times)[:, None], axis=0)]
    )
    return on_grid(states), np.diff(on_grid(impulses), axis=0) / period
