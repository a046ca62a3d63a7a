"""The time of each public function that no command's time stands for, once its imports are done."""

import itertools
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import calib
from benchmarks.bodies import FAR_START, bundled_policy, seeds
from benchmarks.inputs import large_ant, small_hopper
from benchmarks.tables import Table, grid, middle, pick

TIMED = True
SIZES = {"small": (small_hopper, "Hopper", 8), "large": (large_ant, "Ant", 4096)}


def jobs(full: bool) -> list[dict]:
    return grid(size=SIZES, seed=seeds(full, 1))


def measure(size: str, seed: int) -> dict:
    make, body, count = SIZES[size]
    log, policy, numbers = make(), calib.load_policy(bundled_policy(body)), itertools.count()
    observations = np.zeros((count, len(policy.obs_mean)))
    with tempfile.TemporaryDirectory() as folder:
        run, fit = Path(folder, "0"), partial(calib.fit, log, init=FAR_START, seed=seed)
        calls: dict[str, Callable] = {
            "`load_dataset`, of 100,000 rows at most": partial(calib.load_dataset, log, 100_000),
            "`fit`": fit,
            "`fit`, with its folder and report": lambda: fit(Path(folder, str(next(numbers)))),
            "`load`": partial(calib.load, run),
            "`make_env`": partial(calib.make_env, run),
            "`make_vec_env`, and a reset": lambda: calib.make_vec_env(run, count).reset(),
            "`make_sb3_env`, and a reset": lambda: calib.make_sb3_env(run, count).reset(),
            "`load_policy`": partial(calib.load_policy, bundled_policy(body)),
            "A policy's actions": partial(policy, observations),
        }
        times = {
            label: timeit.repeat(call, number=1, repeat=4)[1:] for label, call in calls.items()
        }
    return {"seconds": times}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Function", "Small, ms", "Large, ms"]]
    for label in rows[0]["seconds"] if rows else ():
        times = ([row["seconds"][label] for row in pick(rows, size=size)] for size in SIZES)
        table.append([label, *(middle(1000 * np.ravel(seconds)) for seconds in times)])
    return {"functions": table}
