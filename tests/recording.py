"""Data with known physics, recorded by Gymnasium itself rather than by calib."""

import warnings
from functools import cache

import gymnasium
import h5py
import numpy as np

from calib.models.mujoco.errors import quiet_mujoco

TINY_OTED = {
    "behaviour_updates": 20,
    "seeds": 2,
    "rounds": 4,
    "updates": 5,
    "search": {"round_steps": 256},
    "refinement": {"rounds": 4, "round_steps": 512, "updates": 5, "hidden": [16]},
}
FAR_START = "friction=1.2,gain=0.6,gravity=-6"
TRUTH = {"friction": 1.5, "gain": 1.2, "gravity": -12.0}


def make(env_id, friction, gain, gravity, **options):
    with warnings.catch_warnings(action="ignore"), quiet_mujoco():
        env = gymnasium.make(env_id, **options)
    model = env.unwrapped.model
    model.geom_friction[:, 0] *= friction / model.geom_friction[:, 0].max()
    model.actuator_gear[:] *= gain
    model.opt.gravity[2] = gravity
    return env


def record(env_id="Hopper-v5", steps=600, action_noise=0.0, **settings):
    """D4RL v2's columns, of random actions. The arrays are the caller's to change."""
    columns = _record(env_id, steps, action_noise, **TRUTH | settings)
    return {key: column.copy() for key, column in columns.items()}


@cache
def _record(env_id, steps, action_noise, **settings):
    env = make(env_id, max_episode_steps=100, **settings)
    rng, data = np.random.default_rng(0), env.unwrapped.data
    observation, _ = env.reset(seed=0)
    rows = []
    for _ in range(steps):
        action = rng.uniform(-0.9, 0.9, env.action_space.shape)
        row = {"observations": observation, "actions": action}
        row |= {"infos/qpos": data.qpos.copy(), "infos/qvel": data.qvel.copy()}
        applied = action + action_noise * rng.standard_normal(action.shape)
        observation, reward, terminated, truncated, _ = env.step(applied)
        row |= {"next_observations": observation, "rewards": reward}
        rows.append(row | {"terminals": terminated, "timeouts": truncated})
        if terminated or truncated:
            observation, _ = env.reset()
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def balance(observations):
    """A linear controller that keeps InvertedPendulum up."""
    return observations @ np.array([[0.5], [8.0], [0.8], [1.2]])


def balancing_demonstrations(episodes, length=300, gain=1.0, gravity=-9.81):
    env = make("InvertedPendulum-v5", 1.0, gain, gravity, max_episode_steps=length)
    rng, rows = np.random.default_rng(0), []
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = (balance(observation) + 0.2 * rng.standard_normal(1)).clip(-3, 3)
            successor, _, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, successor, terminated, truncated))
            observation, ended = successor, terminated or truncated
    keys = ("observations", "actions", "next_observations", "terminals", "timeouts")
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def without(columns, *keys):
    return {key: column for key, column in columns.items() if key not in keys}


def save_hdf5(path, columns):
    with h5py.File(path, "w") as file:
        for key, column in columns.items():
            file[key] = column
    return path


def save_minari(
    dataset_id, columns, env_id="Hopper-v5", storage="hdf5", requirements=None, **options
):
    """Written by the minari library, into its cache folder, which is returned."""
    import minari
    from minari.data_collector import EpisodeBuffer

    stops = sorted({*np.flatnonzero(columns["terminals"] | columns["timeouts"]) + 1})
    buffers = [
        EpisodeBuffer(
            observations=np.vstack(
                [columns["observations"][a:b], columns["next_observations"][b - 1]]
            ),
            actions=columns["actions"][a:b].astype(np.float32),
            rewards=columns["rewards"][a:b],
            terminations=columns["terminals"][a:b],
            truncations=columns["timeouts"][a:b],
            infos={},
        )
        for a, b in zip([0, *stops], stops, strict=False)
    ]
    with warnings.catch_warnings(action="ignore"):
        env = make(env_id, **TRUTH, **options)
        dataset = minari.create_dataset_from_buffers(
            dataset_id, buffers, env=env, data_format=storage, requirements=requirements
        )
    return dataset.storage.data_path.parent


def design_error(calibration, truth=TRUTH):
    return np.mean([abs(calibration.values[name] - value) for name, value in truth.items()])
