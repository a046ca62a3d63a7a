"""First guesses at velocities that were not logged."""

from dataclasses import replace

import mujoco
import numpy as np

from calib.datasets.episodes import Episodes
from calib.models.mujoco.specs import control_period, stock_model
from calib.models.mujoco.task import MujocoTask


def differentiate(model: mujoco.MjModel, qpos: np.ndarray, period: float) -> np.ndarray:
    """Central differences of one episode's (samples, nq) positions."""
    slopes = np.gradient(qpos, period, axis=0)
    if model.nq == model.nv:
        return slopes
    # A floating base: its angular velocity is 2 conj(q) dq/dt, in the body's own frame.
    (w, v), (dw, dv) = (np.hsplit(part[:, 3:7], [1]) for part in (qpos, slopes))
    return np.hstack([slopes[:, :3], 2 * (w * dv - dw * v - np.cross(v, dv)), slopes[:, 7:]])


def with_velocities(episodes: Episodes, task: MujocoTask) -> Episodes:
    """If the observations are the task's positions alone, add velocities and mark them unlogged."""
    hidden = task.nq - episodes.observations.shape[1]
    if hidden not in (0, task.root_size) or episodes.has_images:
        return episodes
    model, period, parts = stock_model(task), control_period(task), []
    for rows in np.split(np.arange(len(episodes)), np.flatnonzero(episodes.ends[:-1]) + 1):
        seen = np.vstack([episodes.observations[rows], episodes.next_observations[rows[-1]]])
        parts.append(
            np.hstack([seen, differentiate(model, np.pad(seen, ((0, 0), (hidden, 0))), period)])
        )
    return replace(
        episodes,
        observations=np.vstack([part[:-1] for part in parts]),
        next_observations=np.vstack([part[1:] for part in parts]),
        origin=replace(episodes.origin, unlogged=tuple(range(task.nv))),
    )
