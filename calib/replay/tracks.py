"""Unbroken stretches of a log, as a chain of measured states."""

from dataclasses import dataclass

import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.windows import spread
from calib.simulators.tasks import MujocoTask

_STRETCH = 200  # steps
_NEAR_LIMIT = 2.5  # deviations of the noise


@dataclass(frozen=True)
class Track:
    """Step k leads from node `starts[k]` to the next node. The root's x and y are left out."""

    task: MujocoTask
    data: Audit  # the steps
    starts: np.ndarray  # (steps,)
    measured: np.ndarray  # (nodes, channels)
    earlier: np.ndarray  # (steps, columns) the commands before each step

    @classmethod
    def cut(cls, data: Audit, task: MujocoTask, steps: int, rng: np.random.Generator) -> Track:
        """About so many steps, in stretches spread over the data."""
        stretch = np.arange(len(data.episodes)) // _STRETCH
        chosen = spread(np.arange(stretch[-1] + 1), max(steps // _STRETCH, 1), rng)
        kept = np.isin(stretch, chosen)
        earlier, data = (
            data.starts(np.flatnonzero(kept), task)[:, task.nq + task.nv :],
            data.keep(kept),
        )
        starts = np.arange(len(data.episodes)) + data.episodes.episode_ids
        # A state may be logged twice, as an observation and as a successor, with other noise.
        totals, counts = (
            np.zeros((starts[-1] + 2, task.nq + task.nv)),
            np.zeros((starts[-1] + 2, 1)),
        )
        for nodes, logged in (
            (starts, data.episodes.observations),
            (starts + 1, data.episodes.next_observations),
        ):
            totals[nodes] += task.state(logged)
            counts[nodes] += 1
        return cls(task, data, starts, (totals / counts)[:, task.root_size :], earlier)

    @property
    def velocities(self) -> slice:
        return slice(-self.task.nv, None)

    def known(self, noise: np.ndarray) -> np.ndarray:
        """Which measurements to believe: not a velocity that is unlogged, or may be clipped."""
        known, part = np.ones(self.measured.shape, bool), self.velocities
        limit = self.task.velocity_limit
        margin = np.minimum(_NEAR_LIMIT * noise[part], limit / 2)
        # Some files' velocities are not clipped, although the task's are.
        clips = np.abs(self.measured[:, part]).max(axis=0) < limit + 5 * noise[part]
        near = np.abs(self.measured[:, part]) >= limit - margin
        known[:, part] = ~(near & clips)
        known[:, part][:, self.data.episodes.origin.unlogged] = False
        return known

    def full_states(self, nodes: np.ndarray) -> np.ndarray:
        """The state before each step."""
        return np.pad(nodes[self.starts], ((0, 0), (self.task.root_size, 0)))
