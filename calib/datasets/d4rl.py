"""D4RL's flat HDF5 files."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from calib.datasets.columns import from_columns
from calib.datasets.episodes import Episodes, Origin

POLICY_GROUP = "metadata/policy"


def read_d4rl(file: h5py.File, max_rows: int | None) -> Episodes:
    env_id = file.attrs.get("env_id")  # written by `calib collect`; D4RL's own files have none
    origin = Origin(
        name=Path(file.filename).name,
        format="D4RL HDF5",
        env_id=env_id if isinstance(env_id, str) else None,
        policy_file=file.filename if POLICY_GROUP in file else None,
        stale_starts="infos/orientation" in file,  # D4RL's four rooms
    )
    return from_columns(file, origin, max_rows)


def write_d4rl(path: Path, columns: Mapping[str, np.ndarray], env_id: str) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["env_id"] = env_id
        for key, column in columns.items():
            file.create_dataset(key, data=column, compression="gzip", compression_opts=1)
