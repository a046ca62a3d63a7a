"""Short stretches of a log that a simulator can replay, and the held-out split."""

from dataclasses import dataclass, field, replace

import numpy as np

from calib.datasets.audit import Audit, is_clipped
from calib.errors import InputError
from calib.simulators.interface import SettableSimulator
from calib.simulators.models import control_period
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.tasks import MujocoTask

HELD_OUT_SHARE = 0.2
MIN_ROWS = 20
_POSES = 12
EXACT = 1e-3  # a window error below this is rounding, in typical one-step changes


def split(data: Audit, rng: np.random.Generator) -> tuple[Audit, Audit]:
    """Fitting data and held-out data: whole episodes, or the end of the log if those won't do."""
    usable = int(data.settable.sum())
    if usable < MIN_ROWS:
        raise InputError(
            f"Only {usable} of the {data.rows_read} rows of {data.episodes.origin.name} can be "
            f"used, and a fit needs {MIN_ROWS}. `calib inspect` shows why; give more data."
        )
    ids = data.episodes.episode_ids
    shares = np.bincount(ids, weights=data.settable) / usable
    order = rng.permutation(len(shares))
    count = np.searchsorted(np.cumsum(shares[order]), HELD_OUT_SHARE - 1e-9) + 1
    held_out = np.isin(ids, order[:count])
    if shares[order[:count]].sum() > 0.6:
        held_out = np.cumsum(data.settable) > (1 - HELD_OUT_SHARE) * usable
    return data.keep(~held_out), data.keep(held_out)


def start_rows(data: Audit, horizon: int) -> np.ndarray:
    """Every row from which `horizon` steps can be replayed within one episode."""
    ids = data.episodes.episode_ids
    count = max(len(ids) - horizon + 1, 0)
    rows = np.flatnonzero(data.settable[:count] & (ids[:count] == ids[horizon - 1 :]))
    if not len(rows):
        raise InputError(f"No episode has {horizon} usable steps in a row. Use a shorter horizon.")
    if data.warm_up:
        settled = rows[(rows >= data.warm_up) & (ids[rows] == ids[(rows - data.warm_up).clip(0)])]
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
    scored: np.ndarray | slice = field(default_factory=lambda: slice(None))  # of steps * state

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def cut(cls, data: Audit, task: MujocoTask, rows: np.ndarray, horizon: int) -> Windows:
        steps = rows[:, None] + np.arange(horizon)
        targets = task.state(data.episodes.next_observations[steps])
        weights = ~is_clipped(targets, task) / typical_change(data, task) / horizon
        # A velocity that is only a difference adds nothing to the positions.
        weights[..., task.nq + np.array(data.episodes.origin.unlogged, int)] = 0
        weights[..., : task.root_size] = 0
        windows = cls(rows, data.starts(rows, task), data.episodes.actions[steps], targets, weights)
        if not task.is_robot or horizon == 1:
            return windows
        # A robot's velocities are often filtered, and so lag. A dozen poses describe its path.
        scored = np.zeros(targets.shape[1:], bool)
        scored[:: -max(horizon // _POSES, 1), : task.nq] = True
        weights = np.broadcast_to(scored * weights[0, 0, : task.nq].min(), targets.shape)
        return replace(windows, weights=weights, scored=np.flatnonzero(scored))

    def replay(self, simulator: SettableSimulator, copies: int = 1) -> np.ndarray:
        return simulator.replay(
            np.tile(self.starts, (copies, 1)), np.tile(self.actions, (copies, 1, 1))
        )

    def residuals(self, simulator: SettableSimulator, values: np.ndarray) -> np.ndarray:
        """Replay every window under each row of `values`, in one batch.

        Returns (rows of values, windows, steps * state), scaled so that a window's norm is its
        root mean square error in typical one-step changes. NaN marks a diverged replay.
        """
        simulator.set_parameters(np.repeat(values, len(self), axis=0))
        return self._residuals(simulator, len(values))

    def residuals_at(self, world: MujocoWorld, values: np.ndarray) -> np.ndarray:
        """The residuals, (windows, steps * state), at one set of values."""
        return self._residuals(world.at(values).simulator(len(self), forces=False), 1)[0]

    def _residuals(self, simulator: SettableSimulator, copies: int) -> np.ndarray:
        visited = self.replay(simulator, copies)
        errors = (visited.reshape(copies, *self.targets.shape) - self.targets) * self.weights
        known = np.count_nonzero(self.weights, axis=(1, 2))
        return errors.reshape(copies, len(self), -1)[..., self.scored] / np.sqrt(known)[:, None]


def open_loop_steps(world: MujocoWorld, data: Audit, seconds: float = 0.25) -> int:
    """So many seconds in control steps, or fewer if the episodes are short."""
    episodes = data.episodes
    left = np.cumsum(episodes.lengths)[episodes.episode_ids] - np.arange(len(episodes))
    longest = int(np.median(left[data.settable]))
    return max(min(round(seconds / control_period(world.task)), longest), 1)


def typical_change(data: Audit, task: MujocoTask) -> np.ndarray:
    rows = slice(None, None, len(data.episodes) // 2000 + 1)
    change = np.abs(task.state(data.episodes.next_observations[rows]) - data.states[rows])
    # A high quantile: like a standard deviation, but corrupt rows cannot inflate it.
    typical = np.quantile(change, 0.8, axis=0)
    # A joint that stands still must not get unbounded weight.
    for part in np.split(typical, [task.nq]):
        part[:] = np.maximum(part, 0.01 * part.max() + 1e-6)
    return typical


def window_errors(residuals: np.ndarray) -> np.ndarray:
    """The norm of each window's residuals; a diverged replay counts as very wrong."""
    return np.nan_to_num(np.linalg.norm(residuals, axis=-1), nan=1e3)
