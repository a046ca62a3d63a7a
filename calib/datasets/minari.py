"""Minari datasets: HDF5, Arrow and Parquet, from version 0.3 on.

The `minari` library's own loader can import whatever a dataset's metadata name, and it refuses
the older layouts.
"""

import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from calib.core.errors import InputError
from calib.core.progress import progress_bar
from calib.datasets.columns import check_size, from_columns
from calib.datasets.episodes import Episodes, Origin

MAIN_FILE = "main_data.hdf5"
METADATA_FILE = "metadata.json"
_STEP_KEYS = ("actions", "rewards", "terminations", "truncations")
_IMAGE = "image"  # the part of a Dict observation that is read; MiniGrid's mission text is not
_INFO_KEYS = ("infos/qpos", "infos/qvel")
_ROWS_PER_EPISODE_OPENED = 100  # opening an episode costs about as much as reading this many

Episode = dict[str, np.ndarray]


def find_data_folder(path: Path) -> Path | None:
    """The `data` folder of the dataset that `path` is, or is a file of."""
    folders = [path / "data", path] if path.is_dir() else [path.parent, path.parent.parent]
    for folder in folders:
        if (folder / MAIN_FILE).is_file() or (
            (folder / METADATA_FILE).is_file() and any(folder.glob("[0-9]*/part-*"))
        ):
            return folder
    return None


def read_minari(folder: Path, max_rows: int | None) -> Episodes:
    if (folder / MAIN_FILE).is_file():
        with h5py.File(folder / MAIN_FILE, "r") as file:
            return read_minari_hdf5(file, max_rows)
    metadata = json.loads((folder / METADATA_FILE).read_bytes())
    storage = "parquet" if metadata.get("data_format") == "parquet" else "arrow"
    numbers = sorted(int(child.name) for child in folder.iterdir() if child.name.isdigit())
    origin = _origin(folder.resolve().parent.name, storage.capitalize(), metadata)
    read = partial(_table_episode, folder, storage, _observation_shape(metadata))
    return _read_episodes(read, numbers, origin, metadata, max_rows)


def episode_numbers(file: h5py.File) -> list[int]:
    return sorted(int(key[8:]) for key in file if re.fullmatch(r"episode_\d+", key))


def read_minari_hdf5(file: h5py.File, max_rows: int | None) -> Episodes:
    path = Path(file.filename).resolve()
    sidecar = path.with_name(METADATA_FILE)
    # Before 0.5 the metadata were attributes of the file.
    metadata = json.loads(sidecar.read_bytes()) if sidecar.is_file() else dict(file.attrs)
    name = path.parent.parent.name if path.parent.name == "data" else path.name
    read = partial(_hdf5_episode, file)
    origin = _origin(name, "HDF5", metadata)
    return _read_episodes(read, episode_numbers(file), origin, metadata, max_rows)


def _origin(name: str, storage: str, metadata: Mapping[str, Any]) -> Origin:
    spec = json.loads(metadata.get("env_spec") or "{}")
    pin = re.search(r"""['"]mujoco\s*==\s*([\d.]+)""", str(metadata.get("requirements")))
    return Origin(
        name=str(metadata.get("dataset_id", name)),
        format=f"Minari {storage}",
        env_id=str(spec["id"]) if "id" in spec else None,
        env_options=dict(spec.get("kwargs") or {}),
        mujoco_release=pin[1] if pin else None,
    )


def _read_episodes(
    read: Callable[[int], Episode],
    numbers: Sequence[int],
    origin: Origin,
    metadata: Mapping[str, Any],
    max_rows: int | None,
) -> Episodes:
    if not numbers:
        raise InputError(f"{origin.name} holds no episode. Record or download it again.")
    stored_rows = int(metadata.get("total_steps", 0))
    count = len(numbers)
    if max_rows is not None:
        mean_length = max(stored_rows / count, _ROWS_PER_EPISODE_OPENED)
        count = min(count, max(int(max_rows / mean_length), 2))
    parts, size = [], 0
    with progress_bar("Reading", count, " episodes") as bar:
        for index in np.linspace(0, len(numbers) - 1, count).round().astype(int):
            label = f"Episode {numbers[index]} of {origin.name}"
            parts.append(_transitions(read(numbers[index]), label))
            size += sum(column.nbytes for column in parts[-1].values())
            check_size(origin.name, size)
            bar.update()
    common = set.intersection(*map(set, parts))
    columns = {key: np.concatenate([part[key] for part in parts]) for key in common}
    episodes = from_columns(columns, origin, max_rows)
    if count == len(numbers):
        return episodes
    return replace(episodes, origin=replace(origin, stored_rows=stored_rows, sampled=True))


