"""Bringing the topics of a bag, each with its own times, to the times of the joints' positions."""

from bisect import bisect
from typing import NamedTuple

import numpy as np

from calib.datasets.robot.timing import GAP, mean_commands

_SAME_CLOCK = 0.5  # s; a message is seldom on its way for longer, so more is another clock


class Series(NamedTuple):
    """One column of a topic. Times are in seconds."""

    received: np.ndarray  # by the recorder
    stamps: np.ndarray  # by the publisher; NaN where it gave none
    ahead: np.ndarray  # how long after the stamp the value is meant to be reached
    values: np.ndarray


def sample_times(positions: Series) -> np.ndarray:
    """The stamps, which the transport's delays do not shake, if every message has one."""
    return positions.received if np.isnan(positions.stamps).any() else positions.stamps


def _on_clock_of(positions: Series, series: Series) -> tuple[np.ndarray, np.ndarray]:
    """When each message arrived, and the time that it speaks of."""
    own = sample_times(positions)
    # The difference varies where the clock is a simulation's.
    arrived = series.received + np.interp(
        series.received, positions.received, own - positions.received
    )
    is_stamped = ~np.isnan(series.stamps)
    if is_stamped.any() and abs(np.median((series.stamps - arrived)[is_stamped])) < _SAME_CLOCK:
        return arrived, np.where(is_stamped, series.stamps, arrived)
    return arrived, arrived


def measurement(positions: Series, series: Series) -> np.ndarray:
    """At the positions' times. It is interpolated, but not across a silence."""
    if np.array_equal(series.received, positions.received):
        return series.values
    times, (_, known) = sample_times(positions), _on_clock_of(positions, series)
    known, first = np.unique(known, return_index=True)
    if len(known) < 2:
        return np.full(len(times), np.nan)
    values = np.interp(times, known, series.values[first], np.nan, np.nan)
    steps, before = np.diff(known), (np.searchsorted(known, times, "right") - 1)
    is_silent = steps[before.clip(0, len(steps) - 1)] > GAP * np.median(steps)
    return np.where(is_silent & ~np.isin(times, known), np.nan, values)


def held_command(positions: Series, series: Series) -> np.ndarray:
    """Its mean from each of the positions' times to the next. Before the first it is unknown."""
    times, (_, sent) = sample_times(positions), _on_clock_of(positions, series)
    order = np.argsort(sent, kind="stable")
    order = order[np.isfinite(series.values[order])]  # ros2_control sends NaN for "no command"
    if not len(order):
        return np.full(len(times), np.nan)
    sent, values = sent[order], series.values[order]
    held = values[np.searchsorted(sent, times, "right") - 1]
    last = max(sent[-1], times.max())
    with np.errstate(invalid="ignore", divide="ignore"):
        means = mean_commands(np.append(sent, last), np.append(values, 0)[:, None], times)[:, 0]
    held[:-1] = np.where(np.diff(times) > 0, means, held[:-1])
    return np.where(times < sent[0], np.nan, held)


def followed_trajectory(positions: Series, series: Series) -> np.ndarray:
    """The set point of a controller that moves in straight lines between the points.

    A new message takes over from wherever the one before it has got to.
    """
    starts = _on_clock_of(positions, series)[1]
    times, values = list[float](), list[float]()
    for rows in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(series.received)) + 1):
        start = starts[rows[0]]
        if times:
            kept = max(bisect(times, start) - 1, 0)
            reached = float(np.interp(start, times[kept:], values[kept:]))
            times[kept + 1 :], values[kept + 1 :] = [max(start, times[kept])], [reached]
        times += np.maximum(start + series.ahead[rows], times[-1] if times else -np.inf).tolist()
        values += series.values[rows].tolist()
    return np.interp(sample_times(positions), times, values, left=np.nan)
