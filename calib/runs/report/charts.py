"""The geometry of a line chart, for the page to draw as SVG.

Importing a plotting library would take longer than a whole fit.
"""

import math
from typing import NamedTuple

import numpy as np

from calib.core.figures import Chart

WIDTH, HEIGHT = 360, 200
LEFT, RIGHT, TOP, BOTTOM = 52, 348, 10, 162  # edges of the plotting area
_MOST_POINTS = 300


class Layout(NamedTuple):
    lines: dict[str, str]  # each as a polyline's points
    x_ticks: list[tuple[float, str]]  # position and label
    y_ticks: list[tuple[float, str]]


def lay_out(chart: Chart) -> Layout:
    lines = {name: np.array(line, float).reshape(-1, 2) for name, line in chart.lines.items()}
    lines = {name: line[np.isfinite(line).all(axis=1)] for name, line in lines.items()}
    everything = np.vstack([*lines.values()])
    xs, ys = (_ticks(values) for values in everything.T)

    def across(values: np.ndarray) -> np.ndarray:
        return np.interp(values, xs[[0, -1]], [LEFT, RIGHT])

    def down(values: np.ndarray) -> np.ndarray:
        return np.interp(values, ys[[0, -1]], [BOTTOM, TOP])

    def points(line: np.ndarray) -> str:
        x, y = line[:: len(line) // _MOST_POINTS + 1].T
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across(x), down(y), strict=True))

    return Layout(
        {name: points(line) for name, line in lines.items()},
        [(round(at, 1), f"{x:.4g}") for at, x in zip(across(xs).tolist(), xs, strict=True)],
        [(round(at, 1), f"{y:.4g}") for at, y in zip(down(ys).tolist(), ys, strict=True)],
    )


def _ticks(values: np.ndarray) -> np.ndarray:
    """A few round numbers that span the values."""
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    span = max(high - low, 0.01 * abs(high)) or 1
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(size * unit for size in (1, 2, 5, 10) if span / (size * unit) <= 5)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)
