"""A robot's samples as transitions on an even grid of time."""

from dataclasses import replace

import mujoco
import numpy as np

from calib.core.errors import InputError
from calib.datasets.columns import from_columns, sample_blocks
from calib.datasets.episodes import Episodes, Origin
from calib.datasets.robot.logs import CONDITION_SET, Logs
from calib.datasets.robot.timing import resample
from calib.datasets.velocities import differentiate

_NORM_ERROR = 0.05  # of a quaternion; rounding gives less, and other columns far more


def to_episodes(
    logs: Logs, model: mujoco.MjModel, joints: np.ndarray, period: float, max_rows: int
) -> Episodes:
    nq, parts, sets = model.nq, [], []
    logged = nq + model.jnt_dofadr[joints] if "qvel" in logs.columns else np.zeros(0, int)
    unlogged = np.setdiff1d(nq + np.arange(model.nv), logged)
    for stretch in logs.stretches:
        states = np.zeros((len(stretch["time"]), nq + model.nv))
        states[:, model.jnt_qposadr[joints]] = stretch["qpos"]
        states[:, logged] = stretch.get("qvel", 0)
        if "base" in stretch:
            states[:, :7] = _continuous_pose(stretch["base"], logs.name)
        states, commands = resample(stretch["time"][:, 0], states, stretch["ctrl"], period)
        if len(commands) > 1:
            states[:, unlogged] = differentiate(model, states[:, :nq], period)[:, unlogged - nq]
            parts.append((states[:-1], commands, states[1:], np.arange(len(commands), 0, -1) == 1))
            if CONDITION_SET in stretch:
                sets.append(np.full(len(commands), stretch[CONDITION_SET][0, 0]))
    if not parts:
        raise InputError(
            f"{logs.name} covers fewer than three of the model's timesteps. Give a longer log."
        )
    keys = ("observations", "actions", "next_observations", "timeouts")
    columns = dict(zip(keys, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    origin = Origin(logs.name, "robot log", unlogged=tuple((unlogged - nq).tolist()))
    episodes = from_columns(columns, origin, max_rows)
    if sets:
        whole = np.concatenate(sets)
        kept = [whole[block] for block in sample_blocks(len(whole), max_rows)]
        episodes = replace(episodes, condition_sets=np.concatenate(kept))
    return replace(episodes, origin=replace(episodes.origin, stored_rows=logs.rows))


def _continuous_pose(poses: np.ndarray, name: str) -> np.ndarray:
    """q and -q are one orientation, and a logger may switch between them."""
    quaternions = poses[:, 3:]
    if np.abs(np.median(np.linalg.norm(quaternions, axis=1)) - 1) > _NORM_ERROR:
        raise InputError(
            f"The base's last four columns in {name} are not a unit quaternion, w first."
        )
    turns = np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1, 1)
    return np.hstack([poses[:, :3], quaternions * np.cumprod(np.append(1, turns))[:, None]])