def _transitions(episode: Episode, label: str) -> Episode:
    """One episode as D4RL's columns."""
    for key in ("observations", "actions"):
        if key not in episode:
            raise InputError(f"{label} has no {key!r} array. Record or download it again.")
    observations, steps = episode.pop("observations"), len(episode["actions"])
    lengths = {key: len(episode[key]) for key in _STEP_KEYS if key in episode}
    # Some old datasets lack the final observation; their last action has no outcome.
    if len(observations) - steps not in (0, 1) or set(lengths.values()) != {steps}:
        raise InputError(
            f"{label} has arrays of unequal length: {len(observations)} observations and "
            f"{lengths}. Record or download it again."
        )
    rows = max(len(observations) - 1, 0)
    columns = {key: column[:rows] for key, column in episode.items() if len(column) >= rows}
    columns["truncations"] = np.arange(rows) == rows - 1
    return columns | {"observations": observations[:-1], "next_observations": observations[1:]}


def _hdf5_episode(file: h5py.File, number: int) -> Episode:
    group, episode = file[f"episode_{number}"], {}
    for key in ("observations", *_STEP_KEYS, *_INFO_KEYS):
        column = group.get(key)
        if isinstance(column, h5py.Group):
            if key != "observations" or _IMAGE not in column:
                raise _nested_space(key)
            column = column[_IMAGE]
        if column is not None:
            check_size(file.filename, column.nbytes)
            episode[key] = column[()]
    if "observations" in episode and _is_jpeg(episode["observations"]):
        episode["observations"] = _decode_frames(episode["observations"])
    return episode


def _table_episode(folder: Path, storage: str, shape: Sequence[int], number: int) -> Episode:
    import pyarrow as pa  # slow to import, and only these formats need it
    import pyarrow.feather
    import pyarrow.parquet

    path = folder / str(number) / f"part-0.{storage}"
    if storage == "parquet":
        table = pyarrow.parquet.ParquetFile(path).read(use_threads=False)
    else:
        table = pyarrow.feather.read_table(path, use_threads=False)
    table, episode = table.flatten(), {}
    table = table.rename_columns(
        [n.replace(f"observations.{_IMAGE}", "observations") for n in table.column_names]
    )
    for key in ("observations", "actions"):
        if key not in table.column_names and any(
            n.startswith(f"{key}.") for n in table.column_names
        ):
            raise _nested_space(key)
    for key in ("observations", *_STEP_KEYS, *_INFO_KEYS):
        name = key.replace("/", ".")
        if name in table.column_names:
            column = table[name].combine_chunks()
            if pa.types.is_fixed_size_list(column.type):
                column = column.flatten()
            values = column.to_numpy(zero_copy_only=False).reshape(len(table), -1)
            episode[key] = values[:-1] if key in _STEP_KEYS else values  # the last row is padding
    if "observations" in episode:
        frames = episode["observations"]
        encoded = frames.dtype == object
        episode["observations"] = (
            _decode_frames(frames[:, 0]) if encoded else frames.reshape(len(frames), *shape)
        )
    return episode


def _observation_shape(metadata: Mapping[str, Any]) -> Sequence[int]:
    """Arrow stores every array flat."""
    space = json.loads(metadata.get("observation_space") or "{}")
    if isinstance(space.get("subspaces"), dict):
        space = space["subspaces"].get(_IMAGE, {})
    return space.get("shape") or [-1]


def _is_jpeg(frames: np.ndarray) -> bool:
    """By the signature, since releases differ on when they encode and on whether they say so."""
    flat = frames.dtype == object or (frames.dtype == np.uint8 and frames.ndim == 2)
    return flat and len(frames) > 0 and bytes(frames[0][:2]) == b"\xff\xd8"


def _decode_frames(frames: np.ndarray) -> np.ndarray:
    from PIL import Image

    images = [Image.open(io.BytesIO(bytes(frame)), formats=["JPEG"]) for frame in frames]
    check_size("An episode's frames", sum(3 * image.width * image.height for image in images))
    return np.array(images)


def _nested_space(key: str) -> InputError:
    return InputError(
        f"The dataset's {key} are a Dict or Tuple space. Only flat vectors, images and "
        "MiniGrid's Dict can be read."
    )
