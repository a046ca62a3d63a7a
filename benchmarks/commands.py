"""Wall time and peak memory of whole commands, on a small file and on 2,000,000 rows of Ant."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from common import Results

import calib

LARGE_ROWS = 2_000_000


def write_large_ant(folder: Path) -> None:
    """D4RL's layout: 111 float32 columns, gzip, h5py's own chunks. A recording is repeated."""
    small = calib.collect("Ant-v4", folder / "ant.hdf5", 50_000, {"gravity": -8}, engine="2.0")
    with h5py.File(small) as source, h5py.File(folder / "large.hdf5", "w") as large:
        for key in (
            "observations",
            "next_observations",
            "actions",
            "rewards",
            "terminals",
            "timeouts",
            "infos/qpos",
            "infos/qvel",
        ):
            column = source[key][:]
            if key.endswith("observations"):
                column = np.pad(column, ((0, 0), (0, 84)))
            whole = np.concatenate([column] * (LARGE_ROWS // len(column)))
            large.create_dataset(key, data=whole, compression="gzip")


def measure(arguments: str, folder: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes as Linux counts them."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "calib", *arguments.split()]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"calib {arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    results = Results("commands")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_large_ant, args=(folder,))
        writer.start()
        writer.join()
        for arguments in (
            "--help",
            "fit --help",
            "collect Hopper-v4 --engine 2.0 --steps 50000 --out hopper{}.hdf5",
            "fit hopper0.hdf5 --init friction=1.2,gain=0.6,gravity=-6",
            "inspect hopper0.hdf5",
            "fit large.hdf5 --init friction=1.2,gain=0.6,gravity=-6",
            "inspect large.hdf5",
        ):
            seconds, megabytes = zip(
                *(measure(arguments.format(n), folder) for n in range(3)), strict=True
            )
            results.add(
                command=arguments, seconds=statistics.median(seconds), megabytes=max(megabytes)
            )


if __name__ == "__main__":
    main()
