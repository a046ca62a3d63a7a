"""Audited data, as every backend sees them, whatever they were read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calib.core.errors import InputError
from calib.datasets.episodes import Episodes
from calib.models.conditions import Conditions
from calib.models.mujoco.specs import history_steps
from calib.models.mujoco.task import MujocoTask

POSITION, VELOCITY = "position", "velocity"  # the channels, in SI units
_HELD_OUT_SHARE = 0.2  # the usual split, for test data and for validation data
UNDECIDED = "undecided_convention"  # the check of a finding that leaves the remedy to the user
MIN_ROWS = 20  # usable ones; with fewer, a fifth of them could show nothing
_LARGEST_SHARE = 0.6  # past this, whole episodes would leave too little to fit
_STRETCH_ROWS = 40  # at least, so that few held-out rows have a fitted neighbour
_HELD_OUT_STRETCHES = 8  # at most; enough to reach into each of several logs


@dataclass(frozen=True)
class Finding:
    check: str
    rows: int
    message: str

    def __str__(self) -> str:
        return f"{self.rows:,} {self.message}"


@dataclass(frozen=True)
class Log:
    """The sound transitions of a dataset, laid out as the task observes them."""

    episodes: Episodes
    states: np.ndarray  # (rows, nq + nv) before each action
    settable: np.ndarray  # (rows,) bool: the state is known in full, so a replay can start here
    findings: tuple[Finding, ...]
    rows_read: int
    warm_up: int = 0  # rows at an episode's start, which commands from before it may still affect
    # Settings that were found by trial. Given as options, they read another such log alike.
    conventions: Mapping[str, Any] = field(default_factory=dict)
    conditions: Conditions | None = None

    def channels(self, task: MujocoTask) -> dict[str, np.ndarray]:
        """For each channel, the entries of the state that it measured, which may be none.

        The root's x and y are left out, since they do not affect the dynamics.
        """
        logged = np.setdiff1d(np.arange(task.nv), self.episodes.origin.unlogged)
        return {POSITION: np.arange(task.root_size, task.nq), VELOCITY: task.nq + logged}

    def starts(self, rows: np.ndarray, task: MujocoTask) -> np.ndarray:
        """These rows' states, each followed by the commands before it and by its conditions.

        Before an episode the commands are zero, as after a reset. A log that needs a warm-up
        began while the system ran, so its first command stands for them.
        """
        episodes = self.episodes
        first = (rows - episodes.ages[rows])[:, None]
        earlier = rows[:, None] + np.arange(-history_steps(task), 0)
        past = episodes.actions[np.maximum(earlier, first)]
        past[(earlier < first) & (not self.warm_up)] = 0
        columns = [self.states[rows], past.reshape(len(rows), -1)]
        if self.conditions and episodes.condition_sets is not None:
            sets = episodes.condition_sets[rows]
            columns += [self.conditions.scales[sets], self.conditions.shifts[sets]]
        return np.hstack(columns)

    def keep(self, rows: np.ndarray) -> Log:
        episodes = self.episodes.keep(rows)
        return replace(
            self, episodes=episodes, states=self.states[rows], settable=self.settable[rows]
        )


def require_enough(log: Log, purpose: str) -> int:
    """How many rows are usable, unless they are too few."""
    usable = int(log.settable.sum())
    if usable < MIN_ROWS:
        raise InputError(
            f"Only {usable} of the {log.rows_read} rows of {log.episodes.origin.name} can be "
            f"used, and {purpose} needs {MIN_ROWS}. `calib inspect` shows why; give more data."
        )
    return usable


def split_evenly(log: Log, rng: np.random.Generator) -> tuple[Log, Log]:
    """Most of the log, and every fifth stretch of it.

    A grounding's log is a few episodes of different policies, and it can spare no whole one.
    """
    usable, period = require_enough(log, "a fit"), round(1 / _HELD_OUT_SHARE)
    count = period * int(np.clip(usable // (period * _STRETCH_ROWS), 1, _HELD_OUT_STRETCHES))
    stretches = (np.cumsum(log.settable) - 1) * count // usable
    held_out = stretches % period == rng.integers(period)
    return log.keep(~held_out), log.keep(held_out)


def split(log: Log, rng: np.random.Generator) -> tuple[Log, Log]:
    """Most of the log, and a fifth: whole episodes, or the log's end if those won't do."""
    usable = require_enough(log, "a fit")
    ids = log.episodes.episode_ids
    shares = np.bincount(ids, weights=log.settable) / usable
    order = rng.permutation(len(shares))
    count = np.searchsorted(np.cumsum(shares[order]), _HELD_OUT_SHARE - 1e-9) + 1
    held_out = np.isin(ids, order[:count])
    if shares[order[:count]].sum() > _LARGEST_SHARE:
        held_out = np.cumsum(log.settable) > (1 - _HELD_OUT_SHARE) * usable
    return log.keep(~held_out), log.keep(held_out)
