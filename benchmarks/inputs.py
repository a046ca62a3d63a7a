"""Files that are made once and shared by runs, such as those that speed is measured on."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

import calib
from benchmarks import ROOT
from calib.core.files import staged

LARGE_ROWS = 2_000_000
SCRATCH = ROOT / "runs" / "benchmarks"
# Policies that a table's rows start from. They are committed, since training magnifies rounding,
# and so gives another policy on another processor.
STARTS = ROOT / "benchmarks" / "starts"


def cached(name: str, make: Callable[[Path], object], folder: Path = SCRATCH) -> Path:
    """A file that several runs share. Any of them may make it, since all would make the same."""
    path = folder / name
    if not path.exists():
        with staged(path) as draft:
            make(draft)
    return path


def small_hopper() -> Path:
    return cached(
        "hopper.hdf5", lambda path: calib.collect("Hopper-v4", path, 50_000, engine="2.0")
    )


def large_ant() -> Path:
    return cached("large-ant.hdf5", _write_large_ant)


def _write_large_ant(path: Path) -> None:
    """D4RL's layout: 111 float32 columns, gzip, h5py's own chunks. A recording is repeated."""
    part = path.with_name("part.hdf5")
    calib.collect("Ant-v4", part, 50_000, {"gravity": -8}, engine="2.0")
    keys = ["observations", "next_observations", "actions", "rewards", "terminals", "timeouts"]
    with h5py.File(part) as source, h5py.File(path, "w") as large:
        for key in (*keys, "infos/qpos", "infos/qvel"):
            column = source[key][:]
            if key.endswith("observations"):
                column = np.pad(column, ((0, 0), (0, 84)))
            whole = np.concatenate([column] * (LARGE_ROWS // len(column)))
            large.create_dataset(key, data=whole, compression="gzip")
