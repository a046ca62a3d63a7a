"""Scoring a fit on held-out data, and the verdict."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.windows import EXACT, Windows, spread, start_rows, window_errors
from calib.simulators.mujoco_world import MujocoWorld

Verdict = Literal["good", "approximate", "poor"]

_PAIRS = 200  # of consecutive transitions
_FEWEST_PAIRS = 60  # with fewer, structure could hide from the tests below
_TRIMMED = 0.05  # the share of transitions, the worst, that an error leaves out
_SMALL_ERROR = 0.15
_LARGE_ERROR = 0.5
_CLEARLY_HELPS = 0.5  # calibrated error over nominal error


@dataclass(frozen=True)
class Validation:
    """One-step errors, in units of a typical one-step change: near 1 is no better than a guess."""

    nominal_error: float  # today's engine at the starting values
    calibrated_error: float
    transitions: int


class Assessment(NamedTuple):
    validation: Validation
    verdict: Verdict
    reason: str


def assess(world: MujocoWorld, values: np.ndarray, held_out: Audit, seed: int) -> Assessment:
    usable = start_rows(held_out, 1)
    firsts = spread(usable, _PAIRS, np.random.default_rng([seed, 2]))
    rows = np.union1d(firsts, np.intersect1d(firsts + 1, usable))
    windows = Windows.cut(held_out, world.task, rows, 1)
    residuals = windows.residuals_at(world, values)
    before = trimmed_error(
        windows.residuals_at(
            replace(world, engine="current", transformer=None), np.array(world.start)
        )
    )
    validation = Validation(before, trimmed_error(residuals), len(windows))
    pairs = np.flatnonzero((np.diff(rows) == 1) & ~held_out.episodes.ends[rows[:-1]])
    return Assessment(validation, *_judge(validation, windows, residuals, pairs))


def trimmed_error(residuals: np.ndarray) -> float:
    errors = np.sort(window_errors(residuals))
    return float(errors[: len(errors) - int(_TRIMMED * len(errors))].mean())


def _judge(
    validation: Validation, windows: Windows, residuals: np.ndarray, pairs: np.ndarray
) -> tuple[Verdict, str]:
    error = validation.calibrated_error
    if np.quantile(window_errors(residuals), 1 - _TRIMMED) < EXACT:
        return "good", "The calibrated model replays held-out data to within rounding."
    remedy = "Check the environment, or fit more with --params (such as mass or damping)."
    if error > _LARGE_ERROR:
        return "poor", f"The simulator does not explain the data, or they are very noisy. {remedy}"

    if len(pairs) >= _FEWEST_PAIRS:
        channels = _tamed(residuals)
        products = (channels[pairs] * channels[pairs + 1]).mean(axis=0)
        chance = 4 / np.sqrt(len(pairs))
        # Noise on a logged state pushes the steps into and out of it in opposite directions.
        if np.quantile(products, 0.25) < -chance:
            return "approximate", (
                "What remains looks like noise on the observations, which biases a replay from "
                "logged states."
            )
        uncorrelated = np.abs(products).max() < chance
        if error < _SMALL_ERROR and uncorrelated and not _predictable(channels, windows):
            return "good", "What remains on held-out data is consistent with noise."
    if error < _SMALL_ERROR or error < _CLEARLY_HELPS * validation.nominal_error:
        return "approximate", f"The calibrated model follows the data, but not exactly. {remedy}"
    return "poor", f"These parameters do not explain the gap. {remedy}"


def _tamed(residuals: np.ndarray) -> np.ndarray:
    """The channels that vary, with outliers clipped, at unit root mean square."""
    residuals = np.nan_to_num(residuals)
    limits = np.quantile(np.abs(residuals), 0.9, axis=0)
    channels = residuals.clip(-limits, limits)[:, limits > 0]
    return channels / np.sqrt(np.square(channels).mean(axis=0))


def _predictable(channels: np.ndarray, windows: Windows) -> bool:
    """Whether state and action explain more of any channel than chance would."""
    inputs = np.column_stack([windows.starts, windows.actions[:, 0], np.ones(len(windows))])
    coefficients, _, rank, _ = np.linalg.lstsq(inputs, channels)
    explained = np.square(inputs @ coefficients).sum(axis=0)  # chi-squared under the null
    return bool(explained.max() > rank + 6 * np.sqrt(2 * rank))
