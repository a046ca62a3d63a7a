"""Recording a dataset in a simulator, under any parameters."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from calib.core.errors import InputError
from calib.core.files import staged
from calib.core.options import check_range, parse_values
from calib.datasets.columns import check_size
from calib.datasets.d4rl import write_d4rl
from calib.datasets.minari_writer import write_minari
from calib.models.catalogue import build_model, typed_task
from calib.models.task import Task
from calib.policies.stored import load_policy
from calib.simulators.factory import make_simulator
from calib.simulators.recording import record

Format = Literal["auto", "d4rl", "npz", "minari", "minari-arrow", "minari-parquet"]
_SUFFIX_FORMATS = {".hdf5": "d4rl", ".h5": "d4rl", ".npz": "npz", "": "minari"}
_MOST_SIMULATIONS = 64  # more record no faster, and each ends in an unfinished episode
_MOST_STEPS = 100_000_000  # fifty times D4RL's largest files
_IMAGE_BYTES, _NUMBER_BYTES = 3, 24  # in memory for each observed entry: two copies, and a spare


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
    check_range("steps", steps, 1, _MOST_STEPS)
    check_range("seed", seed, 0, 2**32 - 1)
    check_size(
        f"A recording of {steps:,} steps",
        steps * (_IMAGE_BYTES if task.action_choices else _NUMBER_BYTES) * task.observation_size,
    )
    model = build_model(task, engine, fix=parse_values(values, "--set"))
    actor = None if policy is None else load_policy(policy).for_task(task)
    with staged(path) as draft:  # entered first, so that a bad folder costs no recording
        size = min(math.ceil(steps / task.max_episode_steps), _MOST_SIMULATIONS)
        simulator = make_simulator(model, min(size, model.most_simulations))
        columns = record(simulator, task, steps, actor, np.random.default_rng(seed))
        write_columns(draft, str(kind), columns, task)
    return path


def write_columns(path: Path, kind: str, columns: dict[str, np.ndarray], task: Task) -> None:
    if kind.startswith("minari"):
        name = re.sub(r"[^\w-]", "_", path.name)
        dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"
        storage = kind.partition("-")[2] or "hdf5"
        from calib.envs.single import spec_of  # Gymnasium is slow to import
        from calib.envs.vector import spaces_of

        write_minari(path, columns, spec_of(task), spaces_of(task), storage, dataset_id)
        return
    for key in ("observations", "next_observations", "rewards"):
        if columns[key].dtype != np.uint8:
            columns[key] = columns[key].astype(np.float32)  # as in D4RL
    if kind == "d4rl":
        write_d4rl(path, columns, task.id)
    else:
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **columns)
