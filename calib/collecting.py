"""Recording a dataset in a simulator, under any parameters."""

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from calib.datasets.columns import check_size
from calib.datasets.d4rl import write_d4rl
from calib.datasets.minari_writer import write_minari
from calib.errors import InputError
from calib.files import staged
from calib.options import check_range, parse_values
from calib.policies.stored import load_policy
from calib.progress import progress_bar
from calib.simulators.catalogue import build_world, typed_task
from calib.simulators.grid.batched import GridSimulator
from calib.simulators.grid.planner import Planner
from calib.simulators.interface import Task
from calib.simulators.tasks import MujocoTask

Format = Literal["auto", "d4rl", "npz", "minari", "minari-arrow", "minari-parquet"]
_SUFFIX_FORMATS = {".hdf5": "d4rl", ".h5": "d4rl", ".npz": "npz", "": "minari"}
_MOST_SIMULATIONS = 64


def collect(
    env: str,
    out: str | os.PathLike[str],
    steps: int = 10_000,
    values: Mapping[str, float] | str | None = None,
    policy: str | os.PathLike[str] | None = None,
    engine: str = "current",
    format: Format = "auto",
    seed: int = 0,
) -> Path:
    """Record `steps` transitions of `policy`, with parameters at `values`.

    With no policy, actions are random, or for MiniGrid a planner's.
    The values are not stored in the dataset.
    """
    path, task = Path(out), typed_task(env)
    kind = _SUFFIX_FORMATS.get(path.suffix.lower()) if format == "auto" else format
    if kind not in get_args(Format):
        raise InputError(
            f"No format suits {path}. End --out in .hdf5 or .npz, or give --format one of "
            f"{', '.join(get_args(Format)[1:])}."
        )
    if path.exists():
        raise InputError(f"{path} already exists. Choose another --out, or delete it first.")
    check_range("steps", steps, 1, 100_000_000)
    check_range("seed", seed, 0, 2**32 - 1)
    check_size(
        f"A recording of {steps:,} steps",
        steps * (3 if task.action_choices else 24) * task.observation_size,
    )
    world = build_world(task, engine, fix=parse_values(values, "--set"))
    actor = None if policy is None else load_policy(policy).for_task(task)
    with staged(path) as draft:  # entered first, so that a bad folder costs no recording
        size = min(math.ceil(steps / task.max_episode_steps), _MOST_SIMULATIONS)
        simulator = world.simulator(min(size, world.most_simulations))
        columns = record(simulator, task, steps, actor, np.random.default_rng(seed))
        write_columns(draft, str(kind), columns, task)
    return path


def record(
    simulator: Any,
    task: Task,
    steps: int,
    policy: Callable[..., np.ndarray] | None,
    rng: np.random.Generator,
    trial: bool = False,
) -> dict[str, np.ndarray]:
    """D4RL's columns, from simulations that run side by side and are stored one after another.

    With `trial`, the policy takes its most likely actions until the first episode ends.
    """
    size = simulator.size
    length = math.ceil(steps / size)
    if policy is None and isinstance(simulator, GridSimulator):
        policy = Planner(simulator)
    observations, ages = simulator.reset(rng), np.zeros(size, int)
    columns: dict[str, np.ndarray] = {}
    with progress_bar("Recording", size * length, " steps") as bar:
        for time in range(length):
            if policy is None:
                actions = rng.uniform(-1, 1, (size, task.action_size)) * task.action_limit
            else:
                actions = policy(observations, None if trial else rng)
            actions, infos = actions.astype(int if task.action_choices else np.float32), {}
            if isinstance(task, MujocoTask):
                qpos, qvel = np.hsplit(simulator.states, [task.nq])
                infos = {"infos/qpos": qpos, "infos/qvel": qvel}
            step = simulator.step(actions)
            ages += 1
            out_of_time = step.truncated | (ages == task.max_episode_steps) | (time == length - 1)
            row = {
                "observations": observations,
                "actions": actions,
                "next_observations": step.observations,
                "rewards": step.rewards,
                "terminals": step.terminated,
                "timeouts": out_of_time & ~step.terminated,
                **infos,
            }
            for key, value in row.items():
                if not time:
                    columns[key] = np.empty((size, length, *value.shape[1:]), value.dtype)
                columns[key][:, time] = value
            observations, done = step.observations, step.terminated | out_of_time
            if done.any():
                observations[done], ages[done] = simulator.reset(rng, done), 0
                trial = False
            bar.update(size)
    columns = {key: c.reshape(size * length, *c.shape[2:])[:steps] for key, c in columns.items()}
    columns["timeouts"][-1] = not columns["terminals"][-1]
    return columns


def write_columns(path: Path, kind: str, columns: dict[str, np.ndarray], task: Task) -> None:
    if kind.startswith("minari"):
        name = re.sub(r"[^\w-]", "_", path.name)
        dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"
        storage = kind.partition("-")[2] or "hdf5"
        write_minari(path, columns, task, storage, dataset_id)
        return
    for key in ("observations", "next_observations", "rewards"):
        if columns[key].dtype != np.uint8:
            columns[key] = columns[key].astype(np.float32)  # as in D4RL
    if kind == "d4rl":
        write_d4rl(path, columns, task.id)
    else:
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **columns)
