"""Design error of the replay backend from a far start, on public files and on fresh physics."""

import tempfile
from pathlib import Path

import numpy as np

import calib
from benchmarks.bodies import (
    FAR_START,
    PUBLIC_DATA,
    STOCK_FRICTION,
    bundled_policy,
    design_error,
    public_truth,
    random_truth,
    seeds,
)
from benchmarks.tables import Table, column, grid, middle, pick

PUBLIC = (
    *(f"cs285/{body}-v4" for body in STOCK_FRICTION),
    "dropo/hopper10000",
    "opolo/Ant-v2_score5400",
    "opolo/HalfCheetah-v2_score6000",
    "opolo/Hopper-v2_score3500",
    "opolo/Walker2d-v2_score3500",
    "rime/Hopper-v2",
    "rime/Hopper050g-v2",
)
FORMATS = ("d4rl", "npz", "minari", "minari-arrow", "minari-parquet")


def jobs(full: bool) -> list[dict]:
    fresh = [f"fresh/{body}/{kind}" for body in STOCK_FRICTION for kind in FORMATS]
    return [*grid(data=PUBLIC, seed=seeds(full, 1)), *grid(data=fresh, seed=seeds(full, 2))]


def measure(data: str, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        if data in PUBLIC:
            path, truth = PUBLIC_DATA / f"{data}.hdf5", public_truth(data)
        else:
            _, body, kind = data.split("/")
            truth = random_truth(body, np.random.default_rng([seed, *data.encode()]))
            path = Path(folder) / ("log.npz" if kind == "npz" else "log")
            policy = bundled_policy(body) if seed % 2 else None
            calib.collect(body, path, 3000, truth, policy, format=kind, seed=seed)
        fit = calib.fit(path, init=FAR_START, seed=seed, threads=1)
    error = design_error(fit.values, truth)
    return {"env": fit.env, "engine": fit.engine, "verdict": fit.verdict, "error": error}


def tables(rows: list[dict]) -> dict[str, Table]:
    groups = {
        "Public files": [row for row in rows if row["data"] in PUBLIC],
        "Fresh: four bodies in five formats": [row for row in rows if row["data"] not in PUBLIC],
    }
    table = [["Data", "Fits", "With the verdict `good`", "Design error"]]
    for label, own in groups.items():
        good = len(pick(own, verdict="good"))
        table.append([label, str(len(own)), str(good), middle(column(own, "error"))])
    return {"replay_accuracy": table}
