"""Choosing the reader for whatever the user names as a dataset."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from calib.core.errors import InputError
from calib.core.files import UNREADABLE
from calib.datasets import minari
from calib.datasets.columns import KEYS, from_columns
from calib.datasets.d4rl import read_d4rl
from calib.datasets.downloads import resolve_id
from calib.datasets.episodes import Episodes, Origin, concatenate
from calib.datasets.log_files import is_log, logs_in
from calib.datasets.npz import read_npz

type Source = str | os.PathLike[str] | Mapping[str, Any] | Episodes


def load_dataset(source: Source | Sequence[Source], max_rows: int | None = None) -> Episodes:
    """Read a file, a Minari folder, a D4RL or Minari id, a dict of arrays, or a list of these.

    With `max_rows`, a larger dataset is sampled evenly from its first row to its last.
    """
    if isinstance(source, Episodes):
        return source
    if isinstance(source, Mapping):
        return _from_dict(source, max_rows)
    if isinstance(source, str | os.PathLike):
        return _from_path(_locate(os.fspath(source)), max_rows)
    if not isinstance(source, Sequence) or not source:
        raise InputError("No dataset was given. Name a file, a Minari folder or a dataset id.")
    share = max_rows and max_rows // len(source)
    return concatenate([load_dataset(part, share) for part in source])


def are_logs(source: Source | Sequence[Source]) -> bool:
    """Whether these look like a robot's tables."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(first, str | os.PathLike):
        return False
    path = Path(first).expanduser()
    is_or_holds_one = is_log(path) or (path.is_dir() and bool(logs_in(path)))
    return is_or_holds_one and not minari.find_data_folder(path)


def require_logs(source: Source | Sequence[Source]) -> None:
    """Refuse a dataset of transitions where a robot's tables are needed."""
    for part in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(part, str | os.PathLike):
            continue
        path = Path(part).expanduser()
        is_arrays = path.is_file() and (h5py.is_hdf5(path) or path.suffix.lower() == ".npz")
        if is_arrays or (path.is_dir() and minari.find_data_folder(path)):
            raise InputError(
                f"{path} is a dataset of transitions, and your own model is read with CSV, TSV or "
                "Parquet logs only. Save its positions, velocities and actions as one of those, "
                "with a time column, or fit it with --env in place of --model."
            )


def _from_dict(source: Mapping[str, Any], max_rows: int | None) -> Episodes:
    try:
        columns = {str(k): np.asarray(v) if k in KEYS else None for k, v in source.items()}
    except ValueError as error:
        raise InputError(
            f"The dict holds a ragged array ({error}). Give each array one row per step."
        ) from error
    return from_columns(columns, Origin("the dict", "arrays"), max_rows)


def _locate(name: str) -> Path:
    path = Path(name).expanduser()
    found = path if path.exists() else resolve_id(name)
    if found is None:
        raise InputError(
            f"{name} does not exist. Give the path of a dataset, a D4RL id such as "
            "hopper-medium-v2, or a Minari id such as mujoco/hopper/medium-v0."
        )
    return found


def _from_path(path: Path, max_rows: int | None) -> Episodes:
    try:
        return _read(path, max_rows)
    except InputError:
        raise
    except UNREADABLE as error:
        raise InputError(
            f"{path} cannot be read; it may be truncated or damaged ({error}). "
            "Download or export it again, with plain numeric arrays."
        ) from error


def _read(path: Path, max_rows: int | None) -> Episodes:
    if path.is_file():
        if not path.stat().st_size:
            raise InputError(f"{path} is empty (0 bytes). Download or export it again.")
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                if minari.episode_numbers(file):
                    return minari.read_minari_hdf5(file, max_rows)
                return read_d4rl(file, max_rows)
        if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
            return read_npz(path, max_rows)
    could_be_minari = path.is_dir() or path.suffix in (".json", ".arrow", ".parquet")
    if could_be_minari and (folder := minari.find_data_folder(path)):
        return minari.read_minari(folder, max_rows)
    if are_logs(path):
        raise InputError(f"{path} looks like a robot's log. Give its MJCF or URDF with --model.")
    raise InputError(
        f"{path} is not an HDF5 file, a whole npz archive or a Minari dataset. "
        "Give one of those; if it should be one, download or export it again."
    )
