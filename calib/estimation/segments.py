"""Unbroken stretches of a log, as a chain of measured states."""

import math
from dataclasses import dataclass

import numpy as np

from calib.datasets.log import Log
from calib.estimation.windows import spread
from calib.models.mujoco.task import MujocoTask

_STRETCH = 200  # steps; long enough that the two ends, which are less known, matter little
_NEAR_LIMIT = 2.5  # deviations of the noise: closer to its limit, a velocity may have been clipped


@dataclass(frozen=True)
class Segments:
    """Step k leads from node `starts[k]` to the next node. The root's x and y are left out."""

    task: MujocoTask
    log: Log  # the steps
    starts: np.ndarray  # (steps,)
    measured: np.ndarray  # (nodes, channels)
    earlier: np.ndarray  # (steps, columns) the commands before each step

    @classmethod
    def cut(cls, log: Log, task: MujocoTask, steps: int, rng: np.random.Generator) -> Segments:
        """About so many steps, in stretches spread over the log."""
        stretch = np.arange(len(log.episodes)) // _STRETCH
        chosen = spread(np.arange(stretch[-1] + 1), math.ceil(steps / _STRETCH), rng)
        kept = np.isin(stretch, chosen)
        earlier, log = (
            log.starts(np.flatnonzero(kept), task)[:, task.nq + task.nv :],
            log.keep(kept),
        )
        starts = np.arange(len(log.episodes)) + log.episodes.episode_ids
        # A state may be logged twice, as an observation and as a successor, with other noise.
        totals, counts = (
            np.zeros((starts[-1] + 2, task.nq + task.nv)),
            np.zeros((starts[-1] + 2, 1)),
        )
        for nodes, logged in (
            (starts, log.episodes.observations),
            (starts + 1, log.episodes.next_observations),
        ):
            totals[nodes] += task.state(logged)
            counts[nodes] += 1
        return cls(task, log, starts, (totals / counts)[:, task.root_size :], earlier)

    @property
    def velocities(self) -> slice:
        return slice(-self.task.nv, None)

    def known(self, noise: np.ndarray) -> np.ndarray:
        """Which measurements to believe: not a velocity that is unlogged, or may be clipped."""
        measured = np.concatenate([*self.log.channels(self.task).values()]) - self.task.root_size
        known, part = np.zeros(self.measured.shape, bool), self.velocities
        known[:, measured] = True
        limit = self.task.velocity_limit
        margin = np.minimum(_NEAR_LIMIT * noise[part], limit / 2)
        # Some files' velocities are not clipped, although the task's are.
        clips = np.abs(self.measured[:, part]).max(axis=0) < limit + 5 * noise[part]
        near = np.abs(self.measured[:, part]) >= limit - margin
        known[:, part] &= ~(near & clips)
        return known

    def full_states(self, nodes: np.ndarray) -> np.ndarray:
        """The state before each step."""
        return np.pad(nodes[self.starts], ((0, 0), (self.task.root_size, 0)))
