"""Scoring a fit on held-out data, and the verdict."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.windows import (
    EXACT,
    Windows,
    open_loop_steps,
    spread,
    start_rows,
    window_errors,
)
from calib.simulators.mujoco_world import MujocoWorld

Verdict = Literal["good", "approximate", "poor"]

_PAIRS = 200  # of consecutive transitions
_FEWEST_PAIRS = 60  # with fewer, structure could hide from the tests below
_TOWARD = 0.05  # the share of the way to a prediction, in the test for sensor noise
_TRIMMED = 0.05  # the share of transitions, the worst, that an error leaves out
SMALL_ERROR = 0.15
LARGE_ERROR = 0.5
_CLEARLY_HELPS = 0.5  # calibrated error over nominal error
_EXACTLY = "The calibrated model replays held-out data to within rounding."
_NOT_EXACTLY = "The calibrated model follows the data, but not exactly."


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


def nominal(world: MujocoWorld) -> MujocoWorld:
    """The simulator that the user began with."""
    if "delay" in world.names:  # its search starts a timestep above none
        index = world.names.index("delay")
        if world.start[index] == world.free[index].low:
            world = world.at(
                [*world.start[:index], world.free[index].nominal, *world.start[index + 1 :]]
            )
    return replace(world, engine="current", transformer=None)


def assess(
    world: MujocoWorld, values: np.ndarray, held_out: Audit, seed: int, diagnosed: bool = False
) -> Assessment:
    """`diagnosed` says that further parameters have been tried already."""
    advice = "Record more data, and ground again." if world.transformer else remedy(diagnosed)
    if world.task.is_robot:
        return _assess_open_loop(world, values, held_out, advice)
    windows, pairs = _paired_steps(world, held_out, _PAIRS, np.random.default_rng([seed, 2]))
    residuals = windows.residuals_at(world, values)
    before = trimmed_error(windows.residuals_at(began := nominal(world), np.array(began.start)))
    validation = Validation(before, trimmed_error(residuals), len(windows))
    return Assessment(validation, *_judge(validation, windows, residuals, pairs, advice))


def _assess_open_loop(
    world: MujocoWorld, values: np.ndarray, held_out: Audit, advice: str
) -> Assessment:
    """A robot is sampled so fast that one step shows mostly noise. Errors are position RMSEs."""
    horizon, nq = open_loop_steps(world, held_out), world.task.nq
    rows = spread(start_rows(held_out, horizon)[::horizon], _PAIRS, np.random.default_rng(0))
    windows = Windows.cut(held_out, world.task, rows, horizon)
    paths = [
        windows.replay(w.simulator(len(rows), False)) for w in (nominal(world), world.at(values))
    ]
    before, after, motion = (
        float(
            np.sqrt(np.nan_to_num((path[..., :nq] - windows.targets[..., :nq]) ** 2, nan=1).mean())
        )
        for path in (*paths, windows.starts[:, None])
    )
    validation = Validation(before, after, len(rows) * horizon)
    if after < EXACT * motion:
        return Assessment(validation, "good", _EXACTLY)
    if after < SMALL_ERROR * motion or after < min(0.7 * before, LARGE_ERROR * motion):
        return Assessment(validation, "approximate", f"{_NOT_EXACTLY} {advice}")
    reason = (
        f"The model does not explain the logs. Check the joints' order, signs and units. {advice}"
    )
    return Assessment(validation, "poor", reason)


def remedy(diagnosed: bool) -> str:
    if diagnosed:
        return "No further parameter explains the rest; try --backend garat --params auto."
    return "Check the environment, or let the replay backend choose, with --params auto."


def has_sensor_noise(world: MujocoWorld, data: Audit, rng: np.random.Generator) -> bool:
    """Whether a step replays better from a state that is moved toward the last step's prediction.

    A logged state that is exact gains nothing from that, however wrong the physics.
    """
    windows, pairs = _paired_steps(world, data, 2 * _PAIRS, rng)
    if len(pairs) < _FEWEST_PAIRS:
        return False
    values, weights = np.array(world.start), windows.weights[:, 0]
    residuals = np.nan_to_num(windows.residuals_at(world, values))
    sizes = np.quantile(np.abs(residuals), 0.7, axis=0) + 1e-12
    misses = residuals.clip(-sizes, sizes) * np.sqrt(np.count_nonzero(weights, axis=1))[:, None]
    shifts = np.zeros_like(windows.starts)
    shifts[pairs + 1, : weights.shape[1]] = (
        _TOWARD * (misses / np.where(weights > 0, weights, np.inf))[pairs]
    )
    toward, away = (
        replace(windows, starts=windows.starts + sign * shifts).residuals_at(world, values) / sizes
        for sign in (1, -1)
    )
    gains = np.nan_to_num(np.log1p(away**2) - np.log1p(toward**2)).sum(axis=1)[pairs + 1]
    return bool(gains.mean() > 3 * gains.std() / np.sqrt(len(gains)))


def _paired_steps(
    world: MujocoWorld, data: Audit, count: int, rng: np.random.Generator
) -> tuple[Windows, np.ndarray]:
    """Single steps, and which of them the next one follows in the log."""
    usable = start_rows(data, 1)
    firsts = spread(usable, count, rng)
    rows = np.union1d(firsts, np.intersect1d(firsts + 1, usable))
    pairs = np.flatnonzero((np.diff(rows) == 1) & ~data.episodes.ends[rows[:-1]])
    return Windows.cut(data, world.task, rows, 1), pairs


def trimmed_error(residuals: np.ndarray) -> float:
    errors = np.sort(window_errors(residuals))
    return float(errors[: len(errors) - int(_TRIMMED * len(errors))].mean())


def _judge(
    validation: Validation, windows: Windows, residuals: np.ndarray, pairs: np.ndarray, advice: str
) -> tuple[Verdict, str]:
    error = validation.calibrated_error
    if np.quantile(window_errors(residuals), 1 - _TRIMMED) < EXACT:
        return "good", _EXACTLY
    if error > LARGE_ERROR:
        return "poor", f"The simulator does not explain the data, or they are very noisy. {advice}"

    if len(pairs) >= _FEWEST_PAIRS:
        channels = _tamed(residuals)
        products = (channels[pairs] * channels[pairs + 1]).mean(axis=0)
        chance = 4 / np.sqrt(len(pairs))
        uncorrelated = np.abs(products).max() < chance
        if error < SMALL_ERROR and uncorrelated and not _predictable(channels, windows):
            return "good", "What remains on held-out data is consistent with noise."
    if error < SMALL_ERROR or error < _CLEARLY_HELPS * validation.nominal_error:
        return "approximate", f"{_NOT_EXACTLY} {advice}"
    return "poor", f"These parameters do not explain the gap. {advice}"


def _tamed(residuals: np.ndarray) -> np.ndarray:
    """The channels that vary, with outliers clipped, at unit root mean square."""
    residuals = np.nan_to_num(residuals)
    limits = np.quantile(np.abs(residuals), 0.9, axis=0)
    channels = residuals.clip(-limits, limits)[:, limits > 0]
    return channels / np.sqrt(np.square(channels).mean(axis=0))


def _predictable(channels: np.ndarray, windows: Windows) -> bool:
    """Whether state and action explain more of any channel than chance would."""
    states, actions = windows.starts[:, : windows.targets.shape[2]], windows.actions[:, 0]
    signs = np.tanh(8 * actions / (np.abs(actions).max() or 1))  # the outline of a dead band
    inputs = np.column_stack([states, actions, signs, np.ones(len(windows))])
    coefficients, _, rank, _ = np.linalg.lstsq(inputs, channels)
    explained = np.square(inputs @ coefficients).sum(axis=0)  # chi-squared under the null
    return bool(explained.max() > rank + 6 * np.sqrt(2 * rank))
