"""Short stretches of a log that a simulator can replay."""

from dataclasses import dataclass, field

import numpy as np

from calib.core.errors import InputError
from calib.datasets.audit import is_clipped
from calib.datasets.log import Log
from calib.models.model import Model
from calib.models.mujoco.specs import control_period
from calib.models.mujoco.task import MujocoTask
from calib.simulators.factory import make_simulator
from calib.simulators.interface import SettableSimulator

EXACT = 1e-3  # a window error below this is rounding, in typical one-step changes
EXACT_SHARE = 0.9  # of the windows; logs have glitches, and old engines rare contacts
DIVERGED = 1e3  # the error of a window that blew up: far above any other, yet finite
_TRIMMED = 0.05  # the share of windows, the worst, that an error leaves out: logs have glitches
_SAMPLED_ROWS = 2000  # are enough for a quantile


def start_rows(log: Log, horizon: int) -> np.ndarray:
    """Every row from which `horizon` steps can be replayed within one episode."""
    ids = log.episodes.episode_ids
    count = max(len(ids) - horizon + 1, 0)
    rows = np.flatnonzero(log.settable[:count] & (ids[:count] == ids[horizon - 1 :]))
    if not len(rows):
        raise InputError(f"No episode has {horizon} usable steps in a row. Use a shorter horizon.")
    if log.warm_up:
        settled = rows[(rows >= log.warm_up) & (ids[rows] == ids[(rows - log.warm_up).clip(0)])]
        return settled if len(settled) else rows
    return rows


def spread(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """One row at random from each of `count` equal stretches, so that the whole file is seen."""
    if len(rows) <= count:
        return rows
    edges = np.linspace(0, len(rows), count + 1).astype(int)
    return rows[rng.integers(edges[:-1], edges[1:])]


@dataclass(frozen=True)
class Windows:
    rows: np.ndarray  # (windows,) where each starts in the data
    starts: np.ndarray  # (windows, state and earlier commands)
    actions: np.ndarray  # (windows, steps, action size)
    targets: np.ndarray  # (windows, steps, state) as logged after each action
    weights: np.ndarray  # like targets: 1 / a typical one-step change, or 0 where unknown
    nq: int  # how many entries of a state are positions
    follows: np.ndarray  # (windows - 1,) bool: the next window starts a step after this one
    scored: np.ndarray | slice = field(default_factory=lambda: slice(None))  # of steps * state

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def cut(cls, log: Log, task: MujocoTask, rows: np.ndarray, horizon: int = 1) -> Windows:
        """With every measured entry of every step scored."""
        steps = rows[:, None] + np.arange(horizon)
        targets = task.state(log.episodes.next_observations[steps])
        measured = np.isin(
            np.arange(task.nq + task.nv), np.concatenate([*log.channels(task).values()])
        )
        weights = (measured & ~is_clipped(targets, task)) / typical_change(log, task) / horizon
        follows = (np.diff(rows) == 1) & ~log.episodes.ends[rows[:-1]]
        return cls(
            rows,
            log.starts(rows, task),
            log.episodes.actions[steps],
            targets,
            weights,
            task.nq,
            follows,
        )

    def rollout(self, simulator: SettableSimulator, copies: int = 1) -> np.ndarray:
        return simulator.rollout(
            np.tile(self.starts, (copies, 1)), np.tile(self.actions, (copies, 1, 1))
        )

    def residuals(self, simulator: SettableSimulator, values: np.ndarray) -> np.ndarray:
        """Replay every window under each row of `values`, in one batch.

        Returns (rows of values, windows, steps * state), scaled so that a window's norm is its
        root mean square error in typical one-step changes. NaN marks a diverged replay.
        """
        simulator.set_parameters(np.repeat(values, len(self), axis=0))
        return self.residuals_from(
            self.rollout(simulator, len(values)).reshape(-1, *self.targets.shape)
        )

    def predicted_by(self, model: Model) -> np.ndarray:
        """(windows, steps, state)"""
        return self.rollout(make_simulator(model, len(self), forces=False))

    def residuals_of(self, model: Model) -> np.ndarray:
        """(windows, steps * state), at the model's own values."""
        return self.residuals_from(self.predicted_by(model))

    def residuals_from(self, predicted: np.ndarray) -> np.ndarray:
        """From (..., windows, steps, state) to (..., windows, scored entries)."""
        errors = ((predicted - self.targets) * self.weights).reshape(*predicted.shape[:-2], -1)
        known = np.count_nonzero(self.weights, axis=(1, 2))
        return errors[..., self.scored] / np.sqrt(known)[:, None]


def open_loop_steps(task: MujocoTask, log: Log, seconds: float) -> int:
    """So many seconds in control steps, or fewer if the episodes are short."""
    episodes = log.episodes
    left = np.cumsum(episodes.lengths)[episodes.episode_ids] - np.arange(len(episodes))
    longest = int(np.median(left[log.settable]))
    return max(min(round(seconds / control_period(task)), longest), 1)


def typical_change(log: Log, task: MujocoTask) -> np.ndarray:
    rows = slice(None, None, len(log.episodes) // _SAMPLED_ROWS + 1)
    change = np.abs(task.state(log.episodes.next_observations[rows]) - log.states[rows])
    # A high quantile: like a standard deviation, but corrupt rows cannot inflate it.
    typical = np.quantile(change, 0.8, axis=0)
    # A joint that stands still must not get unbounded weight.
    for part in np.split(typical, [task.nq]):
        part[:] = np.maximum(part, 0.01 * part.max() + 1e-6)
    return typical


def window_errors(residuals: np.ndarray) -> np.ndarray:
    """The norm of each window's residuals; a diverged replay counts as very wrong."""
    return np.nan_to_num(np.linalg.norm(residuals, axis=-1), nan=DIVERGED)


def trimmed_errors(residuals: np.ndarray) -> np.ndarray:
    """The windows' errors without the worst few, in rising order."""
    errors = np.sort(window_errors(residuals))
    return errors[: len(errors) - int(_TRIMMED * len(errors))]


def is_rounding(residuals: np.ndarray) -> bool:
    """Whether single steps are exact, on average and but for a few."""
    most = np.quantile(window_errors(residuals), EXACT_SHARE)
    return bool(max(most, trimmed_errors(residuals).mean()) < EXACT)


def paired_steps(log: Log, task: MujocoTask, count: int, rng: np.random.Generator) -> Windows:
    """Single steps, each with the one that follows it in the log."""
    usable = start_rows(log, 1)
    firsts = spread(usable, count, rng)
    rows = np.union1d(firsts, np.intersect1d(firsts + 1, usable))
    return Windows.cut(log, task, rows)
